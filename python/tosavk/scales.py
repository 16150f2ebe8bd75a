"""What a model's INT8 inputs and outputs stand for, and the file beside the model that keeps it."""

import json
import os
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .errors import InvalidModelError

_VERSION = 1
_FLOAT32 = np.finfo(np.float32)


@dataclass(frozen=True)
class Quantization:
    """An integer q stands for `scale * (q - zero_point)`."""

    scale: float
    zero_point: int

    def quantize(self, values: NDArray[Any]) -> NDArray[np.int8]:
        # In PyTorch's arithmetic, so that ties round as they did in calibration.
        with np.errstate(over="ignore"):
            steps = np.rint(values.astype(np.float32) * np.float32(1 / self.scale))
        return np.asarray(np.clip(steps + self.zero_point, -128, 127), np.int8)

    def dequantize(self, values: NDArray[Any]) -> NDArray[np.float32]:
        return np.asarray((values.astype(np.float32) - self.zero_point) * np.float32(self.scale))


# One entry for each input of a model, or for each output.
Scales: TypeAlias = list[Quantization | None]


def scales_path(model: str | os.PathLike[str]) -> Path:
    return Path(f"{os.fspath(model)}.scales.json")


def format_scales(model: bytes, inputs: Scales, outputs: Scales) -> str:
    def entries(scales: Scales) -> list[dict[str, Any] | None]:
        return [asdict(entry) if entry else None for entry in scales]

    head = {"version": _VERSION, "model_crc32": zlib.crc32(model)}
    return json.dumps(head | {"inputs": entries(inputs), "outputs": entries(outputs)}, indent=2) + "\n"


def read_scales(
    model: str | os.PathLike[str], input_types: Sequence[str], output_types: Sequence[str]
) -> tuple[Scales, Scales]:
    path = scales_path(model)
    try:
        file = json.loads(path.read_bytes())
        if file["version"] != _VERSION:
            raise ValueError(f"it has version {file['version']!r}, and this release reads {_VERSION}")
        if file["model_crc32"] != zlib.crc32(Path(model).read_bytes()):
            raise ValueError("it was written for another model")
        return _parse(file["inputs"], input_types), _parse(file["outputs"], output_types)
    except (KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InvalidModelError(f"cannot use the scales in {str(path)!r}: {cause}") from error


def _parse(entries: Any, tosa_types: Sequence[str]) -> Scales:
    if len(entries) != len(tosa_types):
        raise ValueError(f"it has {len(entries)} entries for {len(tosa_types)} tensors")
    scales = [None if e is None else Quantization(e["scale"], e["zero_point"]) for e in entries]
    for entry, tosa_type in zip(scales, tosa_types, strict=True):
        if entry and not (tosa_type == "int8" and _is_usable(entry)):
            raise ValueError(f"a tensor of {tosa_type} cannot have {asdict(entry)}")
    return [entry and Quantization(float(entry.scale), int(entry.zero_point)) for entry in scales]


def _is_usable(entry: Quantization) -> bool:
    return float(_FLOAT32.tiny) <= entry.scale <= float(_FLOAT32.max) and entry.zero_point in range(-128, 128)
