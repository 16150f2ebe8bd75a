"""The exceptions of tosavk. A file that cannot be read gives the usual OSError."""


class Error(Exception):
    """The base of them all."""


class InputError(Error, ValueError):
    """A wrong array or option."""


class InvalidModelError(Error, ValueError):
    """The model is not valid TOSA or ONNX, or not under the given target."""


class UnsupportedError(Error):
    """The model is valid, but tosavk or the device cannot run it."""


class LimitError(Error):
    """The model, a loop, a tensor or the number of objects is over a limit, or memory ran out."""


class BusyError(Error):
    """A pending run holds the tensor or the model."""


class DeadlineError(Error, TimeoutError):
    """A timeout passed, or the run was stopped."""


class DeviceError(Error):
    """The device or its driver failed, or the device is that of the process which this one forked from."""


class NoDeviceError(DeviceError):
    """There is no Vulkan driver, or no device that matches."""


class ExportError(Error, ValueError):
    """The module cannot become one TOSA graph, or that graph does not match PyTorch."""


class ConversionError(Error, ValueError):
    """The file is neither ONNX nor TFLite, or has no TOSA form that matches it."""


_BY_CODE: dict[str, type[Error]] = {
    "InvalidArgument": InputError,
    "Incompatible": InputError,
    "OutOfBounds": InputError,
    "Unsupported": UnsupportedError,
    "ResourceLimit": LimitError,
    "OutOfMemory": LimitError,
    "Busy": BusyError,
    "DeadlineExpired": DeadlineError,
    "RuntimeUnavailable": NoDeviceError,
}


def _from_native(code: str, message: str, about_model: bool, errno: int, limit: str) -> Exception:
    if limit:
        return LimitError(f'{message}; raise it with limits={{"{limit}": N}}')
    if errno:
        return OSError(errno, message)
    if about_model and code == "InvalidArgument":
        return InvalidModelError(message)
    return _BY_CODE.get(code, DeviceError)(message)
