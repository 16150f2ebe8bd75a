"""What a model's INT8 inputs and outputs stand for, and the file beside the model that keeps it."""

import json
import os
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_VERSION = 1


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
