"""Seeded ONNX graphs of hard values, each with what ONNX Runtime makes of it.

A graph grows a node at a time, and each node is run as it is added. It is kept only if ONNX Runtime gives
what ONNX's reference evaluator gives in float64. So no float was rounded on the way, a floor or a comparison
at the end has one right answer, and results are compared bit for bit.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from onnx.reference import ReferenceEvaluator

import onnx
from onnx import helper, numpy_helper
from tests.onnx.graphs import oracle

OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
INTEGERS = ["i8", "i8", "i8", "u8", "i4", "u4", "i2", "u1"]
ENDS = [0, 2**15, 2**16, 2**24, 2**31, 2**32, 2**48, 2**53, 2**62, 2**63, 2**64]
# Up to this, sums of quarters are exact in FP32 in any order.
LARGEST_SUM = 2**21


class Rejected(Exception):
    """The node is invalid, or has no one right answer."""


@dataclass
class Case:
    file: bytes
    inputs: dict
    expected: list | None  # None if the run must fail, and name `culprit`.
    culprit: str = ""
    peak: float = 0  # The greatest magnitude of any float on the way.


def type_of(array):
    return helper.np_dtype_to_tensor_dtype(array.dtype)


def declared(name, array):
    return helper.make_tensor_value_info(name, type_of(array), array.shape)


def widened(array):
    return array.astype("f8") if array.dtype.kind == "f" else array


class Graph:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.values, self.inputs, self.constants = {}, {}, {}
        self.nodes, self.functions, self.results = [], [], []
        self.shape = (self.pick(1, 2, 3), self.pick(3, 4, 7, 41))

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def leaf(self, array, is_constant=None):
        name, array = f"v{len(self.values)}", np.asarray(array)
        is_constant = self.rng.random() < 0.3 if is_constant is None else is_constant
        self.values[name] = (self.constants if is_constant else self.inputs)[name] = array
        return name

    def constant(self, value, dtype="i8"):
        return self.leaf(np.array(value, dtype), True)

    def integers(self, dtype, shape):
        info, kind = np.iinfo(dtype), self.pick("ends", "ends", "any", "small", "int32")

        def one():
            if kind == "small":
                return int(self.rng.integers(-9, 10))
            if kind == "any":
                return int.from_bytes(self.rng.bytes(8)) >> self.pick(0, 9, 20, 33, 45)
            end = self.pick(*ENDS[: 5 if kind == "int32" else None])
            near = self.pick(1, -1) * end + int(self.rng.integers(-2, 3))
            return min(max(near, -(2**31)), 2**31 - 1) if kind == "int32" else near

        wrapped = [(one() - info.min) % 2**info.bits + info.min for _ in range(int(np.prod(shape)))]
        return np.array(wrapped, dtype).reshape(shape)

    def wholes(self, shape, low=1, high=120):
        return self.rng.integers(low, high, shape).astype("f4")

    def operand(self, like):
        """Another tensor that goes with `like`, an earlier one if possible."""
        array = self.values[like]
        same = [
            n
            for n in self.results
            if (self.values[n].dtype, self.values[n].shape) == (array.dtype, array.shape)
        ]
        if same and self.rng.random() < 0.4:
            return self.pick(*same)
        shape = self.pick(array.shape, array.shape[-1:], ())
        is_float = array.dtype.kind == "f"
        return self.leaf(
            self.wholes(shape).astype(array.dtype) if is_float else self.integers(array.dtype, shape)
        )

    def file(self, nodes, inputs, outputs, constants):
        graph = helper.make_graph(
            nodes,
            "main",
            [declared(*item) for item in inputs.items()],
            [onnx.ValueInfoProto(name=name) for name in outputs],
            [numpy_helper.from_array(array, name) for name, array in constants.items()],
        )
        model = helper.make_model(graph, ir_version=10, opset_imports=OPSETS, functions=self.functions)
        return model.SerializeToString()

    def make(self, op, operands, outputs=1, **attributes):
        names = [f"v{len(self.values) + i}" for i in range(outputs)]
        return helper.make_node(op, operands, names, f"node_{names[0]}", **attributes)

    def evaluate(self, node, is_exact):
        given = {name: self.values[name] for name in node.input if name}
        try:
            results = oracle(self.file([node], given, node.output, {}), given)
            if is_exact:
                with warnings.catch_warnings(action="ignore"):
                    wide = {name: widened(array) for name, array in given.items()}
                    exact = ReferenceEvaluator(self.file([node], wide, node.output, {})).run(None, wide)
        except Exception as error:
            raise Rejected from error
        if is_exact and not all(map(np.array_equal, results, exact)):
            raise Rejected
        return results

    def add(self, op, *operands, outputs=1, is_exact=True, **attributes):
        node = self.make(op, operands, outputs, **attributes)
        results = self.evaluate(node, is_exact)
        for array in results:
            is_summable = array.dtype.kind != "f" or np.abs(widened(array)).sum() <= LARGEST_SUM
            if array.size == 0 or array.size > 5000 or (is_exact and not is_summable and op != "Cast"):
                raise Rejected
        self.nodes.append(self.enclosed(node, results))
        self.values |= zip(node.output, results, strict=True)
        self.results += node.output
        return node.output[0]

    def enclosed(self, node, results):
        """Now and then, the node inside a function, a branch or a loop."""
        scope = self.pick("function", "branch", "loop", *[None] * 17)
        if not scope or len(results) > 1:
            return node
        (output,), inner = node.output, onnx.NodeProto()
        inner.CopyFrom(node)
        inner.output[0] = f"{output}_inner"
        if scope == "function":
            operands = [*dict.fromkeys(filter(None, node.input))]
            self.functions.append(
                helper.make_function("local", output, operands, inner.output, [inner], OPSETS)
            )
            return helper.make_node(output, operands, [output], domain="local")

        def leaf(suffix, array):
            self.inputs[f"{output}_{suffix}"] = np.asarray(array)
            return f"{output}_{suffix}"

        zeros, result = leaf("zeros", np.zeros_like(results[0])), declared(inner.output[0], results[0])
        if scope == "branch":
            other = helper.make_node("Identity", [zeros], [f"{output}_other"])
            return helper.make_node(
                "If",
                [leaf("taken", True)],
                [output],
                then_branch=helper.make_graph([inner], "then", [], [result]),
                else_branch=helper.make_graph([other], "else", [], [declared(other.output[0], results[0])]),
            )
        arguments = [
            declared(f"{output}_{name}", np.asarray(like))
            for name, like in (("i", 0), ("more", True), ("state", results[0]))
        ]
        more = helper.make_node("Identity", [arguments[1].name], [f"{output}_again"])
        body = helper.make_graph(
            [inner, more], "body", arguments, [declared(more.output[0], np.array(True)), result]
        )
        return helper.make_node("Loop", [leaf("count", 2), "", zeros], [output], body=body)

    def cast(self, x, dtype):
        array = self.values[x]
        if array.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
            info = np.iinfo(dtype)
            if not (float(array.min()) >= info.min and float(array.max()) < info.max + 1):
                raise Rejected
        return self.add("Cast", x, to=type_of(np.empty(0, dtype)))

    def axis(self, x):
        if self.values[x].ndim == 0:
            raise Rejected
        return int(self.rng.integers(self.values[x].ndim))

    def case(self, outputs=None):
        used = {name for node in self.nodes for name in node.input}
        outputs = outputs or [name for name in self.results if name not in used][-4:]
        floats = [np.abs(widened(array)).max() for array in self.values.values() if array.dtype.kind == "f"]
        file = self.file(self.nodes, self.inputs, outputs, self.constants)
        return Case(file, self.inputs, oracle(file, self.inputs), peak=max(floats, default=0))


# Each of these adds a few nodes after `x`, and gives the last.


def arithmetic(g, x):
    op = g.pick("Add", "Sub", "Mul", "Mul", "Max", "Min")
    return g.add(op, *g.rng.permutation([x, g.operand(x)]))


def unary(g, x):
    return g.add(g.pick("Neg", "Abs", "Sign"), x)


def select(g, x):
    test = g.add(g.pick("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"), x, g.operand(x))
    return g.add("Where", test, g.operand(x), x)


def clip(g, x):
    bounds = np.sort(g.rng.choice(g.values[g.operand(x)].ravel(), 2))
    return g.add("Clip", x, g.leaf(bounds[0]), g.leaf(bounds[1]))


def reduce(g, x):
    op, axis = g.pick("ReduceSum", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceMean", "CumSum"), g.axis(x)
    # Both judges take the mean of integers in float64.
    if op == "ReduceMean" and np.abs(g.values[x].astype("f8")).sum() > 2**50:
        raise Rejected
    return g.add(op, x, g.constant(axis if op == "CumSum" else [axis]))


def product(g, x):
    array = g.values[x]
    shape = (array.shape[-1:] or (1,)) + (3,)
    is_float = array.dtype.kind == "f"
    return g.add("MatMul", x, g.leaf(g.wholes(shape, 0, 4) if is_float else g.integers(array.dtype, shape)))


def move(g, x):
    axis = g.axis(x)
    size, op = g.values[x].shape[axis], g.pick("Transpose", "Concat", "Slice", "Pad")
    if op == "Concat":
        return g.add(op, x, g.operand(x), axis=axis)
    if op == "Slice":
        return g.add(op, x, *map(g.constant, ([size], [-size - 1], [axis], [g.pick(-1, -2)])))
    if op == "Pad":
        fill = g.leaf(g.values[g.operand(x)].ravel()[0])
        return g.add(op, x, g.constant([1, 2]), fill, g.constant([axis]))
    return g.add(op, x)


def order(g, x):
    axis = g.axis(x)
    if g.rng.random() < 0.5:
        return g.add(g.pick("ArgMax", "ArgMin"), x, axis=axis)
    return g.add("TopK", x, g.constant([2]), outputs=2, axis=axis, largest=g.pick(0, 1))


def indexing_node(g, x):
    """The operator, its operands with the indices as an array, its attributes, and the indices' bounds."""
    array, axis = g.values[x], g.axis(x)
    op = g.pick("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND")
    sizes = np.array(array.shape if op.endswith("ND") else array.shape[axis])
    shape = (5, array.ndim) if op.endswith("ND") else (2, 3) if op == "Gather" else array.shape
    indices = g.rng.integers(-sizes, sizes, shape).astype("i8" if op.endswith("ND") else g.pick("i8", "i4"))
    attributes = {} if op.endswith("ND") else {"axis": axis}
    if op.startswith("Gather"):
        return op, [x, indices], attributes, sizes
    updates = g.rng.choice(g.values[g.operand(x)].ravel(), shape[:1] if op == "ScatterND" else shape)
    return op, [x, indices, g.leaf(updates)], attributes | {"reduction": g.pick("none", "add", "max")}, sizes


