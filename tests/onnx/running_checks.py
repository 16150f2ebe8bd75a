"""Many threads, models and shapes on one device."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tosavk
from numpy.testing import assert_array_equal

from tests.onnx.graphs import parse

# Only the empty axis differs, so all shapes have one kernel.
NEGATE = parse("(float[N, 0] x, float[1] z) => (y) { y = Neg(z) }")


def test_more_models_and_shapes_than_the_device_has_programs():
    device = tosavk.Device()
    models = [tosavk.load(NEGATE, device) for _ in range(34)]
    for size in range(8):
        for model in models:
            assert model.run(np.zeros((size, 0), "f4"), [float(size)])[0] == -size
    assert tosavk.load(NEGATE, device, shapes={"N": 1}).run(np.zeros((1, 0), "f4"), [2.0])[0] == -2


def test_threads_that_meet_one_shape_hold_its_weights_once():
    weights = np.random.default_rng(0).integers(-3, 4, (512, 512)).astype("f4")
    file = parse("(float[N, 512] x) => (y) { y = MatMul(x, w) }", w=weights)
    x = np.ones((3, 512), "f4")

    def peak_with(threads):
        model, together = tosavk.load(file, tosavk.Device(cache=False)), threading.Barrier(threads)
        with ThreadPoolExecutor(threads) as pool:
            for _, (y,) in pool.map(lambda _: (together.wait(), model.run(x)), range(threads)):
                assert_array_equal(y, x @ weights)
        return model.device.peak_memory_bytes

    assert peak_with(6) < peak_with(1) + weights.nbytes / 2


def test_the_plan_is_that_of_the_last_run():
    model = tosavk.load(parse("(float[N] x) => (y) { y = Neg(x) }"))
    with pytest.raises(tosavk.InputError, match="no plan"):
        _ = model.plan
    asyncio.run(model.run_async(np.ones(3, "f4")))
    assert [time.label for time in model.profile(np.ones(4, "f4"))] == [
        d.label for d in model.plan.dispatches
    ]


def test_tuning_at_the_sizes_of_its_inputs(tmp_path):
    model = tosavk.load(NEGATE, cache=tmp_path)
    inputs = {"z": [3.0], "x": model.device.tensor(np.zeros((5, 0), "f4"))}
    assert model.tune(**inputs, seconds=0).before_us > 0
    assert model.run(**inputs)[0] == -3


@pytest.mark.parametrize(("port", "given"), [("int64", "i4"), ("int32", "i8"), ("int64", "i8")])
def test_integer_tensors_of_either_width(device, port, given):
    source = tosavk.load(parse(f"({np.dtype(given).name}[N] x) => (y) {{ y = Neg(x) }}"), device)
    model = tosavk.load(parse(f"({port}[N] x) => (y) {{ y = Neg(x) }}"), device)
    values = np.array([-(2**31) + 1, 0, 2**31 - 1])
    assert_array_equal(model.run(*source.submit(values).wait())[0], values.astype(port), strict=True)
    with pytest.raises(tosavk.InputError, match="not uint32"):
        model.run(device.tensor(np.uint32([2**31])))


@pytest.mark.full
def test_a_program_of_many_dispatches_has_a_lower_limit_to_wait_for():
    count = 8400  # So 31 of its runs may be in flight.
    nodes = " ".join(f"v{i + 1} = {'Neg' if i % 2 else 'Floor'}(v{i})" for i in range(count))
    model = tosavk.load(parse(f"(float[1] v0) => (v{count}) {{ {nodes} }}"), without="fusion")
    with ThreadPoolExecutor(40) as pool:
        assert list(pool.map(lambda i: model.run([float(i)])[0][0], range(40))) == list(range(40))


def test_a_run_that_fails_on_its_values_harms_no_other(device):
    model = tosavk.load(parse("(int32[N] x, int32[N] d) => (y) { y = Div(x, d) }"), device)
    for call in model.run, lambda *x: model.submit(*x).wait(), lambda *x: asyncio.run(model.run_async(*x)):
        with pytest.raises(tosavk.InputError, match="zero"):
            call([6, 6], [3, 0])
        assert np.asarray(call([6, 6], [3, 2])[0]).tolist() == [2, 3]
    submissions = [model.submit([6], [i % 2]) for i in range(100)]  # Others see most of them end.
    for failed, right in zip(submissions[::2], submissions[1::2], strict=True):
        with pytest.raises(tosavk.InputError, match="zero"):
            failed.wait()
        assert right.wait()[0].numpy() == 6
