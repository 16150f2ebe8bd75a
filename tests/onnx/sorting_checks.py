"""Top-k, sorts, scans and scatters: their results on long rows, and how few dispatches they take."""

import numpy as np
import pytest
import tosavk

from tests.onnx.graphs import Constant, assert_close, normal, oracle, parse, single

SPECIAL = np.float32([np.nan, np.inf, -np.inf, 0.0, -0.0])


def tied(rng, dtype, *shape):
    """Keys with many ties, some of them at the ends of their type."""
    x = rng.integers(-40, 40, shape).astype(dtype)
    if x.dtype.kind == "f":
        ends = SPECIAL.astype(dtype)
    else:
        limits = np.iinfo(dtype)
        ends = np.array([limits.min, limits.max, limits.max - 1, limits.max // 2], dtype)
    return np.where(rng.random(shape) < 0.003, rng.choice(ends, shape), x)


def first_positions(x, k, largest):
    """By NumPy, for which a NaN is the greatest too."""
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if largest else ranks, kind="stable")[..., :k]


def check_top(results, x, k, largest):
    values, positions = results
    np.testing.assert_array_equal(positions, first_positions(x, k, largest))
    assert values.tobytes() == np.take_along_axis(x, positions, -1).tobytes()


def top(x, k, largest=1):
    return single("TopK", x, Constant([k]), outputs=2, largest=largest)


def dispatches(device, file):
    return len(tosavk.load(file, device).plan.dispatches)


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.mark.parametrize(
    ("dtype", "shape", "k", "largest"),
    [
        ("f4", (3, 128), 8, 1),
        ("f2", (2, 61), 61, 0),
        ("f4", (2, 9001), 70, 1),
        ("f4", (2, 9001), 70, 0),
        ("f4", (1, 4500), 4000, 1),
        ("i8", (1, 5000), 9, 0),
        full("f4", (3, 70001), 70001, 0),
        full("f2", (40, 1000), 1000, 1),
        full("f4", (1, 300000), 5000, 1),
        full("f4", (300, 1000), 1, 0),
        full("i8", (2, 5000), 5000, 1),
        full("u8", (2, 5000), 40, 1),
        full("u1", (2, 5000), 5000, 0),
        full("i4", (2, 5000), 5000, 0),
        full("f8", (1, 4200), 30, 0),
        full("f8", (1, 4200), 4200, 1),
    ],
)
def test_top_k_keeps_ties_nans_and_signed_zeros_in_order(dtype, shape, k, largest, device):
    x = tied(np.random.default_rng(0), dtype, *shape)
    file, inputs = top(x, k, largest)
    check_top(tosavk.load(file, device).run(**inputs), x, k, largest)


@pytest.mark.full
@pytest.mark.parametrize("k", [50, 9001])
def test_on_the_least_device(k):
    x = tied(np.random.default_rng(0), "f4", 1, 9001)
    file, inputs = top(x, k)
    check_top(tosavk.load(file, without=["all"], cache=False).run(**inputs), x, k, largest=1)


@pytest.mark.parametrize("largest", [0, 1])
def test_padding_never_wins_in_a_row_of_the_last_key(largest, device):
    x = np.full((1, 4999), -np.inf if largest else np.nan, "f4")
    x[0, -2] = np.inf
    file, inputs = top(x, 20, largest)
    check_top(tosavk.load(file, device).run(**inputs), x, 20, largest)


@pytest.mark.parametrize("k", ["Constant<value_ints = [20]>()", "Shape<start = 1>(x)"], ids=["top", "sort"])
def test_one_class_serves_long_rows_of_many_lengths(k, device):
    model = tosavk.load(parse(f"(float[1, N] x) => (y, i) {{ k = {k}  y, i = TopK(x, k) }}"), device)
    rng = np.random.default_rng(1)
    for length in (4100, 2049, 5003, 6144):
        x = tied(rng, "f4", 1, length)
        check_top(model.run(x), x, length if "Shape" in k else 20, largest=1)
    assert model.compile_counts.classes == 1


def crowded(rng, rows, count):
    """Indices of which half name one row, and which leave some rows out."""
    return np.where(rng.random(count) < 0.5, 7, rng.integers(-rows // 2, rows // 3, count))


@pytest.mark.parametrize(
    ("reduction", "dtype"),
    [
        ("none", "f4"),
        ("add", "f4"),
        full("max", "f4"),
        full("min", "i8"),
        full("mul", "i4"),
        full("add", "i8"),
    ],
)
def test_scatter_of_many_repeated_rows(reduction, dtype, device):
    rng = np.random.default_rng(2)
    # Odd whole numbers, so that sums are exact in any order, and products do not vanish.
    x, updates = ((rng.integers(-9, 9, (rows, 3)) | 1).astype(dtype) for rows in (900, 5001))
    indices, expected = crowded(rng, 900, 5001), x.copy()
    combine = {"add": np.add, "max": np.maximum, "min": np.minimum, "mul": np.multiply}.get(reduction)
    for index, update in zip(indices, updates, strict=True):
        expected[index] = combine(expected[index], update) if combine else update
    file, inputs = single("ScatterND", x, indices[:, None], updates, reduction=reduction)
    assert_close(tosavk.load(file, device).run(**inputs), [expected], 0)


def test_scatter_of_fewer_updates_than_rows(agrees):
    rng = np.random.default_rng(7)
    x, updates = (rng.integers(-9, 9, (2, count)).astype("f4") for count in (4000, 2000))
    agrees(*single("ScatterElements", x, crowded(rng, 4000, (2, 2000)), updates, axis=1, reduction="add"))


def test_scatter_of_positions_that_do_not_fit_beside_their_keys(agrees):
    rng = np.random.default_rng(9)
    x, updates = (rng.integers(-9, 9, count).astype("f4") for count in (300000, 5000))
    agrees(*single("ScatterElements", x, crowded(rng, 300000, 5000), updates))


@pytest.mark.parametrize("padding", [0, 1])
def test_unpooling_takes_indices_in_their_windows_or_anywhere(padding, device):
    rng = np.random.default_rng(10)
    image, window = (
        normal(rng, 2, 3, 8, 10),
        {"kernel_shape": [2, 3], "strides": [2, 3], "pads": [padding] * 4},
    )
    x, own = oracle(*single("MaxPool", image, outputs=2, **window))
    model = tosavk.load(single("MaxUnpool", x, own, Constant(image.shape), **window)[0], device)
    swapped, repeated = own.copy(), own.copy()
    swapped[0, :2], repeated[1, 2, 3, 2] = own[0, 1::-1], own[1, 2, 3, 1]
    for indices in own, swapped, repeated:
        expected = np.zeros_like(image)
        for index, value in zip(indices.flat, x.flat, strict=True):
            expected.flat[index] = value
        assert_close(model.run(x, indices), [expected], 0)
    with pytest.raises(tosavk.InputError, match="an index is out of range"):
        model.run(x, own + image.size // 2)


def test_a_nan_in_a_scatter_reaches_only_its_own_row(agrees):
    rng = np.random.default_rng(3)
    updates = np.where(rng.random((3000, 2)) < 0.01, np.nan, normal(rng, 3000, 2))
    agrees(
        *single("ScatterND", normal(rng, 500, 2), rng.integers(0, 500, (3000, 1)), updates, reduction="add")
    )


def expanded_scatter(rows, count, width):
    return parse(
        f"""(float[{rows}, {width}] x, int64[{count}, 1] i, float[{count}, {width}] u) => (y) {{
        s = Shape(u)  e = Expand(i, s)  y = ScatterElements<reduction = "add">(x, e, u) }}"""
    )


def test_scatter_of_expanded_indices(agrees):
    rng = np.random.default_rng(4)
    inputs = {"x": normal(rng, 30, 5), "i": crowded(rng, 30, 100)[:, None], "u": normal(rng, 100, 5)}
    agrees(expanded_scatter(30, 100, 5), inputs)


@pytest.mark.parametrize(
    ("dtype", "shape", "axis"), [("f4", (2, 70001), 1), ("i8", (3001, 3), 0), full("i4", (40, 999, 30), 1)]
)
def test_long_cumulative_sums(dtype, shape, axis, device):
    x = np.random.default_rng(5).integers(-99, 99, shape).astype(dtype)
    file, inputs = single("CumSum", x, Constant(axis))
    assert_close(tosavk.load(file, device).run(**inputs), oracle(file, inputs), 0)


@pytest.mark.parametrize(
    ("classes", "count", "most"), [(2, 700, 150), full(1, 3000, 3000), full(40, 2000, 9)]
)
def test_suppression_of_many_boxes(classes, count, most, agrees):
    rng = np.random.default_rng(6)
    boxes = rng.uniform(1, [40, 40, 9, 9], (2, count, 4)).astype("f4")
    scores = rng.permutation(2 * classes * count).reshape(2, classes, count).astype("f4")
    # A chain, in which each box overlaps the next, takes the most passes to settle.
    boxes[0, :50] = [(100 + i, 0, 4, 4) for i in range(50)]
    scores[0, 0, :50] = 1e6 - np.arange(50)
    limits = Constant([most]), Constant(np.float32([0.5])), Constant(np.float32([20]))
    agrees(*single("NonMaxSuppression", boxes, scores, *limits, center_point_box=1))


def test_boxes_are_pooled_from_a_copy_with_channels_last(agrees):
    rng = np.random.default_rng(8)
    boxes = np.sort(rng.uniform(0, 9, (6, 2, 2)), 1).reshape(6, 4).astype("f4")
    operands = normal(rng, 2, 8, 10, 10), boxes, rng.integers(0, 2, 6)
    model = agrees(*single("RoiAlign", *operands, output_height=7, output_width=7, sampling_ratio=2), 1e-4)
    assert len(model.plan.dispatches) <= 14
    assert any(" 1600 " in dispatch.label for dispatch in model.plan.dispatches)


def floats(*shape):
    return np.empty(shape, "f4")


def indices(*shape):
    return np.empty(shape, "i8")


FEW_DISPATCHES = {
    "router": (top(floats(1, 256), 8)[0], 2),
    "router of a prompt": (top(floats(512, 128), 8)[0], 2),
    "top 50": (top(floats(1, 151936), 50)[0], 9),
    "top 300": (top(floats(1, 672000), 300)[0], 20),
    "sort": (top(floats(50000), 50000)[0], 12),
    "scatter": (single("ScatterElements", floats(100000), indices(30000), floats(30000))[0], 17),
    "index_add": (
        single("ScatterND", floats(10000, 64), indices(100000, 1), floats(100000, 64), reduction="add")[0],
        32,
    ),
    "scatter_add": (expanded_scatter(10000, 100000, 64), 32),
    "cumsum": (single("CumSum", floats(151936), Constant(0))[0], 5),
}


@pytest.mark.parametrize("name", FEW_DISPATCHES)
def test_few_dispatches(name, device):
    file, most = FEW_DISPATCHES[name]
    assert dispatches(device, file) <= most
