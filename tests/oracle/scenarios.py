"""Graphs that Arm's generator does not make. Each function builds one and gives its outputs.

Their floats are small integers, so that every result is exact.
"""

from functools import partial

import numpy as np
import tosa_serializer as ts
from graph import PROPAGATE


def ramp(*shape):
    return np.arange(np.prod(shape)).reshape(shape) % 7 - 3


def below(g, counter, limit):
    return g.op("GREATER", [limit, counter], type="bool")


def step(g, counter):
    return g.op("ADD", [counter, g.constant("int32", 1)])


def variable(type, g):
    """Gives what the last run was given."""
    state = g.variable(type, ramp(3, 5))
    old = g.op("REVERSE", [g.read(state)], 1)
    g.write(state, g.input(type, ramp(3, 5) * 2))
    return [old]


def accumulator(g):
    """Adds its input to a sum that starts at one, and gives the new sum."""
    state = g.variable("fp32", np.ones((2, 33)))
    total = g.op("ADD", [g.read(state), g.input("fp32", ramp(2, 33))])
    g.write(state, total)
    return [total]


def swap(g):
    """Each read keeps its value through the later writes, even as a view."""
    a, b = g.variable("fp32", ramp(8, 8)), g.variable("fp32", ramp(8, 8) + 10)
    old_a, old_b = g.read(a), g.read(b)
    turned = g.op("TRANSPOSE", [old_a], [1, 0])
    g.write(a, old_b)
    g.write(b, turned)
    return [g.op("SUB", [turned, g.op("ADD", [old_b, g.input("fp32", np.zeros((8, 8)))])])]


def counter_in_loop(g):
    """Adds one to a variable in each turn, and gives its value before the loop and after it."""
    state = g.variable("fp32", np.zeros(5))
    turns, before = g.input("int32", 3), g.read(state)

    def body(i):
        g.write(state, g.op("ADD", [g.read(state), g.constant("fp32", [1])]))
        return [step(g, i)]

    g.loop([g.constant("int32", 0)], lambda i: below(g, i, turns), body, [turns])
    return [before, g.read(state)]


def branch(flag, g):
    """The branches give an argument, a view, a constant and a computed value."""
    x, y = g.input("fp32", ramp(5, 5)), g.input("fp32", ramp(5, 5) + 1)
    outer = g.op("ABS", [x])
    positive = g.op("GREATER", [g.input("fp32", [1 if flag else -1]), g.zero("fp32")], type="bool")
    first, second = g.branch(
        positive,
        [x, y],
        lambda a, b: [g.op("ADD", [a, outer]), b],
        lambda a, b: [g.op("TRANSPOSE", [b], [1, 0]), g.constant("fp32", ramp(5, 5) * 3)],
        [outer],
    )
    return [g.op("SUB", [first, second]), second]


def fibonacci(turns, g):
    """The body hands each carried value to another's place."""
    limit, a, b = g.input("int32", turns), g.input("int32", ramp(67)), g.input("int32", ramp(67) + 1)
    start = [g.constant("int32", 0), a, b]
    return g.loop(
        start, lambda i, *_: below(g, i, limit), lambda i, a, b: [step(g, i), b, g.op("ADD", [a, b])], [limit]
    )


def rotation(g):
    """The body only permutes and views what it carries."""
    limit = g.input("int32", 4)
    start = [g.constant("int32", 0), *(g.input("int8", ramp(9, 9) + k) for k in range(3))]

    def body(i, a, b, c):
        return [step(g, i), b, c, g.op("TRANSPOSE", [g.op("REVERSE", [a], 0)], [1, 0])]

    return g.loop(start, lambda i, *_: below(g, i, limit), body, [limit])


def nested_loops(g):
    """The inner loop turns as often as the outer one has, and branches on its own parity."""
    limit, x = g.input("int32", 5), g.input("int32", ramp(3, 7))

    def inner(j, total):
        odd = g.op("BITWISE_AND", [j, g.constant("int32", 1)])
        flag = g.op("EQUAL", [odd, g.constant("int32", 1)], type="bool")
        (total,) = g.branch(
            flag, [total], lambda t: [g.op("ADD", [t, t])], lambda t: [g.op("SUB", [t, x])], [x]
        )
        return [step(g, j), total]

    def outer(i, total):
        _, total = g.loop([g.constant("int32", 0), total], lambda j, _: below(g, j, i), inner, [i, x])
        return [step(g, i), total]

    return g.loop([g.constant("int32", 0), x], lambda i, _: below(g, i, limit), outer, [limit, x])


