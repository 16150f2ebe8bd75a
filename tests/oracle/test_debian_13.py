"""Debian 13's lavapipe, whose LLVM 19 gets some selections wrong on processors with AVX-512."""

import json
import os
import subprocess

import pytest

from tests.drivers.debian import unpacked
from tests.oracle.conftest import ROOT


@pytest.mark.full
def test_kernels(tmp_path):
    libraries = unpacked("debian-13", ["trixie"], ["mesa-vulkan-drivers"]) / "usr/lib/x86_64-linux-gnu"
    description = {"api_version": "1.4.0", "library_path": str(libraries / "libvulkan_lvp.so")}
    (tmp_path / "driver.json").write_text(json.dumps({"file_format_version": "1.0.0", "ICD": description}))
    # It needs a newer C library than the system may have.
    path = f"{libraries}:{os.environ['TOSAVK_TOOLCHAIN']}/lib"
    loader = [libraries / "ld-linux-x86-64.so.2", "--library-path", path]
    environment = os.environ | {"VK_DRIVER_FILES": str(tmp_path / "driver.json"), "TOSAVK_DEVICE": "software"}
    devices = subprocess.check_output(
        [*loader, ROOT / "build/bin/tosavk", "devices"], env=environment, text=True
    )
    assert "Mesa 25.0" in devices
    subprocess.run([*loader, ROOT / "build/bin/kernels_test", "--gtest_brief=1"], env=environment, check=True)
