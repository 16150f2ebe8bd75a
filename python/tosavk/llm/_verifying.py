"""Holds a conversion to PyTorch.

Quantizing is judged in PyTorch alone, with a loose bound. The device is then compared with PyTorch on the
weights as they are stored, so that the noise of quantizing hides no fault.
"""

from pathlib import Path

from .._checking import BOUNDS, describe_difference
from .._progress import step
from .._trials import Array, Expected
from ..errors import ExportError
from ._decoder import Decoder
from ._keeping import Facts, Recipe


def require_unspoiled(recipe: Recipe, quantized: Array, exact: Array) -> None:
    for logits, expected in zip(quantized, exact, strict=True):
        # Softmax ignores what all logits share. Quantizing moves that most, and in GPT-2 it hides the rest.
        centred = logits - logits.mean(), Expected("", expected - expected.mean())
        if difference := describe_difference(*centred, BOUNDS["int8"]):
            advice = (
                '. Four bits may be too few for it; try weights="int8"' if recipe.weights == "int4" else ""
            )
            raise ExportError(f"{recipe.source} does not match PyTorch: its result {difference}{advice}")


def require_logits(folder: Path, facts: Facts, sample: list[int], expected: Array, decoder: Decoder) -> None:
    """`expected` are those after the last tokens of `sample`. The first come from a block, the last a step."""
    with step("checking"):
        if decoder.context < len(sample):  # Later loads may ask for a longer one.
            decoder = Decoder(folder, facts, len(sample), len(sample), decoder.step.device)
        for length, logits in enumerate(expected, len(sample) - len(expected) + 1):
            found = decoder.logits(sample[:length])
            if difference := describe_difference(found, Expected("", logits), BOUNDS[facts.dtype]):
                raise ExportError(f"{facts.source} does not match PyTorch: its result {difference}")
