"""Runs a converted model, and holds its results to those of the framework that it came from."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from .. import _native
from .._progress import step
from .._runtime.arrays import to_native
from .._runtime.device import Device
from .._runtime.info import Limits
from .._runtime.model import Model
from ..errors import Error, InputError, NoDeviceError
from .trials import Array, Expected, Trial


@dataclass(frozen=True)
class Bounds:
    """How far rounding may move an output. Each value's error is relative: see src/tosa/compare.h."""

    overall: float  # Their root mean square.
    single: float  # Any one of them.
    flips: float  # The share of values that may change entirely, behind a step such as argmax.


# Several times what rounding does to deep networks, and far below what a wrong operator does.
BOUNDS = {
    "float32": Bounds(overall=1e-3, single=1e-2, flips=1e-4),
    "float16": Bounds(overall=3e-2, single=0.3, flips=0.02),
    "bfloat16": Bounds(overall=0.15, single=1.5, flips=0.1),
    "int8": Bounds(overall=0.5, single=np.inf, flips=0.25),
    "requantized": Bounds(overall=0.15, single=1, flips=0.1),  # One quantized model in two arithmetics.
}


def checking_device(limits: Limits | None = None) -> Device | None:
    """The default device; or a warning, on the line that called `export` or `convert`, and None."""
    try:
        with step("opening the device"):
            return Device(limits=limits)
    except NoDeviceError as error:
        warnings.warn(f"tosavk cannot check the model's results without a device: {error}", stacklevel=3)
        return None


def require_match(model: Model, trial: Trial, bounds: Bounds, source: str, error: type[Error]) -> None:
    """Runs `model`, and raises `error` with a line for each output that differs from what `source` gave."""
    heading = f"the graph does not match {source} (check=False skips this):"
    try:
        lines = differences(model, trial, bounds)
    except InputError as failure:
        raise error(f"{heading} {failure}") from failure
    if lines:
        raise error("\n  ".join([heading, *lines]))


def differences(model: Model, trial: Trial, bounds: Bounds) -> list[str]:
    pairs = zip(trial.inputs, model.inputs, strict=True)
    arrays = [array if info.quantization else array.astype(info.dtype) for array, info in pairs]
    with step("checking"):
        results = model.run(*arrays)
    lines = []
    for result, expected, info in zip(results, trial.expected, model.outputs, strict=True):
        if info.quantization:
            expected = replace(expected, slack=info.quantization.scale)
        if difference := describe_difference(result, expected, bounds):
            lines.append(f"output {expected.name!r} {difference}")
    return lines


def describe_difference(result: Array, expected: Expected, bounds: Bounds) -> str | None:
    """How `result` differs, or None if rounding explains it."""
    if result.shape != expected.values.shape:
        return f"has shape {list(result.shape)}, not {list(expected.values.shape)}"
    flips = int(bounds.flips * result.size) if expected.has_steps else 0
    arrays = to_native(result, "the result"), to_native(expected.values, expected.name)
    found = _native.compare(*arrays, bounds.single, flips, expected.slack, expected.zero_point or 0)

    def among(count: int, index: int) -> str:
        return f"in {count} of {result.size} values; {at(index)}"

    def at(index: int) -> str:
        place = [int(axis) for axis in np.unravel_index(index, result.shape)]
        return f"at {place} it is {_text(result, index)}, not {_text(expected.values, index)}"

    if expected.values.dtype.kind in "biu" and expected.zero_point is None:
        return f"differs {among(found.mismatches, found.max_error_at)}" if found.mismatches > flips else None
    if found.not_finite:
        return f"differs by a NaN or an infinity {among(found.not_finite, found.first_not_finite)}"
    worst = found.max_relative_at
    if found.rms_relative > bounds.overall:
        return f"is off by {found.rms_relative:.2%}, where {bounds.overall:.1%} is allowed; {at(worst)}"
    if found.over_single > flips:
        return f"is off by up to {found.max_relative:.1%} {among(found.over_single, worst)}"
    return None


def _text(values: Array, index: int) -> str:
    return str(int(values.flat[index])) if values.dtype.kind in "biu" else f"{float(values.flat[index]):.10g}"
