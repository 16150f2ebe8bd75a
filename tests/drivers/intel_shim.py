"""Debian leaves Intel's drm-shim out of its package, so it is built from Debian's source of the same Mesa."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.drivers.debian import unpacked

# The shim replaces functions of the driver's C library, so it needs that library's headers.
TOOLS = ["libc6-dev", "linux-libc-dev", "libdrm-dev", "python3-mako", "python3-markupsafe"]

GENERATORS = [
    ["gen_wa_helpers.py", "mesa_defs.json", "intel_wa.h", "intel_wa.c"],
    ["intel_device_info_gen_h.py", "intel_device_info_gen.h"],
]
SOURCES = {
    "c11/impl": "threads_posix",
    "drm-shim": "device drm_shim",
    "intel/dev": "i915/intel_device_info intel_device_info intel_wa",
    "intel/tools": "intel_noop_drm_shim",
    "util": "anon_file futex hash_table log os_misc ralloc set simple_mtx u_call_once u_debug u_process vma",
}
# What Mesa's own build would find on Linux.
FEATURES = (
    "ENDIAN_H FUNC_ATTRIBUTE_VISIBILITY LINUX_FUTEX_H MEMFD_CREATE PROGRAM_INVOCATION_NAME PTHREAD "
    "SC_PHYS_PAGES SECURE_GETENV STRUCT_TIMESPEC SYSCONF"
)


def build(archive, shim):
    tools = unpacked("shim-tools", ["trixie"], TOOLS, alone=True) / "usr"
    with tempfile.TemporaryDirectory(dir=shim.parent) as folder:
        mesa = Path(folder)
        subprocess.run(["tar", "--extract", "--strip-components=1", "--file", archive], cwd=mesa, check=True)
        with_mako = os.environ | {"PYTHONPATH": str(tools / "lib/python3/dist-packages")}
        for arguments in GENERATORS:
            subprocess.run(
                [sys.executable, *arguments], cwd=mesa / "src/intel/dev", env=with_mako, check=True
            )
        headers = ["include", "src", "src/intel", "src/intel/dev"]
        headers += [tools / "include" / part for part in ("", "x86_64-linux-gnu", "libdrm")]
        command = [
            *(os.environ["CC"], "-shared", "-fPIC", "-fvisibility=hidden", "-w", "-DNDEBUG", "-D_GNU_SOURCE"),
            # Those sources name more of Mesa, in functions that the shim never calls.
            *("-ffunction-sections", "-Wl,--gc-sections,-z,lazy"),
            *(f"-DHAVE_{name}" for name in FEATURES.split()),
            *(f"-I{path}" for path in headers),
            *(f"src/{part}/{name}.c" for part, names in SOURCES.items() for name in names.split()),
        ]
        subprocess.run([*command, "-o", shim.name], cwd=mesa, check=True)
        (mesa / shim.name).rename(shim)
