"""The operator sample, the demo and the C++ suites on other software drivers."""

import json
import platform
import re
import subprocess
import sys

import pytest

from tests.drivers.debian import unpacked
from tests.oracle.conftest import ROOT

LAVAPIPES = ["4-lanes", "16-lanes", "debian"]


@pytest.fixture(scope="module")
def debian(tmp_path_factory):
    """Debian 12's lavapipe, unpacked and not installed, with whatever it needs that the system lacks."""
    if platform.freedesktop_os_release().get("VERSION_CODENAME") != "bookworm":
        pytest.skip("needs Debian 12's packages")
    folder = tmp_path_factory.mktemp("debian")
    plan = [
        "apt-get",
        "install",
        "--simulate",
        "--reinstall",
        "--no-install-recommends",
        "mesa-vulkan-drivers",
    ]
    packages = re.findall(r"^Inst (\S+)", subprocess.check_output(plan, text=True), re.MULTILINE)
    subprocess.run(["apt-get", "download", *packages], cwd=folder, check=True)
    for package in folder.glob("*.deb"):
        subprocess.run(["dpkg", "--extract", package, folder], check=True)
    (driver,) = folder.rglob("libvulkan_lvp.so")
    description = {"api_version": "1.3.0", "library_path": str(driver)}
    (folder / "driver.json").write_text(json.dumps({"file_format_version": "1.0.0", "ICD": description}))
    return {"VK_DRIVER_FILES": str(folder / "driver.json"), "LD_LIBRARY_PATH": str(driver.parent)}


def swiftshader():
    root = unpacked("swiftshader", ["bookworm"], ["chromium-common"], alone=True)
    return {"VK_DRIVER_FILES": str(root / "usr/lib/chromium/vk_swiftshader_icd.json")}


# Eight lanes is lavapipe's own choice on most processors, and so what the other tests run on.
@pytest.fixture(
    params=["swiftshader", *(pytest.param(name, marks=pytest.mark.full) for name in LAVAPIPES)], autouse=True
)
def driver(request, monkeypatch):
    if request.param == "swiftshader":
        environment, sign = swiftshader(), "SwiftShader"
    elif request.param == "debian":
        environment, sign = request.getfixturevalue("debian"), "Mesa 22.3"
    else:
        bits = 32 * int(request.param.removesuffix("-lanes"))
        environment, sign = {"LP_NATIVE_VECTOR_WIDTH": str(bits)}, f"{bits} bits"
    for name, value in (environment | {"TOSAVK_DEVICE": "software"}).items():
        monkeypatch.setenv(name, value)
    assert sign in subprocess.check_output(["tosavk", "devices"], text=True)


def test_demo():
    shown = subprocess.check_output([sys.executable, ROOT / "examples/demo/demo.py"], text=True)
    assert re.findall(r"(\d) \(\d+\.\d%\)", shown) == list("0123456789")


@pytest.mark.full
def test_sample(sample, judge):
    assert "over 388 rows" in judge(sample, "--poison")


def test_part_of_the_sample(sample, judge):
    judge(sample, "--poison", "--validate", "--only=/(sigmoid|erf|matmul|reduce_sum)/", "--every=2")


@pytest.mark.full
@pytest.mark.parametrize("program", ["vulkan_test", "kernels_test", "backend_test"])
@pytest.mark.parametrize("driver", LAVAPIPES, indirect=True)
def test_suite(program):
    # The soak would measure the driver's own heap too, which grows with each load on Mesa 22.3.
    command = [ROOT / "build/bin" / program, "--gtest_brief=1", "--gtest_filter=-FaultSweep.*:Soak.*"]
    subprocess.run(command, cwd=ROOT, check=True)
