"""tosavk as an execution provider of ONNX Runtime.

python -m tosavk.ort SCRIPT [ARG...]      runs an unchanged program with it
python -m tosavk.ort -m MODULE [ARG...]
"""

import argparse
import functools
import os
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import _system
from .errors import UnsupportedError

__all__ = ["bind_output", "get_ep_name", "get_library_path", "install", "register"]

_OLDEST_RUNTIME = (1, 25)  # The first whose `providers` may name a plugin.
_DTYPES = ("float32", "float16", "bfloat16")


def get_ep_name() -> str:
    """The name to put in a session's `providers`."""
    return "TosavkExecutionProvider"


def get_library_path() -> str:
    """The plugin, for `onnxruntime.register_execution_provider_library`."""
    path = _system.legible(Path(__file__).parent) / _system.PLUGIN
    if not path.exists():
        raise UnsupportedError("tosavk was built without its plugin for ONNX Runtime")
    return str(path)


def register() -> Any:
    """Registers the plugin unless that has been done, and gives its `onnxruntime.OrtEpDevice`."""
    import onnxruntime

    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < _OLDEST_RUNTIME:
        raise UnsupportedError(f"the plugin needs onnxruntime 1.25 or later, not {onnxruntime.__version__}")
    if all(device.ep_name != get_ep_name() for device in onnxruntime.get_ep_devices()):
        onnxruntime.register_execution_provider_library(get_ep_name(), get_library_path())
    return next(device for device in onnxruntime.get_ep_devices() if device.ep_name == get_ep_name())


def bind_output(binding: Any, name: str) -> None:
    """Makes an `onnxruntime.IOBinding` leave an output on the device, whatever its shape turns out to be."""
    import onnxruntime

    # `IOBinding.bind_output` cannot name the memory of a plugin.
    device = onnxruntime.OrtDevice.make("gpu", 0, register().device.vendor_id)
    binding._iobinding.bind_output(name, device._get_c_device())


def install(
    device: str | int | None = None, dtype: str | None = None, cache: str | os.PathLike[str] | None = None
) -> None:
    """Puts tosavk first in every `onnxruntime.InferenceSession` that this process makes from now on.

    The arguments are the provider's options. Each session says on standard error how many nodes tosavk took.
    """
    import onnxruntime

    if dtype not in (None, *_DTYPES):
        raise ValueError(f"dtype must be one of {', '.join(_DTYPES)}, not {dtype!r}")
    register()
    given = {"device": device, "dtype": dtype, "cache": cache, "log": "stderr"}
    options = {name: str(value) for name, value in given.items() if value is not None}
    # Both the constructor and `set_providers` go through this method.
    create = onnxruntime.InferenceSession._create_inference_session
    create = getattr(create, "without_tosavk", create)

    @functools.wraps(create)
    def create_with_tosavk(session: Any, providers: Any, provider_options: Any, *rest: Any) -> None:
        if _may_join(session, providers):
            providers, provider_options = _put_first(options, providers, provider_options)
        create(session, providers, provider_options, *rest)

    vars(create_with_tosavk)["without_tosavk"] = create
    onnxruntime.InferenceSession._create_inference_session = create_with_tosavk


def _may_join(session: Any, providers: Any) -> bool:
    if providers is not None and providers is getattr(session, "_fallback_providers", None):
        return False  # ONNX Runtime is trying again after a provider has failed.
    if (options := session._sess_options) is None:
        return True
    # A graph that has our parts in it cannot be saved, and a list of providers would replace the options'.
    return not options.optimized_model_filepath and bool(providers or not options.has_providers())


def _put_first(
    options: dict[str, str], providers: Sequence[Any] | None, provider_options: Sequence[Any] | None
) -> tuple[list[Any], list[Any] | None]:
    import onnxruntime
    from onnxruntime.capi.onnxruntime_inference_collection import check_and_normalize_provider_args

    names, values = check_and_normalize_provider_args(
        providers, provider_options, onnxruntime.get_available_providers()
    )
    others = dict(zip(names, values, strict=True))
    ours = options | others.pop(get_ep_name(), {})
    return [get_ep_name(), *others], [ours, *others.values()]


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tosavk.ort",
        usage="%(prog)s [options] (SCRIPT | -m MODULE) [ARG...]",
        description="Runs a Python program with tosavk first in each of its ONNX Runtime sessions.",
        allow_abbrev=False,
    )
    parser.add_argument("--device", help="auto, gpu, software, virtio, an index, or part of a name")
    parser.add_argument("--dtype", choices=_DTYPES, help="converts the models' float32")
    parser.add_argument("--cache", metavar="FOLDER", help="where compiled kernels are kept, or off")
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module")
    parser.add_argument("script", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options = parser.parse_args()
    sys.argv = options.script if options.module is None else options.module + options.script
    if not sys.argv:
        parser.error("name a script, or a module with -m")
    if options.module is None and not os.path.exists(sys.argv[0]):
        parser.error(f"there is no file {sys.argv[0]!r}")
    try:
        install(options.device, options.dtype, options.cache)
    except (ImportError, UnsupportedError) as error:
        parser.error(str(error))
    if options.module is not None:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))  # As `python SCRIPT` has it.
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
