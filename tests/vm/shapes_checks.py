"""ONNX models with dynamic sizes through a daemon's socket, against ONNX Runtime."""

import numpy as np
import onnxruntime
import tosavk
import tosavk.ort

from examples.vm.daemon import Daemon
from tests.onnx.graphs import assert_close, normal, oracle, parse
from tests.vm.test_guest import PATIENT

RANDOM = np.random.default_rng(0)
WEIGHTS = normal(RANDOM, 256, 1024)
DENSE = parse("(float[N, 256] x) => (y) { z = MatMul(x, w) y = Softmax(z) }", w=WEIGHTS / 16)


def check(model, file, **inputs):
    assert_close(model.run(**inputs), oracle(file, inputs), 1e-5)


def test_a_new_shape_compiles_nothing(device):
    model = tosavk.load(DENSE, device)
    for rows in range(32, 8, -1):
        check(model, DENSE, x=normal(RANDOM, rows, 256))
    counts = model.compile_counts
    assert (counts.classes, counts.fixed_shapes, counts.evaluations) == (1, 0, 23)


def test_the_guest_learns_the_guards_that_compiling_adds(device):
    file = parse("(float[N, M] x) => (y) { t = Transpose(x) p = MatMul(x, t) y = ReduceMax(p) }")
    here, there = tosavk.load(file, without="addresses"), tosavk.load(file, device)
    for shape in (9, 12), (10, 13), (16, 16), (32, 9), (11, 32):
        for model in here, there:
            check(model, file, x=normal(RANDOM, *shape))
    assert there.compile_counts.classes == here.compile_counts.classes
    assert there.compile_counts.fixed_shapes == 0


def test_shapes_that_depend_on_data(device):
    file = parse("(float[N] x) => (y) { r = Relu(x) y = NonZero(r) }")
    model = tosavk.load(file, device)
    for count in 20, 31:
        check(model, file, x=normal(RANDOM, count))


def test_weights_that_were_sent_make_way_for_tensors():
    with Daemon([*PATIENT, "--memory", "16M"]) as daemon:
        device = tosavk.Device(daemon.device)
        model = tosavk.load(DENSE, device)
        check(model, DENSE, x=normal(RANDOM, 3, 256))
        free = (16 << 20) - device.memory_bytes
        tensor = device.tensor(np.zeros(free + WEIGHTS.nbytes // 2, "i1"))
        check(model, DENSE, x=normal(RANDOM, 3, 256))
        assert model.compile_counts.classes == 1
        del tensor
        check(model, DENSE, x=normal(RANDOM, 40, 256))


def test_onnx_runtime_shares_the_device_with_python(daemon, device):
    tosavk.ort.register()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    providers = [(tosavk.ort.get_ep_name(), {"device": daemon.device})]
    session = onnxruntime.InferenceSession(DENSE, options, providers, enable_fallback=0)
    before, inputs = device.memory_bytes, {"x": normal(RANDOM, 5, 256)}
    assert_close(session.run(None, inputs), oracle(DENSE, inputs), 1e-5)
    assert device.memory_bytes > before + WEIGHTS.nbytes