def index(g, x):
    op, operands, attributes, _ = indexing_node(g, x)
    return g.add(op, x, g.leaf(operands[1]), *operands[2:], **attributes)


def divide(g, x):
    divisor = g.operand(x)
    # The processor traps on these, and would take ONNX Runtime with it.
    if np.isin(g.values[divisor].astype("i8"), (0, -1)).any():
        raise Rejected
    return g.add(g.pick("Div", "Mod"), x, divisor)


def bitwise(g, x):
    op, array = g.pick("BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot", "BitShift"), g.values[x]
    if op == "BitShift":
        amounts = g.rng.integers(0, 8 * array.itemsize, g.pick(array.shape, ())).astype(array.dtype)
        return g.add(op, x, g.leaf(amounts), direction=g.pick("LEFT", "RIGHT"))
    return g.add(op, x, *([] if op == "BitwiseNot" else [g.operand(x)]))


def convert(g, x):
    dtype = g.pick(*INTEGERS)
    return g.cast(g.cast(x, "f4") if g.rng.random() < 0.2 else x, dtype)


def integer_power(g, x):
    base = g.add("Mod", x, g.constant(g.pick(3, 11, 100), g.values[x].dtype))
    return g.add("Pow", base, g.leaf(g.rng.integers(0, 8, g.values[x].shape)))


