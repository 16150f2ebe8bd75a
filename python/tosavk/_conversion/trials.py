"""Inputs for a model, and what the framework that it came from made of them."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True)
class Expected:
    name: str
    values: Array
    has_steps: bool = False  # Whether it depends on a comparison or a rounding of floats.
    slack: float = 0  # An absolute error that does not count, such as one step of a quantized type.
    zero_point: int | None = None  # Set if the integers are codes for real numbers.


@dataclass(frozen=True)
class Trial:
    inputs: list[Array]
    expected: list[Expected]
