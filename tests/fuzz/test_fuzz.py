"""The libFuzzer targets, under AddressSanitizer and UndefinedBehaviorSanitizer.

./dev exec python -m pytest --full tests/fuzz --fuzz-seconds 900

Inputs that found new paths stay in build-fuzz/corpus for the next run, and failing ones go beside it.
"""

import random
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.full

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build-fuzz"
# The pointer checks and the tracing of comparisons would cost much of the speed.
FLAGS = [
    "-fsanitize=address,undefined,fuzzer-no-link",
    "-fno-sanitize-recover=all",
    "-fno-sanitize=vptr,function,null,alignment,pointer-overflow,object-size",
    "-fno-sanitize-coverage=trace-cmp,stack-depth",
    "-gline-tables-only",
]
MAX_BYTES = {"read": 16384, "plan": 2048, "npy": 512}


@pytest.fixture(scope="module")
def programs():
    options = {
        "TOSAVK_FUZZ": "ON",
        "TOSAVK_VULKAN": "OFF",
        "TOSAVK_PYTHON": "OFF",
        "CMAKE_CXX_COMPILER": shutil.which("clang++-22"),
        "CMAKE_CXX_COMPILER_LAUNCHER": "",
        "CMAKE_COMPILE_WARNING_AS_ERROR": "OFF",
        "CMAKE_CXX_FLAGS": " ".join(FLAGS),
    }
    definitions = [f"-D{name}={value}" for name, value in options.items()]
    subprocess.run(["cmake", "--preset", "dev", "-B", BUILD, *definitions], cwd=ROOT, check=True)
    targets = [f"{name}_fuzzer" for name in MAX_BYTES]
    subprocess.run(["cmake", "--build", BUILD, "--target", "write_seeds", *targets], check=True)
    return BUILD / "bin"


def write_seeds(target, folder, programs):
    if target == "npy":
        for dtype in ["?", "i1", "<u2", ">i4", "<f2", ">f8"]:
            for order in "CF":
                np.save(folder / f"{np.dtype(dtype).name}{order}.npy", np.ones((2, 3), dtype, order))
        return
    subprocess.run([programs / "write_seeds"], cwd=folder, check=True)
    if target == "plan":
        source = random.Random(0)
        for i in range(200):
            (folder / f"choices{i}").write_bytes(source.randbytes(source.randrange(8, 80)))


@pytest.mark.parametrize("target", MAX_BYTES)
def test_finds_nothing(target, programs, request):
    corpus = BUILD / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    write_seeds(target, corpus, programs)
    seconds = request.config.getoption("--fuzz-seconds")
    limits = [
        f"-max_total_time={seconds}",
        f"-max_len={MAX_BYTES[target]}",
        "-timeout=20",
        "-rss_limit_mb=1024",
    ]
    subprocess.run([programs / f"{target}_fuzzer", "-seed=1", *limits, corpus], cwd=BUILD, check=True)
