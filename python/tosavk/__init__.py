"""Runs TOSA graphs on any GPU with a Vulkan driver.

model = tosavk.load("model.tosa")
(logits,) = model.run(image)
"""

from importlib import import_module
from typing import TYPE_CHECKING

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
from .scales import Quantization

# Each part is imported on first use: running needs no PyTorch.
_PARTS = {
    "._native": ["__version__"],
    ".converting": ["convert"],
    ".device": ["Device", "DeviceInfo", "Tensor", "devices"],
    ".exporting": ["compile", "export"],
    ".info": [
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
    ".model": ["Model", "load"],
    ".submission": ["Submission"],
}

if TYPE_CHECKING:
    from . import llm as llm
    from . import ort as ort
    from ._native import __version__ as __version__
    from .converting import convert
    from .device import Device, DeviceInfo, Tensor, devices
    from .exporting import compile as compile
    from .exporting import export as export
    from .info import (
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
    from .model import Model, load
    from .submission import Submission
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
