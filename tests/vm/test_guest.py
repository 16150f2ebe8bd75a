"""Real Linux guests under QEMU, by software emulation."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from examples.cases import ROOT, exported
from examples.vm.machine import Machine
from tests.environments import ONLY_LONG, ONNX, run_checks
from tests.samples.operands import DENSE_RESULT, DENSE_X, FLOATS, SCALED_RESULT, A, B, scaled_model

DEMO = ROOT / "examples/demo"
PATIENT = ["--allow-software", "--run-time", "1000", "--load-time", "1000"]


def saved(folder, **arrays):
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    return {f"{name}.npy": folder / f"{name}.npy" for name in arrays}


def split(model, folder, name):
    subprocess.run(["tosavk", "convert", "--split", model, folder / name], check=True)
    return {path.name: path for path in folder.glob(f"{name}*")}


def sampled(samples, *names):
    return {f"{name}.tosa": samples / f"{name}.tosa" for name in names}


def test_the_demo_labels_each_digit():
    shown = subprocess.check_output([ROOT / "dev", "demo", "--vm"], text=True)
    assert re.findall(r"(\d) \(\d+\.\d%\)", shown) == list("0123456789")


def test_the_static_program(samples, tmp_path):
    files = sampled(samples, "pair", "quotient", "dense")
    files |= saved(tmp_path, a=A, b=B, x=DENSE_X, floats=FLOATS, zeros=np.zeros((2, 3, 5), "i4"))
    files |= split(samples / "dense.tosa", tmp_path, "split.tosa")
    files |= {path.name: path for path in tmp_path.glob(f"{scaled_model(samples, tmp_path).name}*")}
    script = """
        tosavk run --device virtio pair.tosa -i b=b.npy -i a.npy -o /out/pair
        tosavk run dense.tosa -i x.npy -o /out/whole
        tosavk bench split.tosa -i x.npy -o /out/split --warmup 0 -n 2
        tosavk run model.tosa -i floats.npy -o /out/scaled
        tosavk run quotient.tosa -i zeros.npy 2> /out/failure && exit 1
        tosavk devices > /out/devices
        ls /sys/class/net > /out/network
    """
    with Machine(script, files, PATIENT) as machine:
        out = machine.finish()
        results = {"pair": A - B, "whole": DENSE_RESULT, "split": DENSE_RESULT, "scaled": SCALED_RESULT}
        for name, expected in results.items():
            assert_array_equal(np.load(out / name / "output_0.npy"), expected, strict=True)
        assert "integer division by zero" in (out / "failure").read_text()
        assert "virtio" in (out / "devices").read_text()
        assert (out / "network").read_text().split() == ["lo"]


@pytest.mark.parametrize(
    "options", [[], pytest.param(ONLY_LONG, marks=pytest.mark.full)], ids=["quick", "long"]
)
def test_checks(options):
    """These need ONNX and its runtime."""
    run_checks(ONNX, *options, *sorted(Path(__file__).parent.glob("*_checks.py")))


@pytest.mark.full
@pytest.mark.parametrize("case", ["resnet50-fp16", "minilm-fp32", "minilm-fp16"])
def test_a_trained_model_agrees_with_pytorch(case, tmp_path):
    folder = exported(case)
    inputs = {path.name: path for path in sorted(folder.glob("input_*.npy"))}
    files = {"model.tosa": folder / "model.tosa"}
    script = "tosavk run model.tosa -o /out" + "".join(f" -i {name}" for name in inputs)
    with Machine(script, files | inputs, PATIENT) as machine:
        result = np.load(machine.finish() / "output_0.npy").astype(np.float64)
    expected = np.load(folder / "expected_0.npy")
    assert result.shape == expected.shape
    error = np.linalg.norm(result - expected) / np.linalg.norm(expected)
    print(f"{case} is off by {error:.2g}")
    assert error < (1e-4 if case.endswith("fp32") else 1e-2)
    if result.ndim == 2:
        assert result.argmax() == expected.argmax()


def resident_megabytes(machine):
    """Of the daemon, with a software driver's device memory, but without the guest's own."""
    total, mappings = 0, Path(f"/proc/{machine.daemon.process.pid}/smaps").read_text()
    for mapping in re.split(r"\n(?=[0-9a-f]+-)", mappings):
        if "memory-backend" not in mapping:
            total += int(re.search(r"^Rss: +(\d+)", mapping, re.MULTILINE)[1])
    return total / 1024


# The next program to open the device resets it, in the middle of the run of one that has crashed.
UNRULY = """
endless="tosavk run countdown.tosa -i forever.npy -i ballast.npy"
crash() { $endless & sleep 1; kill -9 $!; wait $! || true; }
works() { tosavk run pair.tosa -i a.npy -i b.npy; }
pass_each_budget() {
  tosavk run long_products.tosa -i square.npy 2>&1 | grep "memory budget"
  $endless 2>&1 | grep "run took longer"
}
rest() { works; echo "resting $1"; read line < /dev/tty1; }

