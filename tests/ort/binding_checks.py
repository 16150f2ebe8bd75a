"""Tensors in the provider's memory."""

import ctypes

import numpy as np
import pytest
import tosavk.ort
from onnxruntime import OrtValue

from tests.onnx.graphs import parse

STEP = parse("(float[N,4] x) => (y, n) { y = Add(x, one)  n = ArgMax<axis=1>(x) }", one=np.float32(1))


def counting(rows):
    return np.arange(4 * rows, dtype="f4").reshape(rows, 4)


def on_device(array):
    return OrtValue.ortvalue_from_numpy(array, "gpu", 0, tosavk.ort.register().device.vendor_id)


def run(session, x):
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    for name in "y", "n":
        tosavk.ort.bind_output(binding, name)
    session.run_with_iobinding(binding)
    return binding.get_outputs()


@pytest.mark.parametrize("rows", [3, 20000])
def test_outputs_feed_later_runs_without_reaching_the_host(open_session, rows):
    session = open_session(STEP).session
    steps = [on_device(counting(rows))]
    for _ in range(4):
        y, n = run(session, steps[-1])
        steps.append(y)
    for count, value in enumerate(steps[1:], 1):
        assert ctypes.string_at(value.data_ptr(), 48) != (counting(3) + count).tobytes()
    for count, value in enumerate(steps):
        assert value.device_name() != "cpu"
        np.testing.assert_array_equal(value.numpy(), counting(rows) + count)
    np.testing.assert_array_equal(n.numpy(), np.full((rows, 1), 3))


@pytest.mark.parametrize("rows", [3, 20000])
def test_bound_tensors_are_updated_in_place(open_session, rows):
    session = open_session(STEP).session
    x, y = on_device(counting(rows)), on_device(np.zeros((rows, 4), "f4"))
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    for factor in 1, 2, 3:
        x.update_inplace(counting(rows) * factor)
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(y.numpy(), counting(rows) * factor + 1)


def test_host_arrays_can_be_bound(open_session):
    session = open_session(STEP).session
    binding = session.io_binding()
    binding.bind_cpu_input("x", counting(20000))
    binding.bind_output("y")
    for _ in range(2):
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(binding.copy_outputs_to_cpu()[0], counting(20000) + 1)


def test_a_tensor_passes_to_a_session_on_another_device_and_outlives_both(open_session):
    first, second = open_session(STEP).session, open_session(STEP, cache="off").session
    y, _ = run(second, run(first, on_device(counting(3)))[0])
    del first, second
    np.testing.assert_array_equal(y.numpy(), counting(3) + 2)
