"""The system layer compiles for every target. That needs only their compilers, so it is quick."""

import re
import subprocess

import pytest

from tools.targets import ROOT, TARGETS, TOOLCHAIN

LAYER = ROOT / "src/base/os"
FOLDERS = {
    "windows-x86_64": ["windows"],
    "linux-aarch64": ["posix", "linux"],
    "macos-arm64": ["posix", "macos"],
}


@pytest.mark.parametrize("target", TARGETS)
def test_it_compiles(target, tmp_path):
    (compiler,) = TARGETS[target].compiler().glob("bin/*-c++")
    sources = [source for folder in FOLDERS[target] for source in (LAYER / folder).glob("*.cpp")]
    warnings = ["-Wall", "-Wextra", "-Wshadow", "-Wno-missing-field-initializers", "-Werror"]
    headers = [f"-I{ROOT}/include", f"-I{ROOT}/src", "-isystem", TOOLCHAIN / "include"]
    for source in sources:
        subprocess.run([compiler, "-std=c++23", *warnings, *headers, "-c", source], cwd=tmp_path, check=True)
    assert len(list(tmp_path.iterdir())) == len(sources) > 0


def test_nothing_else_asks_what_the_system_is():
    question = re.compile(r"^\s*#\s*(el)?if.*(_WIN32|_WIN64|__APPLE__|__linux__|__MINGW)", re.MULTILINE)
    sources = [path for top in ("include", "src", "cli", "python") for path in (ROOT / top).rglob("*.[ch]*")]
    sources = [path for path in sources if path.suffix in (".h", ".cpp") and not path.is_relative_to(LAYER)]
    assert sources and [path for path in sources if question.search(path.read_text())] == []
