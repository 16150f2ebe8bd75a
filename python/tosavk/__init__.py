"""Runs TOSA graphs on any GPU with a Vulkan driver.

model = tosavk.load("model.tosa")
(logits,) = model.run(image)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._runtime.scales import Quantization
from .errors import (
    BusyError,
    ConversionError,
    DeadlineError,
    DeviceError,
    Error,
    ExportError,
    InputError,
    InvalidModelError,
    LimitError,
    NoDeviceError,
    UnsupportedError,
)

# Each part is imported on first use: running needs no PyTorch.
_PARTS = {
    "._native": ["__version__"],
    "._conversion.convert": ["convert"],
    "._runtime.device": ["Device", "DeviceInfo", "Tensor", "devices"],
    "._pytorch.export": ["compile", "export"],
    "._runtime.info": [
        "CompileCounts",
        "Dimension",
        "Dispatch",
        "Guard",
        "KernelTime",
        "ModelInfo",
        "Plan",
        "TensorInfo",
        "TuneReport",
        "inspect",
    ],
    "._runtime.model": ["Model", "load"],
    "._runtime.submission": ["Submission"],
}

if TYPE_CHECKING:
    from . import llm as llm
    from . import ort as ort
    from ._conversion.convert import convert
    from ._native import __version__ as __version__
    from ._pytorch.export import compile as compile
    from ._pytorch.export import export as export
    from ._runtime.device import Device, DeviceInfo, Tensor, devices
    from ._runtime.info import (
        CompileCounts,
        Dimension,
        Dispatch,
        Guard,
        KernelTime,
        ModelInfo,
        Plan,
        TensorInfo,
        TuneReport,
        inspect,
    )
    from ._runtime.model import Model, load
    from ._runtime.submission import Submission
else:

    def __getattr__(name: str) -> object:
        if name in ("llm", "ort"):
            return import_module(f".{name}", __name__)
        for part, names in _PARTS.items():
            if name in names:
                globals()[name] = getattr(import_module(part, __name__), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


# Without `compile`, `export`, `llm` and `ort`, which need extras, so that `help` and `import *` always work.
__all__ = [
    "BusyError",
    "ConversionError",
    "DeadlineError",
    "Device",
    "DeviceError",
    "DeviceInfo",
    "CompileCounts",
    "Dimension",
    "Dispatch",
    "Guard",
    "Error",
    "ExportError",
    "InputError",
    "InvalidModelError",
    "KernelTime",
    "LimitError",
    "Model",
    "ModelInfo",
    "NoDeviceError",
    "Plan",
    "Quantization",
    "Submission",
    "Tensor",
    "TensorInfo",
    "TuneReport",
    "UnsupportedError",
    "convert",
    "devices",
    "inspect",
    "load",
]
