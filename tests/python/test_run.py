import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tosavk
from numpy.testing import assert_array_equal

from tests.os.system import VALIDATE
from tests.samples.operands import (
    BAD_SCALES,
    FLOATS,
    SCALED_RESULT,
    TYPES,
    WIDENED_TYPES,
    A,
    B,
    X,
    scaled_model,
)


@pytest.fixture(scope="module")
def device():
    device = tosavk.Device(validate=VALIDATE)
    yield device
    assert device.validation_messages == []


@pytest.fixture
def load(device, samples):
    return lambda name: tosavk.load(samples / f"{name}.tosa", device)


def test_devices():
    assert tosavk.Device("software").info in tosavk.devices()
    assert "subgroups" not in tosavk.Device("software", without=["matrix", "subgroups"]).info.features


def test_a_path_and_its_bytes(samples):
    path = samples / "pair.tosa"
    models = [
        tosavk.load(source) for source in (path, str(path), path.read_bytes(), bytearray(path.read_bytes()))
    ]
    for model in models:
        assert model.device is models[0].device
        assert [(t.name, t.dtype, t.shape) for t in model.inputs] == [(n, np.float32, (2, 3)) for n in "ab"]
        assert model.info == tosavk.inspect(path)
        assert_array_equal(model.run(A, B), [A - B, A * B])


def test_inputs_by_name(load):
    model = load("pair")
    for difference, _ in [model.run(b=B, a=A), model.run(A, b=B), model.run(B, a=A)]:
        assert_array_equal(difference, A - B, strict=True)


def test_results_outlive_later_runs(load):
    model = load("pair")
    first, second = model.run(A, B)[0], model.run(B, A)[0]
    assert_array_equal(first, A - B)
    assert_array_equal(second, B - A)


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_any_layout(load):
    model, x = load("reverse_fp32"), X.astype("f4")
    strided = np.repeat(x, 2, axis=1)[:, ::2]
    for form in [
        x.astype(">f4"),
        x.astype(">f8"),
        np.asfortranarray(x),
        strided,
        x.tolist(),
        OnlyDlpack(strided),
    ]:
        assert_array_equal(model.run(form)[0], x[..., ::-1], strict=True)
    assert_array_equal(load("scalar").run(-2.5)[0], np.array(2.5, "f4"), strict=True)
    assert_array_equal(load("reverse_int32").run(OnlyDlpack(X))[0], X[..., ::-1].astype("i4"), strict=True)


@pytest.mark.parametrize(("name", "dtype"), TYPES)
def test_each_type(load, name, dtype):
    (result,) = load(f"reverse_{name}").run(X.astype(dtype))
    assert result.dtype == dtype
    assert result.tobytes() == X[..., ::-1].astype(dtype).tobytes()


@pytest.mark.parametrize(("name", "dtype", "most"), WIDENED_TYPES)
def test_types_that_numpy_lacks(load, name, dtype, most):
    model, x = load(f"identity_{name}"), (np.arange(-7, 8) * (most // 7)).astype(dtype).reshape(3, 5)
    assert_array_equal(model.run(x)[0], x, strict=True)
    with pytest.raises(tosavk.InputError, match="does not fit"):
        model.run(x + 7)


def test_tensors_chain_on_the_device(load, device):
    first, second = load("pair"), load("pair")
    b = device.tensor(B)
    difference, product = first.submit(A, b).wait()
    assert (difference.dtype, difference.shape) == (np.float32, (2, 3))
    assert_array_equal(second.run(product, difference)[0], A * B - (A - B))
    assert_array_equal(np.asarray(b), B, strict=True)
    with pytest.raises(tosavk.InputError, match="another device"):
        first.run(A, tosavk.Device().tensor(B))


def test_submissions_in_flight(load):
    model = load("pair")
    kept = []
    for _ in range(10):  # More in all than may be in flight, with half of them never waited for.
        submissions = [model.submit(A * i, B) for i in range(16)]
        for i in range(15, 7, -1):
            assert_array_equal(submissions[i].wait()[0].numpy(), A * i - B)
            assert submissions[i].done()
            kept.append(submissions[i])


def test_threads_share_a_model(load):
    model = load("pair")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: model.run(A * i, B)[0], range(100)))
    assert_array_equal(results, [A * i - B for i in range(100)])


