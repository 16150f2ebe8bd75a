import re
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]


def exported(library):
    command = [
        "nm",
        "--dynamic",
        "--defined-only",
        "--demangle",
        "--just-symbols",
        ROOT / "build/lib" / library,
    ]
    return set(subprocess.check_output(command, text=True).splitlines())


def test_the_c_library_exports_exactly_its_header():
    header = (ROOT / "include/tosavk/tosavk.h").read_text()
    assert exported("libtosavk.so") == set(re.findall(r"^\w[\w *]* (tosavk_\w+)\(", header, re.MULTILINE))


def test_the_cpp_library_exports_only_its_own_symbols():
    symbols = exported("libtosavk_cpp.so")
    assert any(symbol.startswith("tosavk::OpenBackend") for symbol in symbols)
    assert [symbol for symbol in symbols if not re.match(r"(vtable for )?tosavk::[A-Z]", symbol)] == []


def test_the_example_labels_the_digits(tmp_path):
    demo = ROOT / "examples/demo"
    np.load(demo / "images.npy").tofile(tmp_path / "in")
    subprocess.run(["run_model", demo / "model.tosa", tmp_path / "in", tmp_path / "out"], check=True)
    expected = np.load(demo / "probabilities.npy")
    np.testing.assert_allclose(
        np.fromfile(tmp_path / "out", "f4").reshape(expected.shape), expected, atol=1e-5
    )
