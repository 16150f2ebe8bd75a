import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def sanitized():
    """Builds the given targets under ASan and UBSan, and gives the build's folder."""
    subprocess.run(["cmake", "--preset", "sanitize"], cwd=ROOT, check=True)

    def build(*targets):
        folder = ROOT / "build-sanitize"
        subprocess.run(["cmake", "--build", folder, "--target", *targets], check=True)
        return folder

    return build


@pytest.fixture
def environment():
    return os.environ | {
        # The toolchain has no llvm-symbolizer.
        "ASAN_OPTIONS": "allow_addr2line=1",
        "LSAN_OPTIONS": f"suppressions={ROOT}/tests/fuzz/leaks.txt",
        "UBSAN_OPTIONS": "print_stacktrace=1",
    }
