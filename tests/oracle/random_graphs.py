"""Seeded graphs of 2 to 30 operators, for the fuser.

Operators that jump (comparisons, ARGMAX, CAST to an integer) see only values that were never rounded, so a
last bit cannot change a result by much.
"""

import math
import random

import numpy as np
import tosa_serializer as ts
from graph import EPSILON, NUMPY, PROPAGATE, Graph, dtype

AWKWARD = [1, 1, 2, 3, 5, 6, 7, 9, 13, 17, 31, 33]
VECTORS = [1, 2, 4, 4, 8, 8, 12, 16, 16, 32, 64]
MAX_ELEMENTS = 12_000
MAX_OPERATORS = 30


class Grower:
    """Each step takes a value and gives a new one, or None if it does not apply."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.sizes = self.random.choice([AWKWARD, VECTORS, VECTORS, AWKWARD + VECTORS])
        self.g, self.values = Graph(), []

    def chance(self, p):
        return self.random.random() < p

    def size(self):
        return self.random.choice(self.sizes)

    def axis(self, x):
        return len(x.shape) - 1 if self.chance(0.4) else self.random.randrange(len(x.shape))

    def fresh(self, type, shape, scale=2.0, constant=0.5):
        if type in EPSILON:
            numbers = self.numbers.uniform(-scale, scale, shape)
        else:
            numbers = (
                self.numbers.integers(0, 2, shape)
                if type == "bool"
                else self.numbers.integers(-128, 128, shape)
            )
        return (self.g.constant if self.chance(constant) else self.g.input)(type, numbers)

    def partner(self, x, type=None):
        """A value that broadcasts with x: an old one if there is any."""

        def fits(y):
            sizes = zip(x.shape, y.shape, strict=False)
            same = y.type == (type or x.type) and len(y.shape) == len(x.shape)
            return same and all(1 in (a, b) or a == b for a, b in sizes)

        old = [
            y
            for y in self.values
            if fits(y) and math.prod(np.broadcast_shapes(x.shape, y.shape)) <= MAX_ELEMENTS
        ]
        if old and self.chance(0.6):
            return self.random.choice(old)
        return self.fresh(type or x.type, [1 if self.chance(0.4) else size for size in x.shape])

    def zero_point(self, type):
        return self.g.constant(
            type, [self.random.randint(-20, 20) if type == "int8" and self.chance(0.6) else 0]
        )

    def splat(self, x, number):
        return self.g.constant(x.type, np.full([1] * len(x.shape), number))

    def with_rank(self, x, rank):
        if len(x.shape) == rank:
            return x
        sizes = [1] * rank
        for index, size in enumerate(reversed(x.shape)):
            sizes[max(rank - 1 - index, 0)] *= size
        return self.g.reshape(x, sizes)

    def reduced(self, op, x, axis):
        shape = [1 if index == axis else size for index, size in enumerate(x.shape)]
        fields = [axis, PROPAGATE] if op in ("MAX", "MIN") else [axis]
        return self.g.op(f"REDUCE_{op}", [x], *fields, shape=shape, rounds=op == "SUM")

    def rescaled(self, x, type, scale):
        channels = x.shape[-1] if self.chance(0.5) else 1
        multiplier = self.g.constant("int32", self.numbers.integers(2**30, 2**31, channels))
        shift = self.g.constant("int8", [31 - round(math.log2(scale))] * channels)
        rounding = self.random.choice([ts.RoundingMode.SINGLE_ROUND, ts.RoundingMode.DOUBLE_ROUND])
        operands = [x, multiplier, shift, self.zero_point(x.type), self.zero_point(type)]
        return self.g.op(
            "RESCALE", operands, True, rounding, channels > 1, False, False, type=type, shape=x.shape
        )

    def settled(self, x, type, terms):
        """A sum of products, usually back in the type of its factors."""
        if x.type == type or self.chance(0.2):
            return x
        if type == "int8":
            return self.rescaled(x, type, 1 / (100 * math.sqrt(terms)))
        return self.g.op("CAST", [x], type=type, rounds=True)

    def unary(self, x):
        g = self.g
        if x.type == "bool":
            return g.op("LOGICAL_NOT", [x])
        if self.chance(0.15):
            return g.op("NEGATE", [x, self.zero_point(x.type), self.zero_point(x.type)], shape=x.shape)
        if x.type != "int32" and self.chance(0.3):
            bounds = np.array([-1, 1.5] if x.type in EPSILON else [-60, 100], NUMPY[x.type])
            return g.op("CLAMP", [x], *bounds.view(np.uint8).reshape(2, -1).tolist(), PROPAGATE)
        if x.type == "int8" and self.chance(0.5):
            return g.op("TABLE", [x, self.fresh("int8", [256], constant=1)], shape=x.shape)
        if x.type not in EPSILON:
            return g.op("BITWISE_NOT", [x])
        op = self.random.choice(
            ["ABS", "TANH", "SIGMOID", "ERF", "RSQRT", "LOG"] + ["FLOOR"] * (not x.epsilon)
        )
        if op in ("RSQRT", "LOG"):
            x = g.op("ADD", [g.op("ABS", [x]), self.splat(x, 1)], rounds=True)
        return g.op(op, [x], rounds=op not in ("ABS", "FLOOR"))

    def binary(self, x):
        operands = self.random.sample([x, self.partner(x)], 2)
        if x.type == "bool":
            return self.g.op(self.random.choice(["LOGICAL_AND", "LOGICAL_OR", "LOGICAL_XOR"]), operands)
        if x.type in ("int8", "int16"):
            return self.g.op(self.random.choice(["BITWISE_AND", "BITWISE_OR", "BITWISE_XOR"]), operands)
        op = self.random.choice(["ADD", "ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM"])
        if op.endswith("IMUM"):
            return self.g.op(op, operands, PROPAGATE)
        return self.g.mul(*operands) if op == "MUL" else self.g.op(op, operands, rounds=True)

    def compare(self, x):
        if x.type in ("int32", *EPSILON) and not x.epsilon and not (y := self.partner(x)).epsilon:
            return self.g.op(self.random.choice(["EQUAL", "GREATER", "GREATER_EQUAL"]), [x, y], type="bool")

    def select(self, x):
        return self.g.op(
            "SELECT", [self.partner(x, "bool"), x, self.fresh(x.type, x.shape[:-1] + (1,))], type=x.type
        )

    def convert(self, x):
        integers = ["int8", "int16", "int32"]
        if x.type in integers and self.chance(0.5):
            return self.rescaled(x, self.random.choice(integers), 0.5)
        floats = {"fp32": ["fp16", "bf16"], "bool": []}.get(x.type, ["fp32"])
        type = self.random.choice(floats + [t for t in integers if t != x.type and not x.epsilon])
        return self.g.op("CAST", [x], type=type, rounds=True)

    def reduce(self, x):
        axis = self.axis(x)
        if x.type == "bool":
            return self.reduced(self.random.choice(["ALL", "ANY"]), x, axis)
        if x.type != "int32" and not x.epsilon and len(x.shape) > 1 and self.chance(0.3):
            return self.g.op(
                "ARGMAX", [x], axis, PROPAGATE, type="int32", shape=x.shape[:axis] + x.shape[axis + 1 :]
            )
        return self.reduced(
            self.random.choice(["MAX", "MIN"] + ["SUM"] * 2 * (x.type not in ("int8", "int16"))), x, axis
        )

    def softmax(self, x, axis=None):
        if x.type in EPSILON:
            g, axis = self.g, self.axis(x) if axis is None else axis
            powers = g.op("EXP", [g.op("SUB", [x, self.reduced("MAX", x, axis)], rounds=True)], rounds=True)
            return g.mul(powers, g.op("RECIPROCAL", [self.reduced("SUM", powers, axis)], rounds=True))

    def norm(self, x):
        if x.type in EPSILON:
            g, axis = self.g, self.axis(x)
            share = self.splat(x, 1 / x.shape[axis])
            centred = g.op("SUB", [x, g.mul(self.reduced("SUM", x, axis), share)], rounds=True)
            variance = g.mul(self.reduced("SUM", g.mul(centred, centred), axis), share)
            return g.mul(centred, g.op("RSQRT", [g.op("ADD", [variance, self.splat(x, 0.25)])], rounds=True))

    def transpose(self, x):
        perms = self.random.sample(range(len(x.shape)), len(x.shape))
        return self.g.op("TRANSPOSE", [x], perms, shape=[x.shape[axis] for axis in perms])

    def reshape(self, x):
        shape, rest = [], math.prod(x.shape)
        for _ in range(self.random.randrange(5)):
            shape.append(self.random.choice([size for size in range(1, 65) if rest % size == 0]))
            rest //= shape[-1]
        shape.insert(self.random.randint(0, len(shape)), rest)
        return self.g.reshape(x, shape)

    def slice(self, x):
        shape = [size if self.chance(0.5) else min(size, self.size()) for size in x.shape]
        start = [
            self.random.choice([0, n - m, self.random.randint(0, n - m)])
            for n, m in zip(x.shape, shape, strict=True)
        ]
        return self.g.op("SLICE", [x, self.g.sizes(start), self.g.sizes(shape)], shape=shape)

    def pad(self, x):
        padding = [self.random.choice([0, 0, 0, 1, 2, 4]) for _ in range(2 * len(x.shape))]
        shape = [size + padding[2 * axis] + padding[2 * axis + 1] for axis, size in enumerate(x.shape)]
        return self.g.op("PAD", [x, self.g.sizes(padding), self.fresh(x.type, [1], constant=1)], shape=shape)

    def reverse(self, x):
        return self.g.op("REVERSE", [x], self.axis(x))

    def tile(self, x):
        multiples = [self.random.choice([1, 1, 1, 2, 3]) for _ in x.shape]
        return self.g.op("TILE", [x, self.g.sizes(multiples)], shape=np.multiply(x.shape, multiples))

    def concat(self, x):
        axis = self.axis(x)

        def resized(shape, size):
            return shape[:axis] + (size,) + shape[axis + 1 :]

        old = [y for y in self.values if y.type == x.type and len(y.shape) == len(x.shape)]
        old = [y for y in old if resized(y.shape, 0) == resized(x.shape, 0)]
        parts = [
            x,
            *self.random.choices(old, k=self.random.randint(0, 3)),
            self.fresh(x.type, resized(x.shape, self.size())),
        ]
        self.random.shuffle(parts)
        return self.g.op(
            "CONCAT", parts, axis, shape=resized(x.shape, sum(part.shape[axis] for part in parts))
        )

    def gather(self, x):
        if x.type != "bool":
            x = self.with_rank(x, 3)
            indices = self.g.input("int32", self.numbers.integers(0, x.shape[1], (x.shape[0], self.size())))
            return self.g.op("GATHER", [x, indices], shape=indices.shape + x.shape[2:])

    def product(self, a, b):
        type = {"int8": "int32", "fp16": self.random.choice(["fp16", "fp32"])}.get(a.type, "fp32")
        operands = [a, b, self.zero_point(a.type), self.zero_point(a.type)]
        sums = self.g.op("MATMUL", operands, type=type, shape=a.shape[:2] + b.shape[2:], rounds=True)
        return self.settled(sums, a.type, a.shape[2])

    def matmul(self, x):
        if x.type in ("int8", *EPSILON):
            x = self.with_rank(x, 3)
            n, h, c = x.shape
            if self.chance(0.3):
                return self.product(self.fresh(x.type, (n, self.size(), h), h**-0.5), x)
            return self.product(x, self.fresh(x.type, (n, c, self.size()), c**-0.5))

    def attention(self, x):
        if x.type in EPSILON:
            x, length = self.with_rank(x, 3), self.size()
            n, _, c = x.shape
            keys = self.g.op(
                "TRANSPOSE", [self.fresh(x.type, (n, length, c), c**-0.5, 0)], [0, 2, 1], shape=(n, c, length)
            )
            if x.type == "fp32":
                # With scores in the hundreds, the order of their sums alone moves the result past its bound.
                bounds = np.array([-8, 8], np.float32).view(np.uint8).reshape(2, -1).tolist()
                x = self.g.op("CLAMP", [x], *bounds, PROPAGATE)
            scores = self.product(x, keys)
            if self.chance(0.5):
                scores = self.g.op("ADD", [scores, self.fresh(scores.type, (1, 1, length))], rounds=True)
            return self.product(
                self.softmax(scores, 2), self.fresh(scores.type, (n, length, self.size()), 2, 0)
            )

    def window(self, size, dilations):
        """A kernel, stride, dilation and padding that tile an axis, and the number of windows."""
        while True:
            kernel, stride = self.random.choice([1, 1, 2, 3, 3]), self.random.choice([1, 1, 2])
            dilation, pad = self.random.choice(dilations), [self.random.randrange(kernel) for _ in range(2)]
            steps, rest = divmod(size + sum(pad) - (kernel - 1) * dilation - 1, stride)
            if steps >= 0 and rest == 0:
                return kernel, stride, dilation, pad, steps + 1

    def convolve(self, x):
        if x.type not in ("int8", *EPSILON):
            return None
        x = self.with_rank(x, 4)
        n, h, w, c = x.shape
        kernel, stride, dilation, pad, sizes = zip(
            *(self.window(size, [1, 1, 2]) for size in (h, w)), strict=True
        )
        op, channels = (
            self.random.choice(["CONV2D"] * 4 + ["DEPTHWISE_CONV2D"] * 2 + ["TRANSPOSE_CONV2D"]),
            self.size(),
        )
        weight, terms, fields = (
            (channels, *kernel, c),
            math.prod(kernel) * c,
            [pad[0] + pad[1], stride, dilation],
        )
        if op == "DEPTHWISE_CONV2D":
            weight, terms = (*kernel, c, self.random.choice([1, 1, 2])), math.prod(kernel)
            channels = c * weight[3]
        elif op == "TRANSPOSE_CONV2D":
            fields.pop()
            sizes = [(x.shape[i + 1] - 1) * stride[i] + sum(pad[i]) + kernel[i] for i in range(2)]
        type, acc = ("int32", "int32") if x.type == "int8" else (x.type, "fp32")
        operands = [
            x,
            self.fresh(x.type, weight, terms**-0.5, 0.8),
            self.fresh(type, [self.random.choice([1, channels, channels])]),
        ]
        operands += [self.zero_point(x.type), self.zero_point(x.type)]
        sums = self.g.op(
            op, operands, *fields, False, dtype(acc), type=type, shape=(n, *sizes, channels), rounds=True
        )
        return self.settled(sums, x.type, terms)

    def pool(self, x):
        if x.type in ("bool", "int32"):
            return None
        x = self.with_rank(x, 4)
        kernel, stride, _, pad, sizes = zip(*(self.window(size, [1]) for size in x.shape[1:3]), strict=True)
        fields, shape = (kernel, stride, pad[0] + pad[1]), (x.shape[0], *sizes, x.shape[3])
        if self.chance(0.5):
            return self.g.op("MAX_POOL2D", [x], *fields, PROPAGATE, shape=shape)
        acc = dtype("fp32" if x.type in EPSILON else "int32")
        operands = [x, self.zero_point(x.type), self.zero_point(x.type)]
        return self.g.op("AVG_POOL2D", operands, *fields, acc, shape=shape, rounds=True)

    def grow(self):
        """The graph's outputs, or None if it came out too large."""
        steps = [
            self.unary,
            self.binary,
            self.binary,
            self.reduce,
            self.transpose,
            self.reshape,
            self.convolve,
        ] * 2
        steps += [self.compare, self.select, self.convert, self.softmax, self.norm, self.slice, self.pad]
        steps += [self.reverse, self.tile, self.concat, self.gather, self.matmul, self.attention, self.pool]
        type = self.random.choice(["fp32", "fp32", "fp32", "fp16", "fp16", "bf16", "int8", "int8", "int32"])
        shape = [self.size() for _ in range(self.random.randint(1, 4))]
        while math.prod(shape) > MAX_ELEMENTS / 4:
            shape[self.random.randrange(len(shape))] = self.size()
        self.values.append(self.fresh(type, shape, constant=0))
        goal = self.random.randint(2, MAX_OPERATORS)
        while self.g.operators < goal:
            x = self.values[-1] if self.chance(0.75) else self.random.choice(self.values)
            if y := self.random.choice(steps)(x):
                self.values.append(y)
                if math.prod(y.shape) > MAX_ELEMENTS or self.g.operators > MAX_OPERATORS:
                    return None
        return [y for y in self.values[1:] if y not in self.g.used or self.chance(0.1)]