def whole_quotient(g, x):
    factor = g.operand(x)
    return g.add("Div", g.pick(move_back, lambda g, x: x)(g, g.add("Mul", x, factor)), factor)


def move_back(g, x):
    return g.add("Transpose", g.add("Transpose", x))


def whole_root(g, x):
    square = g.add("Mul", x, x)
    return g.add("Sqrt", square) if g.rng.random() < 0.5 else g.add("Pow", square, g.leaf(np.float32(0.5)))


def whole_power(g, x):
    base = g.add("Mod", x, g.constant(13, "f4"), fmod=1)
    return g.add("Pow", base, g.leaf(g.wholes(g.pick((), g.values[x].shape), 0, 4)))


def whole_mean(g, x):
    side, shape = g.pick(3, 7, 11), g.values[x].shape
    few = g.add("Slice", g.add("Reshape", x, g.constant([1, -1, 1, 1])), *map(g.constant, ([0], [4], [1])))
    image, op = (
        g.add("Expand", few, g.constant([side, side])),
        g.pick("ReduceMean", "AveragePool", "Global", "Mean"),
    )
    if op == "Mean":
        return g.add(op, *[x] * side) if shape else x
    if op == "AveragePool":
        return g.add(op, image, kernel_shape=[side, g.pick(side, 3)])
    return g.add("GlobalAveragePool", image) if op == "Global" else g.add(op, image, g.constant([2, 3]))


