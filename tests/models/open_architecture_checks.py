"""Each architecture, with its batch and its length or sides open, has the property of open_shapes.py."""

import numpy as np
import onnx_ir as ir
import pytest
import torch
import tosavk
from torch.export import Dim
from tosavk._pytorch.capture import Capture

from tests.models.architectures import ARCHITECTURES, VOCABULARY
from tests.models.judging import relative_error, worst_error
from tests.onnx.graphs import oracle_session
from tests.onnx.open_shapes import Axis, OpenModel, check

# Some networks need sides that their strides divide, so the usual and the alike ones are multiples of 32.
SIDE = Axis(64, (160, 224), (1, 97), (0, 32, 33, 67, 96, 128, 129))
FRAME_SIDE = Axis(9, (35, 51), (1,), (0, 8, 32, 33))  # Of a video, which is much more work.
AXES = {
    "batch": Axis(2, (3, 7), (0, 1), (8, 9)),
    "length": Axis(11, (67, 76), (0, 1, 5), (2, 8, 9, 32, 33, 128, 129)),
    "target": Axis(5, (67, 115), (1,), (0, 8, 9, 32, 33)),
    "samples": Axis(400, (601, 1801), (1, 31), (0, 128, 129, 512, 513)),
    "height": SIDE,
    "width": SIDE,
    "frame_height": FRAME_SIDE,
    "frame_width": FRAME_SIDE,
}
# The axes that may need a plan for each size.
PINNED = {}
# PyTorch takes many minutes over the expressions of their padding, if their sides are open.
SLOW_TO_TRACE = {"swin", "timm-tf-mobilenetv3"}


def open_axes(name, rank):
    """The names of an input's axes, or None for those that stay fixed."""
    rows = {"input_ids": "length", "attention_mask": "length", "decoder_input_ids": "target"}
    return {
        2: ["batch", rows.get(name, "samples")],
        3: ["batch", None, None],
        4: ["batch", None, "height", "width"],
        5: ["batch", None, None, "frame_height", "frame_width"],
    }[rank]


def dynamic_shapes(example, fixed=()):
    """Tracing also fixes the axes that the architecture needs fixed."""
    named = example if isinstance(example, dict) else {"": example[0]}
    dims = {
        name: [Dim.AUTO if axis not in (None, *fixed) else None for axis in open_axes(name, x.ndim)]
        for name, x in named.items()
    }
    return dims if isinstance(example, dict) else tuple(dims.values())


def export(name):
    module, example, _ = ARCHITECTURES[name].seeded()
    if isinstance(example, tuple):  # Tracing takes a batch of 1 for a constant.
        example = (example[0].expand(2, *example[0].shape[1:]),)
    dims = dynamic_shapes(example, ("height", "width") if name in SLOW_TO_TRACE else ())
    model, _ = Capture(module, example, torch.float32, dims).to_onnx()
    return ir.to_proto(model).SerializeToString()


def draw(rng, name, shape):
    if name == "attention_mask":
        return (np.arange(shape[1]) <= rng.integers(max(shape[1], 1), size=(shape[0], 1))).astype("i8")
    return rng.integers(3, VOCABULARY, shape) if name.endswith("ids") else rng.standard_normal(shape, "f4")


def compare(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        assert got.shape == wanted.shape
        assert np.array_equal(got, wanted, equal_nan=True) or relative_error(got, wanted) < 1e-4


def open_model(name, file):
    shapes = {
        info.name: [
            size if isinstance(size, int) else axis
            for size, axis in zip(info.shape, open_axes(info.name, len(info.shape)), strict=True)
        ]
        for info in tosavk.inspect(file).inputs
    }
    axes = {size: AXES[size] for shape in shapes.values() for size in shape if size in AXES}
    assert "batch" in axes

    def inputs(rng, sizes):
        return {
            key: draw(rng, key, [sizes.get(size, size) for size in shape]) for key, shape in shapes.items()
        }

    return OpenModel(file, axes, inputs, oracle_session(file), PINNED.get(name, set()), compare)


@pytest.fixture(scope="module")
def device():
    return tosavk.Device(cache=False, poison=True)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_architecture(name, device):
    check(open_model(name, export(name)), device, thorough=True)


@pytest.mark.parametrize("name", ["bert", "llama"])
def test_a_compiled_text_model_takes_one_sentence_of_another_length(name):
    module, example, inputs = ARCHITECTURES[name].seeded()
    model = tosavk.compile(module, example, dynamic_shapes=dynamic_shapes(example))
    assert worst_error(model, module, {key: x[1:, :7] for key, x in inputs.items()}) < 1e-4
