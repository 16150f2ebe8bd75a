"""The libFuzzer targets, under AddressSanitizer and UndefinedBehaviorSanitizer.

An input that fails is saved in build-sanitize/. To see it fail again, give it to its fuzzer.
"""

import random
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]


def write_graphs(folder, build):
    subprocess.run([build / "bin/write_seeds"], cwd=folder, check=True)


def write_choices(folder, longest):
    source = random.Random(0)
    for i in range(200):
        (folder / f"choices{i}").write_bytes(source.randbytes(source.randrange(8, longest)))


def write_graphs_and_choices(folder, build):
    write_graphs(folder, build)
    write_choices(folder, 80)


def write_calls(folder, build):
    write_choices(folder, 400)


def write_spoilers(folder, build):
    write_choices(folder, 40)


def write_arrays(folder, build):
    for dtype in ["?", "i1", "<u2", ">i4", "<f2", ">f8"]:
        for order in "CF":
            np.save(folder / f"{np.dtype(dtype).name}{order}.npy", np.ones((2, 3), dtype, order))
    for save in np.savez, np.savez_compressed:
        save(folder / save.__name__, np.arange(3), x=np.ones((2, 2), "f4"))


def write_onnx(folder, build):
    python = [ROOT / "dev", "python", ROOT / "tests/onnx/requirements.txt"]
    subprocess.run([*python, "-m", "tests.onnx.write_seeds", folder], cwd=ROOT, check=True)


class Target(NamedTuple):
    write_seeds: object
    max_bytes: int


TARGETS = {
    "read": Target(write_graphs, 16384),
    "plan": Target(write_graphs_and_choices, 4096),
    "artifact": Target(write_spoilers, 256),
    "onnx": Target(write_onnx, 4096),
    "npy": Target(write_arrays, 1024),
    "api": Target(write_calls, 512),
}


@pytest.fixture
def build(name, sanitized):
    return sanitized("write_seeds", f"{name}_fuzzer")


@pytest.fixture
def fuzz(name, build, environment, tmp_path):
    """Runs the target from its seeds and whatever else `corpus` holds, and gives the number of runs."""

    def run(corpus, *options):
        corpus.mkdir(parents=True, exist_ok=True)
        TARGETS[name].write_seeds(corpus, build)
        limits = [f"-max_len={TARGETS[name].max_bytes}", "-timeout=60", "-malloc_limit_mb=1024"]
        # Leaks are then sought once, at exit, and not after each input that made the driver's caches grow.
        limits.append("-detect_leaks=0")
        done = subprocess.run(
            [build / f"bin/{name}_fuzzer", f"-artifact_prefix={build}/{name}-", *limits, *options, corpus],
            cwd=tmp_path,
            env=environment | {"MESA_SHADER_CACHE_DIR": str(tmp_path)},
            stderr=subprocess.PIPE,
            errors="replace",
        )
        assert done.returncode == 0, done.stderr[-20_000:]
        print(*re.findall(r"^#\d+\s+DONE.*", done.stderr, re.MULTILINE))
        return int(re.search(r"^Done (\d+) runs", done.stderr, re.MULTILINE)[1])

    return run


@pytest.mark.full
@pytest.mark.parametrize("name", TARGETS)
def test_a_run_finds_nothing(name, fuzz, build, request):
    seconds = request.config.getoption("--fuzz-seconds")
    assert fuzz(build / "corpus" / name, f"-max_total_time={seconds}") > 0
