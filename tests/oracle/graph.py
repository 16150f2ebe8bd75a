"""Our own cases, written with Arm's serializer and laid out as Arm's generator lays out its own."""

import json
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import tosa_serializer as ts

NUMPY = {
    "bool": np.bool_,
    "int8": np.int8,
    "int16": np.int16,
    "int32": np.int32,
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp32": np.float32,
}
EPSILON = {"fp32": 2.0**-23, "fp16": 2.0**-10, "bf16": 2.0**-7}
PROPAGATE = ts.NanPropagationMode.PROPAGATE


def dtype(name):
    return getattr(ts.DType, name.upper())


@dataclass(frozen=True)
class Value:
    name: str
    type: str
    shape: tuple
    epsilon: float = 0  # Of the narrowest type in which it or an ancestor was rounded.


class Graph:
    """With `captures`, a subgraph names the outer values that it `uses`, as older exporters have it.

    Without, they are passed to it, which is the only form that the reference model takes.
    """

    def __init__(self, captures=False):
        self.captures, self.aliases = captures, {}
        self.serializer = ts.TosaSerializer("", targetMinor=0, targetDraft=False)
        self.block = self.serializer.currRegion.currBasicBlock
        self.count = self.operators = 0
        self.inputs, self.variables, self.used = {}, [], set()

    def name(self):
        self.count += 1
        return f"t{self.count}"

    def names(self, values):
        return [self.aliases.get(value, value).name for value in values]

    def tensor(self, type, shape, data=None, epsilon=0):
        value = Value(self.name(), type, tuple(map(int, shape)), epsilon)
        self.block.addTensor(value.name, value.shape, dtype(type), data)
        return value

    def input(self, type, numbers):
        array = np.asarray(numbers).astype(NUMPY[type])
        value = self.tensor(type, array.shape)
        self.block.addInput(value.name)
        self.inputs[value.name] = array
        return value

    def constant(self, type, numbers):
        array = np.asarray(numbers).astype(NUMPY[type])
        value = self.tensor(type, array.shape, array)
        self.add("CONST", [], [value])
        return value

    def zero(self, type):
        return self.constant(type, [0])

    def sizes(self, sizes):
        value = Value(self.name(), "shape", (len(sizes),))
        self.block.addShape(value.name, len(sizes), np.array(sizes, np.int64))
        self.add("CONST_SHAPE", [], [value])
        return value

    def add(self, op, inputs, outputs, *fields, attributes_of=None):
        attributes = ts.TosaSerializerAttribute()
        attributes.setAttribute(getattr(ts.Op, attributes_of or op), *fields)
        self.used.update(inputs)
        self.operators += not op.startswith("CONST")
        self.block.addOperator(getattr(ts.Op, op), self.names(inputs), self.names(outputs), attributes)

    def op(self, op, inputs, *fields, type=None, shape=None, rounds=False):
        """By default the output has the first operand's type and the operands' broadcast shape."""
        type = type or inputs[0].type
        if shape is None:
            shape = np.broadcast_shapes(*(value.shape for value in inputs))
        epsilon = max(EPSILON.get(type, 0) if rounds else 0, *(value.epsilon for value in inputs))
        output = self.tensor(type, shape, epsilon=epsilon)
        self.add(op, inputs, [output], *fields)
        return output

    def mul(self, a, b):
        shape = np.broadcast_shapes(a.shape, b.shape)
        return self.op("MUL", [a, b, self.zero("int8")], shape=shape, rounds=True)

    def reshape(self, x, shape):
        return self.op("RESHAPE", [x, self.sizes(shape)], shape=shape)

    def variable(self, type, numbers):
        array = np.asarray(numbers).astype(NUMPY[type])
        self.variables.append((Value(self.name(), type, array.shape), array))
        self.declare(*self.variables[-1])
        return self.variables[-1][0]

    def declare(self, value, array):
        self.block.addTensor(
            value.name, value.shape, dtype(value.type), array, variable=True, variable_name=value.name
        )

    def read(self, variable):
        value = self.tensor(variable.type, variable.shape)
        self.add("IDENTITY", [variable], [value], attributes_of="VARIABLE_READ")
        return value

    def write(self, variable, value):
        self.add("IDENTITY", [value], [variable], attributes_of="VARIABLE_WRITE")

    def subgraph(self, models, body, passed):
        """Gives the name of a region made by `body`, and its outputs. `passed` are further arguments."""
        outer, name = (self.block, self.aliases), self.name()
        self.serializer.startRegion(name, "")
        self.serializer.addBasicBlock(name)
        self.block = self.serializer.currRegion.currBasicBlock
        for variable in self.variables:
            self.declare(*variable)
        arguments = [self.tensor(model.type, model.shape) for model in [*models, *passed]]
        for argument in arguments:
            self.block.addInput(argument.name)
        self.aliases = dict(zip(passed, arguments[len(models) :], strict=True))
        outputs = body(*arguments[: len(models)])
        for output in self.names(outputs):
            self.block.addOutput(output)
        self.block, self.aliases = outer
        return name, outputs

    def branch(self, condition, inputs, then_body, else_body, uses=()):
        passed = [] if self.captures else uses
        (yes, models), (no, _) = (self.subgraph(inputs, body, passed) for body in (then_body, else_body))
        outputs = [self.tensor(model.type, model.shape) for model in models]
        self.add("COND_IF", [condition, *inputs, *passed], outputs, yes, no)
        return outputs

    def loop(self, inputs, condition, body, uses=()):
        passed = [] if self.captures else uses
        test, _ = self.subgraph(inputs, lambda *values: [condition(*values)], passed)
        turn, _ = self.subgraph(inputs, lambda *values: [*body(*values), *passed], passed)
        outputs = [self.tensor(model.type, model.shape) for model in [*inputs, *passed]]
        self.add("WHILE_LOOP", [*inputs, *passed], outputs, test, turn)
        return outputs[: len(inputs)]

    def save(self, case, outputs):
        """An output is judged bit for bit unless it has an epsilon."""
        case.mkdir(parents=True, exist_ok=True)
        for output in outputs:
            self.block.addOutput(output.name)
        (case / "test.tosa").write_bytes(self.serializer.serialize())
        for name, array in self.inputs.items():
            np.save(case / f"{name}.npy", array)
        desc = {
            "version": "1.2",
            "tosa_file": "test.tosa",
            "ifm_name": list(self.inputs),
            "ifm_file": [f"{name}.npy" for name in self.inputs],
            "ofm_name": [output.name for output in outputs],
            "ofm_file": [f"output-{index}.npy" for index in range(len(outputs))],
            "expected_failure": False,
        }
        (case / "desc.json").write_text(json.dumps(desc))
        (case / "outputs.json").write_text(json.dumps([[output.type, output.epsilon] for output in outputs]))
