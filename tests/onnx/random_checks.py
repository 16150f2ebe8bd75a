"""Single operators with seeded shapes and attributes, against ONNX Runtime."""

import numpy as np
import pytest

from tests.onnx.graphs import Constant, normal, single


def ints(rng, low, high, count):
    return rng.integers(low, high + 1, count).tolist()


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def window(rng, axes, dilates=True):
    kernel = ints(rng, 1, 3, axes)
    return {
        "kernel_shape": kernel,
        "strides": ints(rng, 1, 3, axes),
        "dilations": ints(rng, 1, 2 if dilates else 1, axes),
        "pads": [int(rng.integers(size)) for size in kernel * 2],
    }


def conv(rng):
    axes, (groups, inputs, outputs) = pick(rng, 1, 2, 2, 3), ints(rng, 1, 3, 3)
    attributes = window(rng, axes) | {"pads": ints(rng, 0, 4, 2 * axes)}
    if rng.random() < 0.3:
        del attributes["pads"]
        attributes |= {"auto_pad": pick(rng, "SAME_UPPER", "SAME_LOWER", "VALID"), "dilations": [1] * axes}
    weights = normal(rng, groups * outputs, inputs, *attributes["kernel_shape"])
    x, bias = normal(rng, 2, groups * inputs, *ints(rng, 5, 8, axes)), Constant(normal(rng, groups * outputs))
    return single("Conv", x, pick(rng, weights, Constant(weights)), bias, group=groups, **attributes)


def conv_transpose(rng):
    axes, groups, (inputs, outputs) = pick(rng, 1, 2, 2, 3), pick(rng, 1, 1, 2), ints(rng, 1, 3, 2)
    attributes = window(rng, axes, dilates=rng.random() < 0.4)
    attributes["output_padding"] = [int(rng.integers(stride)) for stride in attributes["strides"]]
    weights = Constant(normal(rng, groups * inputs, outputs, *attributes["kernel_shape"]))
    x, bias = normal(rng, 2, groups * inputs, *ints(rng, 4, 6, axes)), Constant(normal(rng, groups * outputs))
    return single("ConvTranspose", x, weights, bias, group=groups, **attributes)


def integer_conv(rng):
    groups, inputs, outputs = ints(rng, 1, 3, 3)
    attributes = window(rng, 2)
    x = rng.integers(0, 256, (1, groups * inputs, 6, 7), "u1")
    weights = rng.integers(0, 256, (groups * outputs, inputs, *attributes["kernel_shape"]), "u1")
    zeros = [pick(rng, zero, Constant(zero)) for zero in map(np.asarray, rng.integers(0, 256, 2, "u1"))]
    return single("ConvInteger", x, Constant(weights), *zeros, group=groups, **attributes)


def max_pool(rng):
    axes = pick(rng, 1, 2, 2, 3)
    # Few distinct values, so that there are ties.
    x = rng.integers(-3, 3, (2, 2, *ints(rng, 5, 8, axes))).astype("f4")
    return single("MaxPool", x, outputs=2, ceil_mode=pick(rng, 0, 1), **window(rng, axes, rng.random() < 0.4))


def average_pool(rng):
    axes = pick(rng, 1, 2, 2, 3)
    flags = {"ceil_mode": pick(rng, 0, 1), "count_include_pad": pick(rng, 0, 1)}
    attributes = window(rng, axes, not all(flags.values()) and rng.random() < 0.4)
    return single("AveragePool", normal(rng, 2, 2, *ints(rng, 5, 8, axes)), **flags, **attributes)