def test_one_thread_submits_more_runs_than_may_be_in_flight(load):
    model = load("running_sum")
    submissions = [model.submit([1.0, 2.0]) for _ in range(150)]
    assert [each.wait()[0].numpy()[0] for each in reversed(submissions)] == list(range(160, 10, -1))


def test_a_hundred_threads_wait_their_turn_and_leave_little_behind(samples):
    device = tosavk.Device(limits={"max_loop_iterations": 2**40})
    model, ballast = tosavk.load(samples / "countdown.tosa", device), np.zeros((1, 64, 64), "f4")
    loaded = device.memory_bytes
    model.run(1, ballast)
    one_set = device.memory_bytes - loaded
    # Runs of one model take turns, so all stand behind this one.
    endless, started = model.submit(2**31 - 1, ballast), threading.Barrier(101)
    with ThreadPoolExecutor(100) as pool:
        runs = pool.map(lambda _: (started.wait(), model.run(2, ballast)[0]), range(100))
        try:
            started.wait()
            while device.memory_bytes < loaded + 64 * one_set:
                time.sleep(0.01)
            with pytest.raises(tosavk.DeadlineError):
                model.submit(2, ballast, timeout=0.05)
            assert device.memory_bytes == loaded + 64 * one_set
        finally:
            endless.stop()
        assert [result for _, result in runs] == [0] * 100
    del endless
    gc.collect()
    assert device.memory_bytes <= loaded + 2 * one_set


def test_tuning_keeps_the_variables_of_the_model_and_its_partner(samples, tmp_path):
    first = tosavk.load(samples / "running_sum.tosa", cache=tmp_path)
    second = tosavk.load(samples / "running_sum.tosa", share=first)
    first.run([1.0, 2.0])
    second.tune([5.0, 5.0], seconds=0)
    assert [model.run([1.0, 2.0])[0].tolist() for model in (first, second)] == [[12, 14], [13, 16]]


def test_a_tensor_is_converted_as_an_array_is(load, device, samples, tmp_path):
    assert_array_equal(load("identity_int4").run(device.tensor(np.ones((3, 5), "i1")))[0], 1)
    with pytest.raises(tosavk.InputError, match="does not fit"):
        load("identity_int4").run(device.tensor(np.full((3, 5), 8, "i1")))
    scaled = tosavk.load(scaled_model(samples, tmp_path), device)
    assert_array_equal(scaled.run(device.tensor(FLOATS))[0], SCALED_RESULT, strict=True)


def test_variables_last_until_reset(load):
    model = load("running_sum")
    assert [model.run([1.0, 2.0])[0].tolist() for _ in range(2)] == [[11, 12], [12, 14]]
    model.reset()
    assert model.run([1.0, 2.0])[0].tolist() == [11, 12]


def test_timeouts(load):
    model, ballast = load("countdown"), np.zeros((1, 64, 64), "f4")
    submission = model.submit(2**31 - 1, ballast, timeout=0.5)
    with pytest.raises(tosavk.DeadlineError, match="within 0 seconds"):
        submission.wait(0)
    with pytest.raises(TimeoutError):
        submission.wait()
    with pytest.raises(tosavk.DeadlineError):
        model.run(2**31 - 1, ballast, timeout=0.05)
    assert model.run(3, ballast)[0] == 0


def test_plan_and_profile(load):
    model, x = load("two_products"), np.ones((1, 32, 32), "f4")
    assert [dispatch.family for dispatch in model.plan.dispatches] == ["contraction"] * 2
    times = model.profile(x, x)
    assert [time.label for time in times] == [dispatch.label for dispatch in model.plan.dispatches]
    assert all(time.gpu_us > 0 for time in times)


