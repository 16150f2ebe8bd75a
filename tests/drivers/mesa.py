"""Mesa's compilers for real GPUs, on a shim that plays the kernel's driver and executes nothing."""

import json
import os
import shutil
import subprocess
from typing import NamedTuple

from tests.drivers import intel_shim
from tests.drivers.debian import unpacked


class Chip(NamedTuple):
    driver: str
    shim: str
    settings: dict


CHIPS = {
    "polaris": Chip("radeon", "amdgpu", {"AMDGPU_GPU_ID": "polaris10"}),
    "rdna3": Chip("radeon", "amdgpu", {"AMDGPU_GPU_ID": "navi31"}),
    "rdna4": Chip("radeon", "amdgpu", {"AMDGPU_GPU_ID": "gfx1201"}),
    "adreno": Chip("freedreno", "freedreno", {"FD_GPU_ID": "740"}),
    "m1": Chip("asahi", "asahi", {}),
    "nvk": Chip("nouveau", "nouveau", {"NOUVEAU_CHIPSET": "172"}),
    "tiger-lake": Chip("intel", "intel", {"INTEL_STUB_GPU_PLATFORM": "tgl"}),
    "arc": Chip("intel", "intel", {"INTEL_STUB_GPU_PLATFORM": "dg2"}),
    "meteor-lake": Chip("intel", "intel", {"INTEL_STUB_GPU_PLATFORM": "mtl"}),
    "lunar-lake": Chip("intel", "intel", {"INTEL_STUB_GPU_PLATFORM": "lnl"}),
    "battlemage": Chip("intel", "intel", {"INTEL_STUB_GPU_PLATFORM": "bmg"}),
}


# By each driver's name for it.
SPILLS = ["Spilled VGPRs", "Scratch size", "STP Count", "Spills", "Spills to memory"]


def spills(kernel):
    counts = [kernel["statistics"][name] for name in SPILLS if name in kernel["statistics"]]
    assert counts, kernel
    return any(counts)


def launcher(chip):
    """The start of a command, and its environment, that give a program this chip as its only device."""
    driver, shim, settings = CHIPS[chip]
    packages = ["mesa-drm-shim", "mesa-vulkan-drivers"]
    root = unpacked("mesa-compilers", ["trixie", "trixie-backports"], packages, source="mesa")
    libraries = root / "usr/lib/x86_64-linux-gnu"
    shim_file = libraries / f"lib{shim}_noop_drm_shim.so"
    if shim == "intel" and not shim_file.exists():
        intel_shim.build(next(root.glob("mesa_*.orig.tar.?z")), shim_file)
    # These drivers need a newer C library than the system's, and the toolchain's libdrm would hide the shim.
    preloaded = [shim_file.name, "libdrm.so.2", "libdrm_amdgpu.so.1"]
    command = [
        *(libraries / "ld-linux-x86-64.so.2", "--library-path", libraries),
        *("--preload", " ".join(str(libraries / name) for name in preloaded)),
    ]
    environment = os.environ | settings
    environment["VK_DRIVER_FILES"] = str(root / f"usr/share/vulkan/icd.d/{driver}_icd.json")
    environment["MESA_SHADER_CACHE_DISABLE"] = "true"
    environment["INTEL_FORCE_PROBE"] = "*"  # Else the shim calls the parser of drirc files, which it lacks.
    return command, environment


def compile_on(chip, graphs, *, validate=False):
    """The device, and each kernel, as compile_elsewhere prints them."""
    command, environment = launcher(chip)
    command += [shutil.which("compile_elsewhere"), chip, *(["--validate"] if validate else []), *graphs]
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
    printed, status = done.stdout, done.returncode
    assert status == 0, f"after {printed[-1000:]}"
    lines = [json.loads(line) for line in printed.splitlines()]
    assert [line["fault"] for line in lines if "fault" in line] == []
    device, *kernels = lines
    return device, kernels