def countdown(g):
    """Turns until its input is zero, which with a stride of zero is never."""
    start, stride = g.input("int32", 6), g.input("int32", 2)
    zero = g.constant("int32", 0)
    return g.loop(
        [start, zero],
        lambda n, _: below(g, zero, n),
        lambda n, i: [g.op("SUB", [n, stride]), step(g, i)],
        [zero, stride],
    )


def boundary(g):
    """Outputs that no kernel computes, and an input that nothing uses."""
    x, _ = g.input("int8", ramp(7)), g.input("fp32", ramp(2))
    copy = g.op("IDENTITY", [x])
    return [copy, g.op("IDENTITY", [copy]), g.constant("int16", ramp(3)), g.reshape(x, [1, 7])]


def indexed(type, g):
    """GATHER and SCATTER with the same indices, between outputs that a stray write would reach."""
    values, indices = g.input(type, ramp(2, 9, 5)), g.input("int32", [[0, 8, 3, 4], [7, 1, 2, 5]])
    gathered = g.op("GATHER", [values, indices], shape=(2, 4, 5))
    scattered = g.op("SCATTER", [values, indices, g.input(type, ramp(2, 4, 5) + 20)], shape=values.shape)
    return [g.op("REVERSE", [values], 1), gathered, scattered, g.op("REVERSE", [values], 2)]


def tables(g):
    """The least and greatest index of each kind of TABLE, which is an input."""
    small = [g.input("int8", [-128, -1, 0, 127]), g.input("int8", np.arange(127, -129, -1))]
    large = [g.input("int16", [-32768, -1, 0, 32767]), g.input("int16", np.arange(513) * 100 - 25000)]
    return [g.op("TABLE", small, shape=[4]), g.op("TABLE", large, type="int32", shape=[4])]


def computed_parameters(g):
    """Under EXT-DYNAMIC, parameters that other operators compute."""
    x, pair = g.input("int8", ramp(1, 6, 6, 4) * 30), g.input("int8", [-7, 11])
    zp0, zp1 = (g.op("SLICE", [pair, g.sizes([i]), g.sizes([1])], shape=[1]) for i in range(2))
    padded = g.op("PAD", [x, g.sizes([0, 0, 1, 1, 1, 1, 0, 0]), zp1], shape=(1, 8, 8, 4))
    operands = [padded, g.constant("int8", ramp(8, 3, 3, 4) * 20), g.constant("int32", ramp(8)), zp0, zp1]
    sums = g.op(
        "CONV2D", operands, [1] * 4, [1, 1], [1, 1], False, ts.DType.INT32, type="int32", shape=(1, 8, 8, 8)
    )
    multiplier = g.op("ABS", [g.input("int32", -(2**30) - np.arange(8) * 2**26)])
    shift = g.op("REVERSE", [g.input("int8", 38 + np.arange(8) % 3)], 0)
    modes = True, ts.RoundingMode.DOUBLE_ROUND, True, False, False
    y = g.op(
        "RESCALE", [sums, multiplier, shift, g.zero("int32"), zp0], *modes, type="int8", shape=sums.shape
    )
    y = g.op("NEGATE", [y, zp0, zp1], shape=y.shape)
    return [g.op("MAX_POOL2D", [y], [2, 2], [2, 2], [0] * 4, PROPAGATE, shape=(1, 4, 4, 8))]


# The reference model crashes on a variable in a subgraph, so only test_state.py runs these.
UNJUDGED = {"counter_in_loop": counter_in_loop}

SCENARIOS = {
    **{f"variable_{type}": partial(variable, type) for type in ("int8", "fp16", "fp32")},
    **{f"branch_{flag}".lower(): partial(branch, flag) for flag in (False, True)},
    **{f"fibonacci_{turns}": partial(fibonacci, turns) for turns in (0, 1, 9)},
    **{f"indexed_{type}": partial(indexed, type) for type in ("int8", "fp32")},
    **{
        build.__name__: build
        for build in (accumulator, swap, rotation, nested_loops, countdown, boundary, tables)
        + (computed_parameters,)
    },
}
