"""What a model's INT8 inputs and outputs stand for."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray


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
