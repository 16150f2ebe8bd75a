"""Real Linux guests under QEMU, by software emulation."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tosavk import _native

from examples.cases import ROOT, exported
from examples.vm.machine import CRATE, PROGRAMS, Machine
from tests.samples.operands import DENSE_RESULT, DENSE_X, TYPES, WIDENED_TYPES, A, B, X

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


def metric(machine, name):
    series = re.findall(rf"^tosavk_{name}{{.*}} (\S+)$", machine.read("metrics"), re.MULTILINE)
    return sum(map(float, series))


def test_the_demo_labels_each_digit():
    shown = subprocess.check_output([ROOT / "dev", "demo", "--vm"], text=True)
    assert re.findall(r"(\d) \(\d+\.\d%\)", shown) == list("0123456789")


def test_the_guests_program(samples, tmp_path):
    arrays = {name: X.astype(dtype) for name, dtype in TYPES if name != "fp8e5m2"}  # NumPy cannot save that.
    files = sampled(
        samples, "pair", "quotient", "dense", "reverse_int32", *(f"reverse_{name}" for name in arrays)
    )
    files |= saved(
        tmp_path, a=A, b=B, x=DENSE_X, wide=X, huge=X << 40, columns=np.asfortranarray(A), **arrays
    )
    files |= split(samples / "dense.tosa", tmp_path, "split.tosa")
    widened = {
        name: (np.arange(-7, 8) * (most // 7)).reshape(3, 5).astype(dtype)
        for name, dtype, most in WIDENED_TYPES
    }
    files |= sampled(samples, *(f"identity_{name}" for name in widened))
    files |= saved(tmp_path, uint8=X.astype("u1"), **widened)
    files["unsigned.tosa"] = tmp_path / "unsigned.tosa"
    files["unsigned.tosa"].write_bytes(
        _native.mark_types(files["reverse_int8.tosa"].read_bytes(), ["uint8"], ["uint8"])
    )
    refusals = {
        "dense.tosa -i x.npy": "tosavk convert --split",
        "a.npy": "not a TOSA file",
        "pair.tosa -i a.npy": 'input "b", fp32[2, 3], is missing',
        "pair.tosa -i a.npy -i x.npy": "was given f4[1, 4, 256]",
        "pair.tosa -i a.npy -i columns.npy": "Fortran order",
        "pair.tosa -i a.npy -i pair.tosa": "not a whole .npy file",
        "reverse_int32.tosa -i huge.npy": "cannot hold",
        "quotient.tosa -i wide.npy": "a division by zero",
        "pair.tosa -i a.npy -i b=/out/pair/output_1.npy -o /out/pair/.": "this command reads it",
    }
    runs = [
        "pair.tosa -i b=b.npy -i a.npy -o /out/pair",
        "split.tosa -i x.npy -o /out/split --repeat 2",
        "reverse_int32.tosa -i wide.npy -o /out/wide",
        "unsigned.tosa -i uint8.npy -o /out/uint8",
        *(f"identity_{name}.tosa -i {name}.npy -o /out/{name}" for name in widened),
        *(f"reverse_{name}.tosa -i {name}.npy -o /out/{name}" for name in arrays),
        *(f"{arguments} 2> /out/refusal_{index} && exit 1" for index, arguments in enumerate(refusals)),
    ]
    script = "mkdir /out/pair; (umask 077; touch /out/private); ln -s ../private /out/pair/output_0.npy\n"
    script += "".join(f"tosavk-guest {arguments}\n" for arguments in runs)
    script += "ls /sys/class/net > /out/network; stat -c %a /out/private > /out/mode"
    with Machine(script, files, PATIENT) as machine:
        out = machine.finish()
        assert_array_equal(np.load(out / "private"), A - B, strict=True)
        assert (out / "mode").read_text() == "600\n"
        assert_array_equal(np.load(out / "pair/output_1.npy"), A * B, strict=True)
        assert_array_equal(np.load(out / "split/output_0.npy"), DENSE_RESULT, strict=True)
        assert_array_equal(np.load(out / "wide/output_0.npy"), X[..., ::-1].astype("i4"), strict=True)
        assert_array_equal(np.load(out / "uint8/output_0.npy"), X[..., ::-1].astype("u1"), strict=True)
        for name, array in widened.items():
            assert_array_equal(np.load(out / name / "output_0.npy"), array, strict=True)
        for name, array in arrays.items():
            assert_array_equal(np.load(out / name / "output_0.npy").view(array.dtype), array[..., ::-1])
        for index, cause in enumerate(refusals.values()):
            assert cause in (out / f"refusal_{index}").read_text()
        assert (out / "network").read_text().split() == ["lo"]


@pytest.mark.full
@pytest.mark.parametrize("case", ["resnet50-fp16", "minilm-fp32", "minilm-fp16"])
def test_a_trained_model_agrees_with_pytorch(case, tmp_path):
    folder = exported(case)
    inputs = {path.name: path for path in sorted(folder.glob("input_*.npy"))}
    files = split(folder / "model.tosa", tmp_path, "model.tosa")
    # The guest moves buffers in frames of that size too.
    assert files["model.tosa"].stat().st_size + 96 <= 512 << 10
    script = "tosavk-guest model.tosa -o /out" + "".join(f" -i {name}" for name in inputs)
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
    total = 0
    for mapping in re.split(r"\n(?=[0-9a-f]+-)", Path(f"/proc/{machine.daemon.pid}/smaps").read_text()):
        if "memory-backend" not in mapping:
            total += int(re.search(r"^Rss: +(\d+)", mapping, re.MULTILINE)[1])
    return total / 1024


# The next program to open the device resets it, in the middle of the run of one that has crashed.
UNRULY = """
endless="tosavk-guest countdown.tosa -i forever.npy -i ballast.npy"
crash() { $endless & sleep 1; kill -9 $!; wait $! || true; }
works() { tosavk-guest pair.tosa -i a.npy -i b.npy; }
pass_each_budget() {
  tosavk-guest long_products.tosa -i square.npy 2>&1 | grep "memory budget"
  $endless 2>&1 | grep "limit on time"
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
  tosavk-guest model.tosa -i images.npy -o /out/$turn --repeat 3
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
                unruly.wait_until(lambda: metric(unruly, "memory_bytes") == 0)
                resident.append(resident_megabytes(unruly))
                unruly.tell_qemu("sendkey ret")
            print(f"the daemon held {resident[0]:.0f} MiB, and then {resident[1]:.0f}")
            assert resident[1] - resident[0] < 8
            assert metric(unruly, "resets_total") > 20

            # After a pause the guest still has its run, and sees it reach the limit.
            unruly.wait_until(lambda: metric(unruly, "pending_runs") == 1)
            failed = metric(unruly, "failed_runs_total")
            unruly.tell_qemu("stop")
            unruly.tell_qemu("cont")
            unruly.wait_until(lambda: metric(unruly, "failed_runs_total") > failed)
            assert not re.search("stale_object|malformed", unruly.read("metrics"))

            unruly.wait_until(lambda: metric(unruly, "pending_runs") == 1)
            unruly.qemu.kill()
            assert unruly.daemon.wait(60) == 0
            assert metric(unruly, "memory_bytes") == metric(unruly, "pending_runs") == 0

        for flag, cause in [("--load-time=1e-9", "takes longer than"), ("--host-memory=1", "memory budget")]:
            script = f"tosavk-guest pair.tosa -i a.npy -i b.npy 2>&1 | grep '{cause}'"
            with Machine(script, files, ["--allow-software", *flag.split("=")]) as limited:
                limited.finish()

        turns = steady.read("console").count("turn")
        steady.wait_until(lambda: steady.read("console").count("turn") > turns + 1)
        steady.tell_qemu("sendkey ret")
        results = list(steady.finish().glob("*/output_0.npy"))
        assert len(results) > turns
        for result in results:
            assert_allclose(np.load(result), np.load(DEMO / "probabilities.npy"), 1e-4)


@pytest.mark.full
def test_the_benchmark_times_each_case(samples, tmp_path):
    models = [samples / f"{name}.tosa" for name in ("scalar", "two_products", "dense")]
    models.append(split(models[-1], tmp_path, "split.tosa")["split.tosa"])
    measure = ["cargo", "run", "--package=tosavk-vhost", "--example=measure", PROGRAMS / "tosavk-vhost"]
    subprocess.run(["cargo", "build", "--package=tosavk-vhost"], cwd=CRATE, check=True)
    assert subprocess.check_output([*measure, *models], cwd=CRATE, text=True).count("median") == 6
