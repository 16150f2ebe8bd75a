"""What the cases of open_cases.py are written in.

`op.Add(x, [1.0])` is a node. An operand is an Input, another node, None, or else a constant.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from onnx.reference import ReferenceEvaluator

import onnx
from onnx import helper, numpy_helper
from tests.onnx.graphs import assert_close, normal, oracle_session
from tests.onnx.open_shapes import OpenModel, axis

USUAL_SIZES = (11, 13, 7, 5)


@dataclass(eq=False)
class Input:
    """A size is a number or a name. `fill` is given a generator, the shape, and all sizes by name."""

    shape: tuple
    dtype: str
    fill: object

    def draw(self, rng, sizes):
        shape = [sizes.get(size, size) for size in self.shape]
        return np.asarray(self.fill(rng, shape, sizes), self.dtype)


def floats(*shape, low=-2, high=2):
    return Input(shape, "f4", lambda rng, shape, _: rng.uniform(low, high, shape))


def ints(*shape, low=-9, high=10, dtype="i4"):
    """`high` may be the name of a size."""
    return Input(
        shape, dtype, lambda rng, shape, sizes: rng.integers(low, max(sizes.get(high, high), low + 1), shape)
    )


def indices(*shape, below):
    return ints(*shape, low=0, high=below, dtype="i8")


bools = partial(ints, low=0, high=2, dtype="?")
codes = partial(ints, low=0, high=256, dtype="u1")
RNG = np.random.default_rng(0)


def weights(*shape):
    return normal(RNG, *shape) / np.float32(np.sqrt(shape[-1]))


def weight_codes(*shape):
    return RNG.integers(0, 256, shape, "u1")


@dataclass(eq=False)
class Node:
    op: str
    operands: tuple
    attributes: dict
    outputs: int


class Operators:
    def __init__(self, prefix=""):
        self._prefix = prefix

    def __getattr__(self, name):
        return lambda *operands, outputs=1, **rest: Node(self._prefix + name, operands, rest, outputs)


op, microsoft = Operators(), Operators("com.microsoft.")


@dataclass
class Case:
    node: Node
    opset: int = 23
    pinned: str = ""  # The names of axes, a letter each.
    tolerance: float = 1e-4
    steps: int = 0  # By which integers may differ, since a tie may round either way.
    reference: bool = False  # Whether ONNX's evaluator is the oracle, as ONNX Runtime lacks the operator.
    same_as: Node = None  # What the oracle runs in its place.

    def _file(self, root):
        names, inputs, graph = {}, {}, helper.make_graph([], "main", [], [])

        def name_of(value):
            if value is None or id(value) in names:
                return names.get(id(value), "")
            if isinstance(value, Input):
                inputs[name := f"x{len(inputs)}"] = value
                dtype = helper.np_dtype_to_tensor_dtype(np.dtype(value.dtype))
                graph.input.append(helper.make_tensor_value_info(name, dtype, value.shape))
            elif isinstance(value, Node):
                operands, (domain, _, kind) = [*map(name_of, value.operands)], value.op.rpartition(".")
                name, *_ = results = [f"y{len(graph.node)}_{index}" for index in range(value.outputs)]
                graph.node.append(
                    helper.make_node(kind, operands, results, domain=domain, **value.attributes)
                )
            else:
                array, name = np.asarray(value), f"c{len(graph.initializer)}"
                array = array.astype("f4") if array.dtype == "f8" else array
                graph.initializer.append(numpy_helper.from_array(array, name))
            names[id(value)] = name
            return name

        name_of(root)
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in graph.node[-1].output)
        opsets = [
            ("", self.opset),
            ("com.microsoft", 1),
            ("tosavk", 1),
            ("ai.onnx.preview", 1),
            ("ai.onnx.ml", 1),
        ]
        model = helper.make_model(
            graph, ir_version=10, opset_imports=[helper.make_opsetid(*o) for o in opsets]
        )
        return model.SerializeToString(), inputs

    def file(self):
        return self._file(self.node)[0]

    def _compare(self, actual, expected):
        for got, wanted in zip(actual, expected, strict=True):
            if self.steps and wanted.dtype.kind in "iu":
                np.testing.assert_allclose(got, wanted, rtol=0, atol=self.steps, strict=True)
            else:
                assert_close([got], [np.asarray(wanted)], self.tolerance)

    def open_model(self):
        (file, inputs), (oracles_file, _) = self._file(self.node), self._file(self.same_as or self.node)
        names = dict.fromkeys(
            size for each in inputs.values() for size in each.shape if isinstance(size, str)
        )
        return OpenModel(
            file,
            dict(zip(names, map(axis, USUAL_SIZES), strict=False)),
            lambda rng, sizes: {name: each.draw(rng, sizes) for name, each in inputs.items()},
            partial(ReferenceEvaluator(oracles_file).run, None)
            if self.reference
            else oracle_session(oracles_file),
            set(self.pinned),
            self._compare,
        )


def size(x, axis):
    """As a vector of one."""
    return op.Gather(op.Shape(x), [axis])


def scalar_size(x, axis):
    return op.Gather(op.Shape(x), axis)


def shape(*parts):
    return op.Concat(*([part] if isinstance(part, int) else part for part in parts), axis=0)


X, ROW, COLUMN, THIN, TOKENS = (
    floats("N", "M"),
    floats("M"),
    floats("N", 1),
    floats("N", 3),
    floats("N", "L", 8),
)
IMAGE, IMAGES, SOUND = floats(2, 4, "H", "W"), floats("N", 4, "H", "W"), floats("N", 4, "L")
POSITIVE = floats("N", "M", low=0.5, high=1.5)
CODES, CODED_IMAGE = codes("N", 8), codes(1, 4, "H", "W")
SCALED = (0.05, np.uint8(120))  # A scale and a zero point.


def each(names, *operands, **attributes):
    return [getattr(op, name)(*operands, **attributes) for name in names.split()]


def newer(opset, *nodes, **options):
    return [Case(node, opset, reference=True, **options) for node in nodes]
