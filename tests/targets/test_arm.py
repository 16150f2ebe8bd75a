"""The wheel and the C++ suites for Linux on Arm, under qemu-user on Arm's own build of lavapipe."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.drivers.debian import unpacked
from tests.install.outside import DEMO, assert_demo_result
from tests.targets.building import built
from tests.targets.exchange import check_exchange
from tests.vm.test_guest import PATIENT
from tools.targets import ROOT, TARGETS, run

pytestmark = pytest.mark.full

TARGET = TARGETS["linux-aarch64"]
REQUIREMENTS = ROOT / "tests/onnx/requirements.txt"
SUITES = ["base", "onnx", "compiler", "backend"]


@pytest.fixture(scope="module")
def build():
    return built(TARGET.name, SUITES)


@pytest.fixture(scope="module")
def wheel(build):
    (path,) = build.glob(f"dist/tosavk-*-{TARGET.tag}.whl")
    return path


@pytest.fixture(scope="module")
def environment(build, wheel, tmp_path_factory):
    """Its path starts with the installed wheel's commands, Arm's `python`, a guest and the suites."""
    run("cmake", "--build", build, "--target", "tosavk_static")
    folder = tmp_path_factory.mktemp("arm")
    packages, scripts = folder / "packages", folder / "bin"
    platform = [
        "--platform",
        "manylinux_2_28_aarch64",
        "--platform",
        "manylinux2014_aarch64",
        "--python-version",
        "3.12",
        "--only-binary",
        ":all:",
    ]
    install = ["install", "--quiet", "--target", packages, *platform, wheel, "--requirement", REQUIREMENTS]
    run(sys.executable, "-m", "pip", *install)

    qemu = unpacked("qemu-user", ["trixie"], ["qemu-user"], alone=True) / "usr/bin/qemu-aarch64"
    root = unpacked(
        "mesa-arm64", ["trixie", "trixie-backports"], ["mesa-vulkan-drivers"], architecture="arm64"
    )
    libraries = root / "usr/lib/aarch64-linux-gnu"
    python = TARGET.folder / "python"
    emulate = [qemu, "-L", root / "usr", "-E", f"LD_LIBRARY_PATH={libraries}"]
    emulate += ["-E", f"PYTHONHOME={python}", "-E", f"PYTHONPATH={packages}"]
    scripts.mkdir()
    paths = [python / "bin/python", *packages.glob("tosavk/bin/*"), *build.glob("bin/*_test")]
    programs = {path.name: path for path in paths} | {"guest": build / "static/tosavk"}
    for name, program in programs.items():
        # Each is told that it is its script, so that it can start itself again with no help from the kernel.
        script = scripts / name
        script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, emulate))} -0 "$0" "{program}" "$@"\n')
        script.chmod(0o755)

    return {name: value for name, value in os.environ.items() if not name.startswith("VK_")} | {
        "PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}",
        "TOSAVK_VULKAN_LOADER": str(libraries / "libvulkan.so.1"),
        "VK_DRIVER_FILES": str(root / "usr/share/vulkan/icd.d/lvp_icd.json"),
        "TOSAVK_TEST_VALIDATION": "0",  # It would find what it does on the host, many times slower.
    }


@pytest.fixture(scope="module")
def arm(environment):
    def call(*command, cwd=ROOT):
        return subprocess.check_output(command, cwd=cwd, env=environment, text=True)

    assert call("python", "-c", "import platform; print(platform.machine())") == "aarch64\n"
    return call


def test_the_wheel_earns_its_tag(wheel):
    show = [ROOT / "dev", "python", ROOT / "tools/wheel-requirements.txt", "-m", "auditwheel", "show", wheel]
    verdict = " ".join(subprocess.check_output(show, text=True).split())
    glibc = re.search(r'consistent with the following platform tag: "manylinux_2_(\d+)_aarch64"', verdict)
    assert glibc and int(glibc[1]) <= 28, verdict


def test_no_binary_searches_the_builders_folders(wheel, tmp_path):
    shutil.unpack_archive(wheel, tmp_path, "zip")
    binaries = [*tmp_path.glob("tosavk/bin/*"), *tmp_path.rglob("*.so*")]
    search_paths = subprocess.check_output(["patchelf", "--print-rpath", *binaries], text=True)
    assert search_paths.split() == ["$ORIGIN/../lib"]  # The daemon's.


@pytest.mark.parametrize("suite", SUITES)
def test_cpp(environment, suite):
    subprocess.run([f"{suite}_test", "--gtest_brief=1"], cwd=ROOT, env=environment, check=True)


def test_part_of_the_importers_checks(environment):
    command = ["python", "-m", "pytest", "-p", "no:cacheprovider", "tests/onnx/meaning_checks.py"]
    subprocess.run(command, cwd=ROOT, env=environment, check=True)


def test_the_demo(arm):
    assert re.findall(r"(\d) \(\d+\.\d%\)", arm("python", "examples/demo/demo.py")) == list("0123456789")


def test_part_of_the_operator_sample(arm, sample, oracle, tmp_path):
    arm("python", "tests/oracle/run.py", sample, tmp_path / "results.zip", "--poison", "--every=12")
    oracle("judge.py", sample, tmp_path / "results.zip")


def test_the_plugin_in_onnx_runtime(arm, tmp_path):
    script = """
import numpy, onnx, onnxruntime, tosavk.ort
text = '<ir_version: 10, opset_import: ["": 21]> main (float[2, 2] x) => (float[2, 2] y) { y = MatMul(x, x) }'
options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
tosavk.ort.install(device="software")
session = onnxruntime.InferenceSession(onnx.parser.parse_model(text).SerializeToString(), options, [])
print(session.run(None, {"x": numpy.float32([[1, 2], [3, 4]])})[0].tolist())
"""
    assert arm("python", "-c", script, cwd=tmp_path) == "[[7.0, 10.0], [15.0, 22.0]]\n"


def test_the_daemon_serves_the_guests_program(arm, environment, tmp_path):
    # qemu-user has no seccomp.
    serve = ["tosavk-vhost", "--socket", "socket", "--sandbox", "off", *PATIENT]
    with subprocess.Popen(serve, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True) as host:
        try:
            assert any("serving" in line for line in host.stderr)
            demo = [DEMO / "model.tosa", "-i", DEMO / "images.npy"]
            arm("guest", "run", *demo, "-o", "out", "--device", f"virtio:{tmp_path}/socket", cwd=tmp_path)
        finally:
            host.kill()
    assert_demo_result(np.load(tmp_path / "out/output_0.npy"))


def test_converted_files_run_on_arm_and_x86_alike(arm, tmp_path):
    check_exchange(lambda *arguments, cwd: arm("tosavk", *arguments, cwd=cwd), tmp_path)
