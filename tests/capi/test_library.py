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


def test_a_host_may_replace_operator_new(tmp_path):
    # Its blocks do not start where malloc's do, so one that the wrong side frees ends the program.
    (tmp_path / "host.cpp").write_text("""
#include <cstdlib>
#include <tosavk/model.h>
#include <tosavk/tosavk.h>
void* operator new(size_t bytes) { return static_cast<char*>(std::calloc(1, bytes + 16)) + 16; }
void operator delete(void* block) noexcept { if (block) std::free(static_cast<char*>(block) - 16); }
int main() {
  tosavk_target target;
  for (int i = 0; i < 2; ++i) tosavk_parse_target("a target that makes a long message", &target);
  return tosavk::ParseTarget("another").error().code != tosavk::ErrorCode::kInvalidArgument;
}
""")
    paths = [f"-I{ROOT}/include", f"-L{ROOT}/build/lib", f"-Wl,-rpath,{ROOT}/build/lib"]
    command = ["c++", "-std=c++23", "host.cpp", *paths, "-ltosavk", "-ltosavk_cpp"]
    subprocess.run(command, cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True)