def resize(rng):
    x = normal(rng, 1, 2, *ints(rng, 2, 9, 2))
    attributes = {
        "mode": pick(rng, "nearest", "linear", "cubic"),
        "coordinate_transformation_mode": pick(
            rng, "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"
        ),
        "nearest_mode": pick(rng, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    }
    scales = Constant(np.array([1, 1, pick(rng, 0.5, 2, 3, 4), pick(rng, 0.75, 1.5, 2, 2.5)], "f4"))
    # Powers of two, since ONNX Runtime's own rounding decides ties between other sizes.
    sizes = Constant([1, 2, *(pick(rng, 4, 8, 16) for _ in range(2))])
    if attributes["mode"] == "nearest":
        x = normal(rng, 1, 2, pick(rng, 2, 4, 8), 8)
    return single("Resize", x, None, *pick(rng, [scales], [None, sizes]), **attributes)


def strided_slice(rng):
    bounds = [[pick(rng, *range(-8, 9), 2**62, -(2**62)) for _ in range(2)] for _ in range(2)]
    steps = [pick(rng, 1, 2, 3, -1, -2, -3) for _ in range(2)]
    return single("Slice", normal(rng, 7, 3, 6), *map(Constant, [*bounds, [0, -1], steps]))


def pad(rng):
    mode = pick(rng, "constant", "reflect", "edge", "wrap")
    pads = ints(rng, -1 if mode == "constant" else 0, 3, 6)
    return single("Pad", normal(rng, 4, 5, 4), Constant(pads), normal(rng, 1).reshape(()), mode=mode)


def matmul(rng):
    m, k, n = ints(rng, 1, 5, 3)
    shapes = [[pick(rng, 1, size) for size in (2, 3)][rng.integers(3) :] for _ in range(2)]
    return single(
        "MatMul",
        normal(rng, *pick(rng, [*shapes[0], m, k], [k])),
        normal(rng, *pick(rng, [*shapes[1], k, n], [k, n])),
    )


def einsum(rng):
    sizes = dict(zip("abcde", ints(rng, 1, 4, 5), strict=True))
    terms = ["".join(rng.choice(list(sizes), rng.integers(1, 4))) for _ in range(rng.integers(1, 4))]
    result = "".join(label for label in rng.permutation(sorted(set("".join(terms)))) if rng.random() < 0.5)
    operands = [normal(rng, *(sizes[label] for label in term)) for term in terms]
    return single("Einsum", *operands, equation=f"{','.join(terms)}->{result}")


def scatter_elements(rng):
    axis, shape = pick(rng, 0, 1, -1), [pick(rng, 2, 3), pick(rng, 3, 4), 5]
    size = (3, 4, 5)[axis]
    shape[axis] = int(rng.integers(1, 12))
    indices = rng.integers(-size, size, shape)
    reduction = pick(rng, "none", "add", "mul", "max", "min")
    operands = normal(rng, 3, 4, 5), pick(rng, indices, Constant(indices)), normal(rng, *shape)
    return single("ScatterElements", *operands, axis=axis, reduction=reduction)


def scatter_nd(rng):
    depth = pick(rng, 1, 2)
    indices = rng.integers(-3, 3, (2, 5, depth))
    updates = rng.integers(-9, 9, (2, 5, *(3, 3, 2)[depth:]), "i4")
    operands = rng.integers(-9, 9, (3, 3, 2), "i4"), pick(rng, indices, Constant(indices)), updates
    return single("ScatterND", *operands, reduction=pick(rng, "add", "max", "min"))


def top_k(rng):
    x = rng.integers(-4, 4, (3, 9, 7)).astype(pick(rng, "f4", "i4", "i8"))
    return single(
        "TopK", x, Constant(ints(rng, 1, 3, 1)), outputs=2, axis=pick(rng, 0, 1, -1), largest=pick(rng, 0, 1)
    )


def recurrent(rng):
    op, gates, states = pick(rng, ("LSTM", 4, 2), ("GRU", 3, 1), ("RNN", 1, 1))
    direction = pick(rng, "forward", "reverse", "bidirectional")
    ways, steps, batch, hidden = 1 + (direction == "bidirectional"), pick(rng, 3, 70), 2, 3
    weights = [
        Constant(normal(rng, ways, *shape) / 3)
        for shape in [(gates * hidden, 4), (gates * hidden, hidden), (2 * gates * hidden,)]
    ]
    lengths = pick(rng, None, rng.integers(1, steps + 1, batch, "i4"))
    initial = [normal(rng, ways, batch, hidden) for _ in range(states)]
    extra = {"linear_before_reset": pick(rng, 0, 1)} if op == "GRU" else {}
    operands = normal(rng, steps, batch, 4), *weights, lengths, *initial
    return single(op, *operands, outputs=1 + states, hidden_size=hidden, direction=direction, **extra)


def grid_sample(rng):
    attributes = {
        "mode": pick(rng, "linear", "nearest"),
        "padding_mode": pick(rng, "zeros", "border", "reflection"),
    }
    return single(
        "GridSample",
        normal(rng, 2, 3, 4, 5),
        normal(rng, 2, 3, 6, 2),
        align_corners=pick(rng, 0, 1),
        **attributes,
    )


KINDS = [
    conv,
    conv_transpose,
    integer_conv,
    max_pool,
    average_pool,
    resize,
    strided_slice,
    pad,
    matmul,
    einsum,
    scatter_elements,
    scatter_nd,
    top_k,
    recurrent,
    grid_sample,
]


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(4, 44))]
)
@pytest.mark.parametrize("kind", KINDS)
def test_agrees(kind, seed, agrees):
    agrees(*kind(np.random.default_rng([seed, *kind.__name__.encode()])), tolerance=1e-4)
