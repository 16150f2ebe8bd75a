"""The backend in other builds and in its long forms."""

import json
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


def test_a_build_without_vulkan_passes_its_tests_and_has_no_device():
    folder = build("without-vulkan", "-DTOSAVK_VULKAN=OFF", "-DTOSAVK_PYTHON=OFF")
    subprocess.run(["ctest", "--test-dir", folder, "--output-on-failure", "--no-tests=error"], check=True)
    devices = subprocess.run([folder / "bin/tosavk", "devices"], capture_output=True, text=True)
    assert devices.returncode == 5 and "without Vulkan" in devices.stderr
    assert "glslang" not in subprocess.check_output(["ldd", folder / "bin/tosavk"], text=True)


@pytest.mark.full
@pytest.mark.parametrize("suite", ["FaultSweep", "HostMemory", "Soak", "Reopening"])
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
    suites = "Threads.*:Soak.*:Teardown.*:Events.*:Contract/*"
    subprocess.run([*command, f"--gtest_filter={suites}"], env=os.environ | environment, check=True)


def run_suites(**environment):
    # The soak would measure the driver's own heap too, which grows with each load on Mesa 22.3.
    for program in ("vulkan_test", "backend_test"):
        command = [ROOT / "build/bin" / program, "--gtest_brief=1", "--gtest_filter=-FaultSweep.*:Soak.*"]
        subprocess.run(command, env=os.environ | {"TOSAVK_DEVICE": "software"} | environment, check=True)


@pytest.mark.full
@pytest.mark.parametrize("bits", [128, 512])
def test_other_subgroup_sizes(bits):
    run_suites(LP_NATIVE_VECTOR_WIDTH=str(bits))


@pytest.mark.full
def test_debians_older_lavapipe(tmp_path):
    if platform.freedesktop_os_release().get("VERSION_CODENAME") != "bookworm":
        pytest.skip("needs Debian 12's packages")
    # Unpacked, not installed, with whatever it needs that the system lacks.
    plan = [
        "apt-get",
        "install",
        "--simulate",
        "--reinstall",
        "--no-install-recommends",
        "mesa-vulkan-drivers",
    ]
    packages = re.findall(r"^Inst (\S+)", subprocess.check_output(plan, text=True), re.MULTILINE)
    subprocess.run(["apt-get", "download", *packages], cwd=tmp_path, check=True)
    for package in tmp_path.glob("*.deb"):
        subprocess.run(["dpkg", "--extract", package, tmp_path], check=True)
    (driver,) = tmp_path.rglob("libvulkan_lvp.so")
    manifest = tmp_path / "driver.json"
    description = {"api_version": "1.3.0", "library_path": str(driver)}
    manifest.write_text(json.dumps({"file_format_version": "1.0.0", "ICD": description}))
    run_suites(VK_DRIVER_FILES=str(manifest), LD_LIBRARY_PATH=str(driver.parent))
