"""`compile` with `dynamic_shapes`: every call gives PyTorch's result or a clear error."""

import pytest
import torch
import tosavk
from torch import nn, randn
from torch.export import Dim
from torch.nn.functional import scaled_dot_product_attention
from tosavk import ExportError, InputError

from tests.models.judging import assert_close, expected_arrays, run, worst_error
from tests.models.modules import Function

N, OPEN = Dim("n"), Dim.DYNAMIC


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def compiled(function, example, *dims, **options):
    """With a function that holds the model to PyTorch on inputs of other shapes."""
    module = Function(function)
    model = tosavk.compile(module, [randn(shape) for shape in example], dynamic_shapes=(dims,), **options)

    def agrees(*shapes):
        inputs = [randn(shape) for shape in shapes]
        assert_close(run(model, inputs), expected_arrays(module, inputs), 1e-3)

    return model, agrees


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 3)

    def forward(self, x, pair, scale=1.0):
        return self.linear(x) * scale + pair["rows"] + pair["bias"]


@pytest.mark.parametrize(
    "dynamic_shapes",
    [
        {"x": {0: N}, "pair": {"rows": {0: N, 1: None}, "bias": None}, "scale": None},
        ((Dim.AUTO, Dim.AUTO), {"rows": [Dim.AUTO, Dim.STATIC], "bias": None}, None),
        {"pair": {"rows": {0: OPEN}}, "x": (OPEN, 4)},
    ],
    ids=["named", "in-order", "partial"],
)
def test_pytorchs_spellings(dynamic_shapes):
    def inputs(rows):
        return {"x": randn(rows, 4), "pair": {"rows": randn(rows, 3), "bias": randn(3)}, "scale": 2.0}

    module = Nested()
    model = tosavk.compile(module, inputs(3), dynamic_shapes=dynamic_shapes)
    for rows in 7, 0, 1, 40:
        x, pair, _ = (given := inputs(rows)).values()
        results = model.run(x, pair["bias"], **{"pair.rows": pair["rows"]})
        assert_close(results, [module(**given).numpy(force=True)], 1e-4)
    with pytest.raises(InputError, match=r"is [56], but the module was traced with it as .*shape\[0\]"):
        model.run(randn(5, 4), randn(6, 3), randn(3))


@pytest.mark.parametrize("wrong", [{"y": {0: N}}, ({0: N},), {"pair": {0: N}}, {0: N}])
def test_a_structure_that_is_not_that_of_the_inputs_is_refused(wrong):
    example = randn(3, 4), {"rows": randn(3, 3), "bias": randn(3)}
    with pytest.raises(InputError, match="dynamic_shapes"):
        tosavk.compile(Nested(), example, dynamic_shapes=wrong)


@pytest.mark.parametrize("check", [True, False])
def test_a_stated_range_holds_however_the_model_is_called(check):
    model, agrees = compiled(lambda x: x.softmax(0), [(4, 2)], {0: Dim("n", min=2, max=9)}, check=check)
    for size in 1, 10:
        for call in model.run, model.submit, model.profile, lambda x: model.run(model.device.tensor(x)):
            with pytest.raises(InputError, match=rf"inputs_0.shape\[0\] is {size}, outside .* 2 to 9"):
                call(randn(size, 2))
    agrees((2, 2))
    agrees((9, 2))


def test_derived_dimensions():
    model, agrees = compiled(lambda x, y: x.view(-1, 2).sum(1) + y[1:], [(8,), (5,)], {0: 2 * N}, {0: N + 1})
    agrees((14,), (8,))
    with pytest.raises(InputError, match="is 15, .* a multiple of 2"):
        model.run(randn(15), randn(8))


@pytest.mark.parametrize(
    ("condition", "right", "wrong"),
    [(lambda n: n < 10, 9, 10), (lambda n: n % 3 == 0, 21, 20), (lambda n: n != 12, 13, 12)],
    ids=["bound", "remainder", "inequality"],
)
def test_a_size_that_takes_another_branch_is_refused(condition, right, wrong):
    model, agrees = compiled(lambda x: x + 1 if condition(x.shape[0]) else -x, [(6,)], {0: Dim.AUTO})
    with pytest.raises(InputError, match=r"inputs_0.shape\[0\]"):
        model.run(randn(wrong))
    agrees((right,))


def test_a_dimension_that_tracing_specialised_is_refused():
    model, agrees = compiled(lambda x: sum(x.unbind(0)), [(3, 4)], (Dim.AUTO, Dim.AUTO))
    with pytest.raises(InputError, match=r"inputs_0.shape\[0\] is 4, but .* as 3"):
        model.run(randn(4, 4))
    agrees((3, 9))


@pytest.mark.parametrize("function", [lambda x: -x if x.shape[0] == 1 else x + 1, lambda x: x.squeeze(0) + 1])
def test_a_size_of_one_is_refused_only_where_the_trace_is_wrong_for_it(function):
    model, agrees = compiled(function, [(3, 4)], (OPEN, OPEN))
    with pytest.raises(InputError, match=r"inputs_0.shape\[0\] is 1"):
        model.run(randn(1, 6))
    agrees((5, 1))


def test_the_check_tries_a_second_shape():
    def unlike_its_trace(x):
        return x * (4 if torch.compiler.is_exporting() else x.shape[0])

    with pytest.raises(ExportError, match=r"does not match PyTorch.* at the shapes \[\[5\]\]"):
        compiled(unlike_its_trace, [(4,)], {0: N})


def test_the_second_shape_is_one_that_the_module_takes():
    table = nn.Embedding(6, 2)
    module = Function(lambda x, table: x + table(torch.arange(x.shape[0])), table=table)
    model = tosavk.compile(module, randn(6, 2), dynamic_shapes=(({0: OPEN},),))
    assert worst_error(model, module, [randn(3, 2)]) < 1e-6


def test_attention_with_a_cache_that_starts_empty():
    def step(x, past, mask):
        keys = torch.cat([past, x], 2)
        return scaled_dot_product_attention(x, keys, keys, mask)

    example = (2, 2, 3, 8), (2, 2, 5, 8), (2, 1, 1, 8)
    _, agrees = compiled(step, example, {0: OPEN, 2: OPEN}, {0: OPEN, 2: OPEN}, {0: OPEN, 3: OPEN})
    for batch, new, past in (1, 7, 0), (1, 1, 7), (3, 2, 40):
        agrees((batch, 2, new, 8), (batch, 2, past, 8), (batch, 1, 1, new + past))


@pytest.mark.parametrize(("options", "bound"), [({"dtype": "float16"}, 1e-2), ({"weights": "int8"}, 2e-2)])
def test_narrow_models_outlive_their_files(options, bound):
    module = nn.Sequential(nn.Linear(128, 128), nn.LayerNorm(128))
    model = tosavk.compile(module, randn(2, 128), dynamic_shapes=({0: N},), **options)
    floats = getattr(torch, options.get("dtype", "float32"))
    assert 1e-5 < worst_error(model, module, [randn(50, 128)], floats) < bound


def test_what_needs_fixed_shapes_says_so():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(()))

        def forward(self, x):
            return self.total.add_(x.sum()) + 0

    with pytest.raises(ExportError, match="updates total, and state needs fixed shapes"):
        tosavk.compile(Counter(), randn(3), dynamic_shapes=({0: N},))
    with pytest.raises(InputError, match="int8.* needs fixed shapes"):
        tosavk.compile(nn.ReLU(), randn(3), dtype="int8", calibration=[randn(3)], dynamic_shapes=({0: N},))
