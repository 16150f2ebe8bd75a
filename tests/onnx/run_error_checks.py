"""Data that has no right answer fails the run, names the node, and leaves the model usable."""

import numpy as np
import pytest
import tosavk

from tests.onnx.graphs import Constant, assert_close, oracle, single

ROWS = np.arange(15, dtype="f4").reshape(5, 3)
SQUARE = ROWS[:3]
ONES = np.ones(2, "f4")

# The node with good operands, and for one of them some bad values.
CASES = {
    "Gather": (
        single("Gather", Constant(ROWS), np.array([4, -5])),
        "x1",
        [[0, 5], [-6, 0], [50257, 0], [2**32, 0]],
    ),
    "GatherElements": (single("GatherElements", ROWS, np.array([[2]], "i4"), axis=1), "x1", [[[3]], [[-4]]]),
    "GatherND": (
        single("GatherND", SQUARE, np.array([[2, -1]])),
        "x1",
        [[[0, 4]], [[1, -4]], [[-4, 2]], [[3, 0]]],
    ),
    "ScatterND": (
        single("ScatterND", SQUARE, np.array([[0, 1], [2, 2]]), ONES),
        "x1",
        [[[0, 4], [2, 2]], [[3, 0], [0, 0]], [[-4, 0], [-4, 0]]],
    ),
    "ScatterElements": (
        single("ScatterElements", ROWS[0], np.array([1, 1]), ONES),
        "x1",
        [[3, 0], [4, 4], [-4, -4]],
    ),
    "TensorScatter": (
        single("TensorScatter", ROWS[None], SQUARE[None, :2], np.array([3]), opset=24),
        "x2",
        [[4], [-1], [2**32]],
    ),
    "ReverseSequence": (single("ReverseSequence", ROWS, np.array([5, 0, 2])), "x1", [[6, 0, 0], [0, -1, 0]]),
    "Div": (single("Div", np.int32([5, 7]), np.int32([2, -7])), "x1", [[1, 0]]),
    "Div uint32": (single("Div", np.uint32([5, 7]), np.uint32([2, 2**31])), "x1", [[1, 0]]),
    "Div int64": (single("Div", np.array([5, 2**40]), np.array([2**32, -7])), "x1", [[1, 0]]),
    "Mod": (single("Mod", np.array([5, 0]), np.array([3, 2])), "x1", [[1, 0]]),
    "Mod float": (single("Mod", np.float32([7e12, 5]), np.float32([3, np.inf]), fmod=1), "x0", [[1e30, 5]]),
    "Pow": (single("Pow", np.array([3]), np.array([4])), "x1", [[1000]]),
}


@pytest.mark.parametrize("name", CASES)
def test_fails_and_goes_on(name, device):
    (file, inputs), which, bad_values = CASES[name]
    model, expected = tosavk.load(file, device), oracle(file, inputs)
    for bad in bad_values:
        with pytest.raises(tosavk.InputError, match=f'{name.split()[0]} node "y0"'):
            model.run(**inputs | {which: np.array(bad, inputs[which].dtype)})
        assert_close(model.run(**inputs), expected)
