"""Holds a conversion to PyTorch.

Quantizing is judged in PyTorch alone, with a loose bound. The device is then compared with PyTorch on the
weights as they are stored, so that the noise of quantizing hides no fault.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import onnx
from onnx import helper

from ..._conversion.comparison import BOUNDS, describe_difference
from ..._conversion.trials import Array, Expected
from ..._progress import step
from ..._pytorch.corrections import OPSET
from ..._runtime import model as models
from ..._runtime.info import open_model
from ...errors import ExportError
from .._generation.decoder import Decoder
from .._model_cache import Facts, Recipe

# Rounding may tip a near tie between two experts, and that token's logits then move far. So a mixture that
# differs gets further tries, on shorter starts of the text. A fault shows in them all.
_TRIES_WITH_TIES = 4


@dataclass(frozen=True)
class Sample:
    tokens: list[int]
    logits: Array  # After each of them, in PyTorch with the stored weights.
    has_ties: bool
    find_state: Callable[[], Mapping[str, Array]]  # What the stepper holds after them, in PyTorch.

    def differences(self, compare: Callable[[int], str | None]) -> str | None:
        """`compare` says how the results differ after so many tokens. Gives None if any try passes."""
        count, found = len(self.tokens), []
        for length in range(count, 0, -max(count // 5, 1))[: _TRIES_WITH_TIES if self.has_ties else 1]:
            if not (difference := compare(length)):
                return None
            found.append(difference)
        return found[0]


def require_unspoiled(recipe: Recipe, quantized: Array, exact: Array) -> None:
    """It judges the logits after the median token, since a few tokens always move much further than most."""
    # Softmax ignores what all logits share. Quantizing moves that most, and in GPT-2 it hides the rest.
    quantized, exact = (x - x.mean(-1, keepdims=True) for x in (quantized, exact))
    median = np.argsort((quantized - exact).std(-1))[len(exact) // 2]
    if difference := describe_difference(quantized[median], Expected("", exact[median]), BOUNDS["int8"]):
        advice = '. Four bits may be too few for it; try weights="int8"' if recipe.weights == "int4" else ""
        raise ExportError(f"quantizing spoils {recipe.source}: its result {difference}{advice}")


def require_logits(folder: Path, facts: Facts, sample: Sample, decoder: Decoder) -> None:
    count, device = len(sample.tokens), decoder.step.device
    # Later loads may ask for a longer context or block. A software driver is slow over a block's padding.
    wastes_time = device.info.type == "software" and decoder.block_size > 4 * count
    if decoder.context < count or decoder.block_size == 1 or wastes_time:
        with step("loading", mute=False):
            decoder = Decoder(folder, facts, max(decoder.context, count), count, device)

    def after(length: int) -> str | None:
        logits, expected = decoder.logits(sample.tokens[:length]), Expected("", sample.logits[length - 1])
        return describe_difference(logits, expected, BOUNDS[facts.dtype])

    def compare(length: int) -> str | None:
        """The first logits come from a block, and the second from a step."""
        decoder.forget()
        return _first(map(after, range(1, length + 1)[-2:]))

    with step("checking"):
        if difference := sample.differences(compare):
            place = _find_layer(decoder, facts, sample)
            raise ExportError(f"{facts.source} does not match PyTorch: its result {difference}{place}")


def _first(differences: Iterable[str | None]) -> str | None:
    return next(filter(None, differences), None)


def _find_layer(decoder: Decoder, facts: Facts, sample: Sample) -> str:
    """The cache shows where a difference starts."""
    if not (names := [name for name, shape in facts.state.items() if shape[2:3] == [0]]):
        return ""
    decoder.logits(sample.tokens)
    shapes, count = facts.shapes(decoder.context), len(sample.tokens)
    rows = _read_rows(decoder.step, {name: shapes[name] for name in names}, count, facts.dtype)
    expected = sample.find_state()
    for name, found in zip(names, rows, strict=True):
        if describe_difference(found, Expected("", expected[name][:, :, :count]), BOUNDS[facts.dtype]):
            _, layer, part = name.split(".")
            return f"; the {part} of layer {layer} are the first to differ"
    return "; the keys and values of all its layers match"


def _read_rows(model: models.Model, shapes: Mapping[str, list[int]], count: int, dtype: str) -> list[Array]:
    """The first rows of those variables, through a program that shares them."""
    bounds = {"start": 0, "end": count, "axis": 2}
    inputs, outputs, nodes = [], [], []
    for name, shape in shapes.items():
        inputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        for result, operator, operands in (
            (f"{name}.rows", "Slice", bounds),
            (f"{name}.next", "Identity", ()),
        ):
            nodes.append(helper.make_node(operator, [name, *operands], [result]))
            outputs.append(helper.make_tensor_value_info(result, onnx.TensorProto.FLOAT, None))
    constants = [helper.make_tensor(name, onnx.TensorProto.INT64, [1], [x]) for name, x in bounds.items()]
    graph = helper.make_graph(nodes, "rows", inputs, outputs, constants)
    source = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)]).SerializeToString()
    state = [(name, f"{name}.next") for name in shapes]
    return models.load(open_model(source, dtype=dtype, keep_types=True, state=state), share=model).run()