def test_tuning_reloads_the_file_that_was_loaded(samples, tmp_path):
    path = tmp_path / "pair.tosa"
    path.write_bytes((samples / "pair.tosa").read_bytes())
    model = tosavk.load(path, cache=tmp_path / "kernels")
    report = model.tune(A, B, seconds=0)
    assert report.before_us == report.after_us > 0
    assert report.store.parent == tmp_path / "kernels"
    assert_array_equal(model.run(A, B)[0], A - B)
    path.write_bytes((samples / "dense.tosa").read_bytes())
    with pytest.raises(tosavk.InputError, match="has changed"):
        model.tune()
    with pytest.raises(tosavk.InputError, match="cache folder"):
        tosavk.load(path, cache=False).tune()


def test_int8_scales(samples, tmp_path, device):
    model = tosavk.load(scaled_model(samples, tmp_path), device)
    assert model.inputs[0].quantization == tosavk.Quantization(0.5, 100)
    assert_array_equal(model.run(FLOATS)[0], SCALED_RESULT, strict=True)
    assert_array_equal(model.run(X.astype("i1"))[0], X[..., ::-1].astype("i1"), strict=True)
    with pytest.raises(tosavk.InputError, match="NaN"):
        model.run(X * np.nan)


def test_a_zero_point_that_was_saved_as_a_float(samples, tmp_path):
    path = scaled_model(samples, tmp_path, inputs=[{"scale": 1, "zero_point": 100.0}])
    assert repr(tosavk.inspect(path).inputs[0].quantization) == "Quantization(scale=1.0, zero_point=100)"


@pytest.mark.parametrize(("changes", "cause"), BAD_SCALES)
def test_scales_that_do_not_fit(samples, tmp_path, changes, cause):
    with pytest.raises(tosavk.InvalidModelError, match=cause):
        tosavk.load(scaled_model(samples, tmp_path, **changes))


@pytest.mark.parametrize(
    ("arrays", "by_name", "cause"),
    [
        ([A], {}, 'input "b" is missing'),
        ([A, B], {"a": A}, "too many inputs"),
        ([A], {"c": B}, 'no input "c"'),
        ([A, B.T], {}, r'input "b" must be fp32\[2,3\], not fp32\[3,2\]'),
        ([A, B.astype("f2")], {}, r"not fp16\[2,3\]"),
        ([A, np.full((2, 3), 1e39)], {}, "does not fit"),
        ([A, None], {}, "argument 2 is object"),
        ([{"a": A, "b": B}], {}, r"not a dict.*run\(\*\*inputs\)"),
        ([None, {"a": A, "b": B}], {}, "not a dict"),
        ([A, [[1.0], [1.0, 2.0]]], {}, "not an array"),
        ([A, B], {"timeout": -1}, "timeout"),
    ],
)
def test_wrong_inputs(samples, arrays, by_name, cause):
    with pytest.raises(tosavk.InputError, match=cause):
        tosavk.load(samples / "pair.tosa").run(*arrays, **by_name)


@pytest.mark.parametrize(
    ("source", "options", "error", "cause"),
    [
        ("missing", {}, FileNotFoundError, "missing.tosa"),
        (b"", {}, tosavk.InvalidModelError, "TOSA"),
        (b"\x1c\0\0\0TFL3", {}, tosavk.InvalidModelError, "tosavk.convert"),
        ("two_faults", {}, tosavk.InvalidModelError, "ADD"),
        ("pair", {"target": "TOSA-1.0+INT"}, tosavk.InvalidModelError, "FP"),
        ("pair", {"target": "TOSA-2"}, tosavk.InputError, "TOSA-2"),
        ("pair", {"without": "gravity"}, tosavk.InputError, "gravity"),
        ("pair", {"device": "abacus"}, tosavk.NoDeviceError, "abacus"),
        ("custom", {}, tosavk.UnsupportedError, "warp"),
        ("too_large", {}, tosavk.LimitError, "bytes|elements"),
    ],
)
def test_errors_are_typed(samples, source, options, error, cause):
    with pytest.raises(error, match=cause):
        tosavk.load(samples / f"{source}.tosa" if isinstance(source, str) else source, **options)
