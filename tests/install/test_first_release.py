"""Release 0.1's own examples and files, taken from git, against today's library."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

from tests.install.outside import ROOT, assert_demo_result

pytestmark = pytest.mark.full

RELEASE = "7d17544"


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    subprocess.run(["tar", "--extract"], input=archive, cwd=folder, check=True)
    return folder


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_native(old, tmp_path, language):
    # C keeps its ABI, so it gets the old header too.
    compiler, include, library = (
        (["cc"], old, "tosavk") if language == "c" else (["c++", "-std=c++23"], ROOT, "tosavk_cpp")
    )
    paths = [f"-I{include}/include", f"-L{ROOT}/build/lib", f"-Wl,-rpath,{ROOT}/build/lib"]
    source = old / f"examples/{language}/run_model.{language}"
    subprocess.run([*compiler, source, *paths, f"-l{library}"], cwd=tmp_path, check=True)
    np.load(old / "examples/demo/images.npy").tofile(tmp_path / "in")
    subprocess.run(
        [tmp_path / "a.out", old / "examples/demo/model.tosa", "in", "out"], cwd=tmp_path, check=True
    )
    assert_demo_result(np.fromfile(tmp_path / "out", "f4").reshape(10, 10))


def test_the_demo(old):
    shown = subprocess.check_output([sys.executable, old / "examples/demo/demo.py"], text=True)
    assert re.findall(r"(\d) \(\d+\.\d%\)", shown) == list("0123456789")


def test_the_python_manual(old):
    blocks = re.findall(r"```python\n(.*?)```", (old / "docs/python.md").read_text(), re.DOTALL)
    shown = subprocess.check_output(
        [sys.executable, "-c", "".join(blocks)], cwd=old / "examples/demo", text=True
    )
    assert "[0 1 2 3 4 5 6 7 8 9]" in shown


def test_the_rust_guest(old):
    (old / "rust/Cargo.toml").write_text(f"""
[package]
name = "old"
edition = "2024"
[workspace]
[[bin]]
name = "guest"
path = "examples/guest/main.rs"
[dependencies]
tosavk = {{ path = "{ROOT}/rust" }}
virtio-accel = "=0.4.1"
virtio-accel-core = "=0.4.1"
virtio-accel-tosa = "=0.4.1"
""")
    for own in ("build.rs", "src/lib.rs"):
        (old / "rust" / own).unlink()
    environment = os.environ | {"LD_LIBRARY_PATH": str(ROOT / "build/lib")}
    shown = subprocess.check_output(["cargo", "run", "--quiet"], cwd=old / "rust", env=environment, text=True)
    assert [line.split()[0] for line in shown.splitlines()] == list("0123456789")