def step(g, x):
    op = g.pick("Floor", "Ceil", "Cast", "Equal", "GreaterOrEqual")
    if op == "Cast":
        return g.cast(x, g.pick("i4", "i8"))
    return g.add(op, x, *([] if op in ("Floor", "Ceil") else [g.leaf(g.values[x])]))


ANY = [arithmetic, arithmetic, unary, select, clip, reduce, product, move, index]
ON_INTEGERS = [*ANY, arithmetic, order, divide, divide, bitwise, convert, convert, integer_power]
ON_FLOATS = [*ANY, *[whole_quotient, whole_root, whole_mean] * 2, whole_power]


def chain(g, x, makers, length):
    while length > 0:
        try:
            x, length = g.pick(*makers)(g, x), length - 1
        except Rejected:
            length -= 0.05
    return x


def integer_graph(g):
    x = g.add("Identity", g.leaf(g.integers(g.pick(*INTEGERS), g.shape), False))
    chain(g, x, ON_INTEGERS, g.pick(2, 4, 8))
    return g.case()


def float_graph(g):
    x = chain(g, g.leaf(g.wholes(g.shape), False), ON_FLOATS, g.pick(2, 5, 10))
    chain(g, x, [step], 1)
    return g.case()


def failing_graph(g):
    """The last node has one bad index, or one divisor of zero."""
    x = chain(g, g.leaf(g.integers(g.pick("i8", "i4"), g.shape), False), [arithmetic, move], g.pick(0, 2))
    if g.rng.random() < 0.3:
        divisor = np.maximum(g.integers(g.values[x].dtype, g.values[x].shape), 1)
        divisor.flat[g.rng.integers(divisor.size)] = 0
        node = g.make(g.pick("Div", "Mod"), [x, g.leaf(divisor, False)])
    else:
        op, (_, indices, *rest), attributes, sizes = indexing_node(g, x)
        at = g.rng.integers(indices.size)
        size, bits = int(np.broadcast_to(sizes, indices.shape).flat[at]), 8 * indices.itemsize
        indices.flat[at] = g.pick(
            size, size + 1, -size - 1, 2 ** (bits - 1) - 1, -(2 ** (bits - 1)), 2 ** (bits // 2)
        )
        node = g.make(op, [x, g.leaf(indices, False), *rest], **attributes)
    return Case(g.file([*g.nodes, node], g.inputs, node.output, g.constants), g.inputs, None, node.name)


def outlier_graph(g):
    """Rows with one large value, through a norm that is spelt out. Results are rounded, so only close."""
    x, dtype = g.rng.standard_normal((2, 32)), g.pick("f2", "f4")
    x[:, g.rng.integers(32)] = g.pick(300, -2000, 30000, *[1e5] * (dtype == "f4"))
    x, last = g.leaf(x.astype(dtype), False), g.constant([-1])

    def add(*words, **attributes):
        return g.add(*words, is_exact=False, **attributes)

    if g.rng.random() < 0.5:
        x = add("Sub", x, add("ReduceMean", x, last))
    if dtype == "f4" and g.rng.random() < 0.5:
        x = add("MatMul", x, g.leaf(g.rng.standard_normal((32, 16)).astype(dtype)))
    square = add("Mul", x, x) if g.rng.random() < 0.5 else add("Pow", x, g.constant(2, dtype))
    total = add("Add", add(g.pick("ReduceMean", "ReduceSum"), square, last), g.constant(1e-5, dtype))
    root = add("Sqrt", total)
    result = add("Div", x, root) if g.rng.random() < 0.5 else add("Mul", x, add("Reciprocal", root))
    return g.case([result])


KINDS = [integer_graph, float_graph, integer_graph, failing_graph, integer_graph, float_graph, outlier_graph]


def generate(seed):
    kind = KINDS[seed % len(KINDS)]
    g = Graph(seed)
    if kind is outlier_graph:
        # ONNX Runtime rounds to FP16 at the edge of a nested graph.
        g.enclosed = lambda node, _: node
    return kind, kind(g)
