"""Runs a converted model, and holds its results to those of the framework that it came from."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from ._progress import step
from ._trials import Array, Expected, Trial
from .device import Device
from .errors import Error, NoDeviceError
from .info import Limits
from .model import Model


@dataclass(frozen=True)
class Bounds:
    """How far rounding may move an output. Each value's error is relative: see `describe_difference`."""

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

# A magnitude this many times the next smaller one starts the outliers, such as masked logits.
_OUTLIER_GAP = 16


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
    pairs = zip(trial.inputs, model.inputs, strict=True)
    with step("checking"):
        results = model.run(
            *(array if info.quantization else array.astype(info.dtype) for array, info in pairs)
        )
    lines = []
    for result, expected, info in zip(results, trial.expected, model.outputs, strict=True):
        if info.quantization:
            expected = replace(expected, slack=info.quantization.scale)
        if difference := describe_difference(result, expected, bounds):
            lines.append(f"output {expected.name!r} {difference}")
    if lines:
        raise error("\n  ".join([f"the graph does not match {source} (check=False skips this):", *lines]))


def describe_difference(result: Array, expected: Expected, bounds: Bounds) -> str | None:
    """How `result` differs, or None if rounding explains it."""
    if result.shape != expected.values.shape:
        return f"has shape {list(result.shape)}, not {list(expected.values.shape)}"
    got, wanted = result.astype(np.float64).ravel(), expected.values.astype(np.float64).ravel()
    allowed_flips = int(bounds.flips * got.size) if expected.has_steps else 0

    def at(index: np.intp) -> str:
        place = [int(axis) for axis in np.unravel_index(index, result.shape)]
        return f"at {place} it is {got[index]:.10g}, not {wanted[index]:.10g}"

    if expected.values.dtype.kind in "biu" and expected.zero_point is None:
        wrong = got != wanted
        if wrong.sum() <= allowed_flips:
            return None
        return f"differs in {wrong.sum()} of {got.size} values; {at(np.abs(got - wanted).argmax())}"

    same = (got == wanted) | (np.isnan(got) & np.isnan(wanted))
    if result.dtype.kind not in "biu":
        # A mask such as -1e9 becomes the largest number of a narrow type. An overflow would be infinite.
        largest = float(np.nextafter(*np.array([np.inf, 0], result.dtype)))
        same |= np.isfinite(wanted) & (got == np.clip(wanted, -largest, largest))
    if (special := ~same & ~(np.isfinite(got) & np.isfinite(wanted))).any():
        return (
            f"differs by a NaN or an infinity in {special.sum()} of {got.size} values; {at(special.argmax())}"
        )
    if same.all():
        return None
    errors = np.zeros_like(got)
    # Relative to the value or, since a small one may be what is left of a large sum, to a typical one.
    sizes = np.abs(wanted - (expected.zero_point or 0))
    excess = np.maximum(np.abs(got[~same] - wanted[~same]) - expected.slack, 0)
    errors[~same] = excess / np.maximum(sizes[~same], _typical_size(sizes))
    counted = np.sort(errors)[: got.size - allowed_flips]
    overall = _rms(counted)
    if overall > bounds.overall:
        return f"is off by {overall:.2%}, where {bounds.overall:.1%} is allowed; {at(errors.argmax())}"
    if counted[-1] > bounds.single:
        count = (errors > bounds.single).sum()
        return f"is off by up to {errors.max():.1%} in {count} of {got.size} values; {at(errors.argmax())}"
    return None


def _typical_size(magnitudes: Array) -> float:
    """The root mean square, unless huge values raise it so far that it would hide errors in the others."""
    sizes = np.sort(magnitudes[np.isfinite(magnitudes) & (magnitudes > 0)])
    if not sizes.size:
        return 1.0
    # Gaps below 1 do not count: there the smaller values are as likely to be rounding noise.
    gaps = np.flatnonzero(sizes[1:] > _OUTLIER_GAP * np.maximum(sizes[:-1], 1))
    ordinary = sizes[: gaps[0] + 1] if gaps.size else sizes
    return min(_rms(sizes), max(1.0, float(np.median(ordinary))))


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