crash; pass_each_budget; rest first
for turn in $(seq 20); do crash; works; done
pass_each_budget; rest second
while true; do $endless || true; done
"""

# Goes on until a key is pressed.
STEADY = """
for turn in $(seq 10000); do
  tosavk bench model.tosa -i images.npy -o /out/$turn --warmup 0 -n 3
  echo "turn $turn"
  if read -t 1 line; then break; fi
done < /dev/tty1
"""


@pytest.mark.full
def test_an_unruly_guest_harms_neither_its_neighbour_nor_the_host(samples, tmp_path):
    files = sampled(samples, "pair", "countdown", "long_products")
    arrays = {"forever": np.int32(2**31 - 1), "ballast": np.zeros((1, 64, 64), "f4")}
    files |= saved(tmp_path, a=A, b=B, square=np.zeros((1, 2048, 2048), "f4"), **arrays)
    digits = {name: DEMO / name for name in ("model.tosa", "images.npy")}
    with Machine(STEADY, digits, PATIENT) as steady:
        steady.wait_until(lambda: "turn 1" in steady.read("console"))
        with Machine(UNRULY, files, ["--allow-software", "--memory", "32M", "--run-time", "3"]) as unruly:
            resident = []
            for rest in ("resting first", "resting second"):
                unruly.wait_until(lambda rest=rest: rest in unruly.read("console"))
                unruly.wait_until(lambda: unruly.daemon.metric("memory_bytes") == 0)
                resident.append(resident_megabytes(unruly))
                unruly.tell_qemu("sendkey ret")
            print(f"the daemon held {resident[0]:.0f} MiB, and then {resident[1]:.0f}")
            assert resident[1] - resident[0] < 8
            assert unruly.daemon.metric("resets_total") > 20

            # After a pause the guest still has its run, and sees it reach the limit.
            unruly.wait_until(lambda: unruly.daemon.metric("pending_runs") == 1)
            failed = unruly.daemon.metric("failed_runs_total")
            unruly.tell_qemu("stop")
            unruly.tell_qemu("cont")
            unruly.wait_until(lambda: unruly.daemon.metric("failed_runs_total") > failed)
            assert not re.search("stale_object|malformed", unruly.read("metrics"))

            unruly.wait_until(lambda: unruly.daemon.metric("pending_runs") == 1)
            unruly.qemu.kill()
            assert unruly.daemon.process.wait(60) == 0
            assert unruly.daemon.metric("memory_bytes") == unruly.daemon.metric("pending_runs") == 0

        for flag, cause in [("--load-time=1e-9", "load took longer"), ("--host-memory=1", "memory budget")]:
            script = f"tosavk run pair.tosa -i a.npy -i b.npy 2>&1 | grep '{cause}'"
            with Machine(script, files, ["--allow-software", *flag.split("=")]) as limited:
                limited.finish()

        turns = steady.read("console").count("turn")
        steady.wait_until(lambda: steady.read("console").count("turn") > turns + 1)
        steady.tell_qemu("sendkey ret")
        results = list(steady.finish().glob("*/output_0.npy"))
        assert len(results) > turns
        for result in results:
            assert_allclose(np.load(result), np.load(DEMO / "probabilities.npy"), 1e-4)
