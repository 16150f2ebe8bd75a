"""The backend in other builds and in its long forms."""

import os
import platform
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def build(name, *options, targets=()):
    # Beside build/, so that the paths in the commands are the same and ccache has the objects already.
    folder = ROOT / f"build-{name}"
    subprocess.run(["cmake", "--preset", "dev", "-B", folder, *options], cwd=ROOT, check=True)
    subprocess.run(["cmake", "--build", folder, "--target", *(targets or ["all"])], check=True)
    return folder


def test_only_the_native_folder_includes_vulkan():
    native = re.compile(r'#\s*include\s*(<(vulkan/|vk_|vma/|glslang/|spirv)|"vulkan/native/)')
    sources = [
        path
        for top in ("include", "src", "cli", "python")
        for path in (ROOT / top).rglob("*")
        if path.suffix in (".h", ".c", ".cpp")
    ]
    folders = {path.parent for path in sources if native.search(path.read_text())}
    assert folders == {ROOT / "src/vulkan/native"}


def test_a_build_without_vulkan_and_onnx_passes_its_tests_and_says_what_it_lacks(tmp_path):
    folder = build("without-vulkan", "-DTOSAVK_VULKAN=OFF", "-DTOSAVK_ONNX=OFF", "-DTOSAVK_PYTHON=OFF")
    subprocess.run(["ctest", "--test-dir", folder, "--output-on-failure", "--no-tests=error"], check=True)
    devices = subprocess.run([folder / "bin/tosavk", "devices"], capture_output=True, text=True)
    assert devices.returncode == 5 and "without Vulkan" in devices.stderr
    assert "glslang" not in subprocess.check_output(["ldd", folder / "bin/tosavk"], text=True)
    (tmp_path / "m.onnx").write_bytes(b"\x08\x09\x12\x07pytorch")
    onnx = subprocess.run(
        [folder / "bin/tosavk", "inspect", tmp_path / "m.onnx"], capture_output=True, text=True
    )
    assert onnx.returncode == 4 and "without its importer" in onnx.stderr


def test_the_library_that_serves_guests_has_no_importer():
    assert b"ONNX file" in (ROOT / "build/lib/libtosavk_cpp.so").read_bytes()
    assert b"ONNX file" not in (ROOT / "build/lib/libtosavk.so").read_bytes()


@pytest.mark.full
@pytest.mark.parametrize("suite", ["FaultSweep", "HostMemory", "Soak", "Reopening", "Seeds/Generated"])
def test_long_form(suite):
    command = [ROOT / "build/bin/backend_test", f"--gtest_filter={suite}.*"]
    output = subprocess.check_output(command, env=os.environ | {"TOSAVK_TEST_FULL": "1"}, text=True)
    assert f"[       OK ] {suite}." in output


@pytest.mark.full
def test_threads_under_thread_sanitizer():
    folder = build("tsan", "-DCMAKE_CXX_FLAGS=-fsanitize=thread -g1", targets=["backend_test"])
    environment = {
        "TOSAVK_TEST_VALIDATION": "0",
        # The driver and glslang are not instrumented, so their own ordering cannot be seen.
        "TSAN_OPTIONS": "halt_on_error=1 ignore_noninstrumented_modules=1",
    }
    # The sanitizer cannot place its shadow memory under the address randomization of newer kernels.
    command = ["setarch", platform.machine(), "-R", folder / "bin/backend_test"]
    suites = "Threads.*:Pieces.*:Soak.*:Teardown.*:Events.*:Contract/*"
    subprocess.run([*command, f"--gtest_filter={suites}"], env=os.environ | environment, check=True)
