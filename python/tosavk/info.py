"""Descriptions of models and of how they run."""

import os
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from . import _arrays, _native
from .scales import Quantization, read_scales, scales_path

ModelSource: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview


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
    *sides, operators, least = _native.describe(open_source(source), target)
    inputs, outputs = ([TensorInfo(name, kind, tuple(shape)) for name, kind, shape in side] for side in sides)
    if isinstance(source, str | os.PathLike) and scales_path(source).exists():
        scales = read_scales(source, [t.tosa_type for t in inputs], [t.tosa_type for t in outputs])
        inputs, outputs = (
            [replace(tensor, quantization=entry) for tensor, entry in zip(tensors, entries, strict=True)]
            for tensors, entries in zip((inputs, outputs), scales, strict=True)
        )
    return ModelInfo(inputs, outputs, operators, least)


def open_source(source: ModelSource) -> _native.Source:
    if isinstance(source, str | os.PathLike):
        return _native.Source.file(os.fsencode(source))
    return _native.Source.memory(np.frombuffer(source, np.uint8))
