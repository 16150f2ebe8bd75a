"""The virtio backend, with this process in a guest's place at a daemon's socket."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tosavk
from numpy.testing import assert_array_equal
from tosavk.llm._generation.decoder import Decoder
from tosavk.llm._model_cache import Facts

from examples.vm.daemon import Daemon
from tests.llm.test_decoding import CONTEXT, FOLDER, GREEDY, PROMPT
from tests.samples.operands import DENSE_RESULT, DENSE_X, FLOATS, SCALED_RESULT, A, B, X, scaled_model
from tests.vm.test_guest import PATIENT

BALLAST = np.zeros((1, 64, 64), "f4")


def assert_works(samples, device):
    assert_array_equal(tosavk.load(samples / "pair.tosa", device).run(A, B)[1], A * B, strict=True)


def test_it_names_the_hosts_device(device):
    assert device.info.name == f"virtio ({tosavk.Device().info.name})"


def test_its_kernels_get_addresses_only_on_a_gpu(device):
    host = tosavk.Device().info
    withheld = {"addresses"} if host.type == "software" else set()
    assert set(device.info.features) == set(host.features) - withheld


@pytest.mark.parametrize("split", [False, True])
def test_a_model_larger_than_a_frame_has_constant_weights(samples, device, tmp_path, split):
    tosavk.convert(samples / "dense.tosa", tmp_path / "dense.tosa", split=True)
    before = device.memory_bytes
    model = tosavk.load((tmp_path if split else samples) / "dense.tosa", device)
    assert_array_equal(model.run(DENSE_X)[0], DENSE_RESULT, strict=True)
    # They are held once, and no copy stays behind.
    assert 1280 * 1024 < model.plan.constant_bytes < device.memory_bytes - before < 2 * 1280 * 1024
    del model
    assert device.memory_bytes == before


def test_an_int8_model_gives_floats(samples, device, tmp_path):
    model = tosavk.load(scaled_model(samples, tmp_path), device)
    assert_array_equal(model.run(FLOATS)[0], SCALED_RESULT, strict=True)


def test_state_lasts_until_it_is_reset(samples, device):
    model, x = tosavk.load(samples / "running_sum.tosa", device), np.float32([1, 2])
    assert [model.run(x)[0].tolist() for _ in range(2)] == [[11, 12], [12, 14]]
    model.reset()
    assert model.run(x)[0].tolist() == [11, 12]


def test_a_language_models_programs_share_their_cache(device):
    model = tosavk.llm.LanguageModel(Decoder(FOLDER, Facts.read(FOLDER), CONTEXT, 16, device), None, [], 256)
    assert list(model.generate_tokens(PROMPT, max_tokens=16)) == GREEDY[:16]


def test_a_failed_run_has_the_hosts_message(samples, device):
    with pytest.raises(tosavk.Error, match=r"INTDIV .*: integer division by zero"):
        tosavk.load(samples / "quotient.tosa", device).run(X.astype("i4"))
    assert_works(samples, device)


def test_a_run_can_time_out_and_be_stopped(samples, device):
    model = tosavk.load(samples / "countdown.tosa", device)
    with pytest.raises(tosavk.DeadlineError):
        model.run(np.int32(2**31 - 1), BALLAST, timeout=0.05)
    endless = model.submit(np.int32(2**31 - 1), BALLAST)
    assert not endless.done()
    endless.stop()
    with pytest.raises(tosavk.DeadlineError):
        endless.wait()
    assert model.run(np.int32(3), BALLAST)[0] == 0


def test_threads_and_devices_share_one_connection(samples, daemon, device):
    before = device.memory_bytes
    models = [tosavk.load(samples / "pair.tosa", tosavk.Device(daemon.device)) for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda turn: models[turn % 2].run(A + turn, B)[1], range(100)))
    assert_array_equal(results, [(A + turn) * B for turn in range(100)])
    models.clear()
    assert device.memory_bytes == before


def test_a_forked_child_leaves_the_device_alone(samples, device):
    model = tosavk.load(samples / "pair.tosa", device)
    if (child := os.fork()) == 0:
        try:
            model.run(A, B)
        except tosavk.Error as error:
            del model
            os._exit("forked" not in str(error))
        os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert_array_equal(model.run(A, B)[1], A * B)


def test_only_the_host_can_profile_and_tune(samples, device):
    model = tosavk.load(samples / "pair.tosa", device)
    for call in model.profile, model.tune:
        with pytest.raises(tosavk.UnsupportedError, match="only its host can"):
            call(A, B)


def test_a_refusal_names_the_budget_and_a_lost_daemon_is_an_error(samples):
    with Daemon([*PATIENT, "--memory", "8M"]) as daemon:
        device = tosavk.Device(daemon.device)
        with pytest.raises(tosavk.LimitError, match="memory budget of 8388608"):
            tosavk.load(samples / "long_products.tosa", device)
        assert_works(samples, device)
        daemon.process.kill()
        daemon.process.wait()
        with pytest.raises(tosavk.Error, match="has the host's daemon ended"):
            assert_works(samples, device)


def test_the_command_shows_the_hosts_plan(samples):
    with Daemon(PATIENT) as daemon:
        inspect = ["tosavk", "inspect", samples / "two_products.tosa", "--plan", "--device", daemon.device]
        assert "contraction" in subprocess.check_output(inspect, text=True)


@pytest.mark.parametrize("path", ["nothing", "/nowhere/nothing"])
def test_a_device_that_is_not_there(path):
    with pytest.raises(tosavk.NoDeviceError, match="cannot open .*nothing"):
        tosavk.Device(f"virtio:{path}")
