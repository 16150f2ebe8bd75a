"""Descriptions of models and of how they run."""

import json
import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from . import _arrays, _native
from .errors import InvalidModelError

ModelSource: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview


@dataclass(frozen=True)
class Quantization:
    """An integer q stands for `scale * (q - zero_point)`."""

    scale: float
    zero_point: int

    def quantize(self, values: _arrays.Array) -> _arrays.Array:
        # In PyTorch's arithmetic, so that ties round as they did in calibration.
        steps = np.rint(values.astype(np.float32) * np.float32(1 / self.scale))
        return np.asarray(np.clip(steps + self.zero_point, -128, 127), np.int8)

    def dequantize(self, values: _arrays.Array) -> _arrays.Array:
        return np.asarray((values.astype(np.float32) - self.zero_point) * np.float32(self.scale))


@dataclass(frozen=True)
class TensorInfo:
    name: str
    tosa_type: str  # "fp32", "int8", and so on.
    shape: tuple[int, ...]
    quantization: Quantization | None = None  # For an INT8 tensor of a model from `export`.

    @property
    def dtype(self) -> np.dtype[Any]:
        return _arrays.NUMPY_TYPES[self.tosa_type]


@dataclass(frozen=True)
class ModelInfo:
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    operators: dict[str, int]  # How many there are of each.
    target: str  # The least one under which the graph is valid.


@dataclass(frozen=True)
class Dispatch:
    kernel: int  # Dispatches with the same number share a pipeline.
    family: str
    matrix_units: bool
    label: str  # The operators that it runs.


@dataclass(frozen=True)
class Plan:
    """How a model runs on its device. The figures may change with any release."""

    dispatches: list[Dispatch]
    arena_bytes: int
    peak_live_bytes: int
    constant_bytes: int
    kernels_compiled: int
    kernels_from_cache: int


@dataclass(frozen=True)
class KernelTime(Dispatch):
    """One dispatch, with its time on the device's own clock."""

    gpu_us: float


def inspect(source: ModelSource, *, target: str | None = None) -> ModelInfo:
    """Verifies and describes a .tosa file, or its bytes. Needs no device."""
    inputs, outputs, operators, least = _native.describe(open_source(source), target)
    tensors = [
        [TensorInfo(name, kind, tuple(shape)) for name, kind, shape in side] for side in (inputs, outputs)
    ]
    info = ModelInfo(tensors[0], tensors[1], operators, least)
    if isinstance(source, str | os.PathLike) and (path := Path(f"{os.fspath(source)}.json")).is_file():
        return _with_scales(info, path)
    return info


def open_source(source: ModelSource) -> _native.Source:
    if isinstance(source, str | os.PathLike):
        return _native.Source.file(os.fsencode(source))
    return _native.Source.memory(np.frombuffer(source, np.uint8))


def _with_scales(info: ModelInfo, path: Path) -> ModelInfo:
    def scaled(tensors: list[TensorInfo], entries: Any) -> list[TensorInfo]:
        if len(entries) != len(tensors):
            raise ValueError(f"{len(entries)} entries for {len(tensors)} tensors")
        pairs = zip(tensors, entries, strict=True)
        return [replace(tensor, quantization=_quantization(tensor, entry)) for tensor, entry in pairs]

    try:
        scales = json.loads(path.read_bytes())
        inputs, outputs = scaled(info.inputs, scales["inputs"]), scaled(info.outputs, scales["outputs"])
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        raise InvalidModelError(f"the scales in {str(path)!r} do not fit the model: {error!r}") from error
    return replace(info, inputs=inputs, outputs=outputs)


def _quantization(tensor: TensorInfo, entry: Any) -> Quantization | None:
    if entry is None:
        return None
    scale, zero_point = float(entry["scale"]), int(entry["zero_point"])
    if tensor.tosa_type != "int8" or not 0 < scale < math.inf or not -128 <= zero_point <= 127:
        raise ValueError(f"{tensor.tosa_type} {tensor.name} cannot have {entry}")
    return Quantization(scale, zero_point)
