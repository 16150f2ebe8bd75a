"""What one run of the reference model cannot judge: later runs, endless loops and broken REQUIREs."""

import numpy as np
import pytest
import tosavk


@pytest.fixture
def load(sample, device):
    return lambda name: tosavk.load(sample / "scenarios" / name / "test.tosa", device)


def ramp(info):
    return (np.arange(np.prod(info.shape)).reshape(info.shape) % 7 - 3).astype(info.dtype)


@pytest.mark.parametrize("type", ["int8", "fp16", "fp32"])
def test_a_variable_lasts_until_it_is_reset(load, type):
    model, other = load(f"variable_{type}"), load(f"variable_{type}")
    initial = ramp(model.inputs[0])
    for given, held in [(initial + 1, initial), (initial + 2, initial + 1), (initial + 3, initial + 2)]:
        np.testing.assert_array_equal(model.run(given)[0], held[:, ::-1])
    np.testing.assert_array_equal(other.run(initial)[0], initial[:, ::-1])
    model.reset()
    np.testing.assert_array_equal(model.run(initial)[0], initial[:, ::-1])


def test_runs_in_flight_update_a_variable_in_order(load):
    model = load("accumulator")
    x = ramp(model.inputs[0])
    for count, run in enumerate([model.submit(x) for _ in range(4)], 1):
        np.testing.assert_array_equal(run.wait()[0].numpy(), 1 + count * x)


def test_variables_can_trade_values(load):
    model = load("swap")
    a = ramp(model.inputs[0])
    b = a + 10
    for _ in range(3):
        np.testing.assert_array_equal(model.run(np.zeros_like(a))[0], a.T - b)
        a, b = b, a.T


def test_a_loop_updates_a_variable(load):
    model = load("counter_in_loop")
    for turns, before, after in [(3, 0, 3), (0, 3, 3), (70, 3, 73)]:
        np.testing.assert_array_equal(model.run(np.int32(turns)), [[before] * 5, [after] * 5])


def test_each_run_takes_its_own_branch(load):
    model = load("branch_true_captures")
    x = ramp(model.inputs[0])
    for flag in (1, -1, -1, 1):
        expected = [x + abs(x) - 2 * x, 2 * x] if flag > 0 else [2 * x.T - 3 * x, 3 * x]
        np.testing.assert_array_equal(model.run(x, 2 * x, np.float32([flag])), expected)


def test_an_endless_loop_fails_at_its_deadline_and_leaves_the_model_usable(load):
    model = load("countdown_captures")
    with pytest.raises(tosavk.DeadlineError):
        model.submit(np.int32(1), np.int32(0), timeout=0.2).wait()
    assert model.run(np.int32(600), np.int32(2)) == [0, 300]


@pytest.mark.parametrize("type", ["int8", "fp32"])
@pytest.mark.parametrize("wild", [-1, 9, 18, 2**30, 2**31 - 1, -(2**31)])
def test_wild_indices_fail_the_run_and_touch_nothing_else(load, type, wild):
    model = load(f"indexed_{type}")
    values, updates = ramp(model.inputs[0]), ramp(model.inputs[2]) + 20
    indices = np.int32([[0, wild, 3, wild], [7, 1, 2, 5]])
    # A damaged guard band would be reported in place of this.
    with pytest.raises(tosavk.Error, match="GATHER .*: an index is out of range"):
        model.run(values, indices, updates)
    indices[0] = 0, 1, 2, 3
    np.testing.assert_array_equal(model.run(values, indices, updates)[1], values[[[0], [1]], indices])
