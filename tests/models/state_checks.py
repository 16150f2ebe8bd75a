"""Buffers that a module updates, and weights that are quantized in blocks."""

import copy

import numpy as np
import pytest
import torch
import tosavk
from torch import nn

from tests.models.judging import assert_close, expected_arrays, relative_error, run

torch.manual_seed(0)


class Running(nn.Module):
    """Updates a buffer of each kind, in place and by assignment."""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.randn(2, 3))
        self.register_buffer("count", torch.tensor(-300))
        self.register_buffer("seen", torch.tensor([True, False, False]))
        self.register_buffer("fixed", torch.randn(3))

    def forward(self, x):
        before = self.total * self.fixed
        self.total += x
        self.count = self.count + 70_000
        self.seen |= x[0] > 1
        return before, self.count, self.seen


class Rows(nn.Module):
    def __init__(self, write):
        super().__init__()
        self.write = write
        self.register_buffer("rows", torch.zeros(2, 4096, 8))

    def forward(self, positions, x):
        self.write(self.rows, positions, x)
        return self.rows[:, :6].sum(2)


def assign(rows, positions, x):
    rows[:, positions] = x


def copy_rows(rows, positions, x):
    rows.index_copy_(1, positions, x)


def test_buffers_last_from_run_to_run_until_a_reset():
    module, inputs = Running(), [(torch.randn(2, 3) * 2,) for _ in range(3)]
    model = tosavk.compile(module, inputs[0])
    assert module.count == -300
    assert [variable.name for variable in model.info.variables] == ["total", "count", "seen"]
    for _ in range(2):
        twin = copy.deepcopy(module)
        for x in inputs:
            assert_close(run(model, x), expected_arrays(twin, x), 1e-6)
        model.reset()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("write", [assign, copy_rows])
def test_indexed_writes_are_in_place_and_shared_between_shapes(write, dtype, tmp_path):
    module, models = Rows(write), []
    calls = [(torch.tensor(at), torch.randint(9, (2, len(at), 8)).float()) for at in ([4, 0, 2], [2])]
    for inputs in calls:
        tosavk.export(module, inputs, tmp_path / "model.tosa", dtype=dtype)
        models.append(tosavk.load(tmp_path / "model.tosa", share=models[0] if models else None))
        assert models[-1].plan.arena_bytes < 4096
    for model, inputs in zip(models, calls, strict=True):
        np.testing.assert_array_equal(
            run(model, inputs, dtype)[0].astype("f4"), *expected_arrays(module, inputs)
        )


def test_a_table_that_the_first_call_makes_is_no_state():
    class Late(nn.Module):
        def forward(self, x):
            if not hasattr(self, "table"):
                self.register_buffer("table", torch.arange(3.0))
            return x + self.table

    assert tosavk.compile(Late(), torch.randn(3)).info.variables == []


def test_state_that_no_variable_can_hold_is_refused():
    class Growing(Running):
        def forward(self, x):
            self.total = torch.cat([self.total, x])
            return self.total.sum(0)

    x = torch.randn(2, 3)
    with pytest.raises(tosavk.ExportError, match="changes the shape of total"):
        tosavk.compile(Growing(), x)
    with pytest.raises(
        tosavk.ExportError, match='updates total, count, seen, and dtype "int8" keeps no state'
    ):
        tosavk.compile(Running(), x, dtype="int8", calibration=[x])


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.mix = nn.Embedding(8192, 128), nn.Linear(128, 128)

    def forward(self, ids):
        return nn.functional.linear(self.mix(self.table(ids)), self.table.weight)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(("weights", "bits", "bound"), [("int8", 8.5, 0.012), ("int4", 4.5, 0.18)])
@pytest.mark.parametrize("tokens", [1, 40])
def test_quantized_weights_stay_small_in_products_and_look_ups(tokens, weights, bits, bound, dtype):
    """Rounding a normal weight is off by 0.55% or 8.5% of it, and three such errors add in squares."""
    module, ids = Tied(), torch.randint(8192, (1, tokens))
    model = tosavk.compile(module, ids, weights=weights, dtype=dtype)
    assert model.plan.constant_bytes < 1.02 * (8192 + 128) * 128 * bits / 8
    assert relative_error(*model.run(ids), *expected_arrays(module, (ids,))) < bound
