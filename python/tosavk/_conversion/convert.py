"""Turns an ONNX or a TFLite file into a .tosa file."""

import os
import shutil
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TypeAlias

from .. import _system
from .._runtime.info import Limits, open_model
from ..errors import ConversionError, InputError, InvalidModelError, LimitError, UnsupportedError
from .comparison import checking_device
from .files import check_output, scratch_folder

_Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview

_IDENTIFIER = slice(4, 8)  # Where a FlatBuffer says what it is. ONNX has no such mark.


def convert(
    source: _Source,
    path: str | os.PathLike[str],
    *,
    dtype: str | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    check: bool = True,
    split: bool = False,
    weights: str | None = None,
    limits: Limits | None = None,
) -> None:
    """Writes the ONNX or TFLite model in the file `source`, or in its bytes, to `path`.

    For ONNX, `dtype` and `shapes` are as in `load`. For TFLite, a batch size that is left open becomes 1, and
    unless `check` is false the result is run on seeded inputs and compared with LiteRT's. With `split`, or
    past 2 GiB, the large constants go to `path` + ".safetensors". `weights` "int8" or "int4" quantizes
    the large weights, unchecked. With either, `source` may be a TOSA file. `limits` is as in `load`.

    Raises ConversionError, and writes nothing, if any of that fails. Raises InputError rather than replace
    `source`, or another tool's model or weights.
    """
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the model"
    identifier = _read(source, _IDENTIFIER.stop)[_IDENTIFIER]
    if identifier == b"TOSA" and not (split or weights):
        raise ConversionError(f"{name} is TOSA already")
    if identifier == b"TFL3" and (dtype or shapes):
        raise InputError("`dtype` and `shapes` are for ONNX, and a TFLite model keeps its own")
    files = [source] if isinstance(source, str | os.PathLike) else []
    check_output(path, split, *files)
    read = partial(open_model, dtype=dtype, shapes=shapes, split=split, weights=weights, limits=limits)
    try:
        if identifier != b"TFL3":
            read(source).save(path)
            return
        from .._tflite.convert import convert_tflite  # Needs the extra.

        with scratch_folder() as folder:
            tosa = folder / "model.tosa"
            tosa.write_bytes(convert_tflite(_read(source), name, checking_device(limits) if check else None))
            for file in files:
                shutil.copymode(file, tosa)  # So that a private model stays private.
            read(tosa).save(path)
    except InvalidModelError as error:
        if identifier == b"TFL3":
            raise ConversionError(f"Arm's converter made invalid TOSA of {name}: {error}") from error
        raise ConversionError(f"{name} is not a TFLite model, nor valid ONNX: {error}") from error
    except (LimitError, UnsupportedError) as error:
        raise ConversionError(str(error)) from error


def _read(source: _Source, count: int | None = None) -> bytes:
    if isinstance(source, str | os.PathLike):
        with _system.unlimited(source).open("rb") as file:
            return file.read(count)
    return bytes(source[:count])
