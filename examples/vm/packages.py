"""QEMU, a kernel and a shell for a guest, from the packages of the system's own apt sources.

They are unpacked into a folder, so nothing is installed and no root is needed.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# Debian's kernel for virtual machines, and Ubuntu's.
KERNELS = ["linux-image-cloud-amd64", "linux-image-virtual"]


def unpacked() -> Path:
    """The root of the packages' files: TOSAVK_VM, or `vm` in the toolchain. It is filled if it is missing."""
    root = Path(os.environ.get("TOSAVK_VM") or Path(os.environ["TOSAVK_TOOLCHAIN"], "vm"))
    if not root.exists():
        if platform.machine() != "x86_64" or not shutil.which("apt-get"):
            sys.exit(
                "Setting up a guest needs apt on x86-64. docs/virtual-machines.md has the steps by hand."
            )
        print(f"Unpacking QEMU and a kernel into {root}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=root.parent) as staging:
            _unpack(Path(staging).resolve()).rename(root)
    return root


def _unpack(staging: Path) -> Path:
    for folder in ("lists/partial", "archives/partial"):
        (staging / folder).mkdir(parents=True)

    def apt(tool: str, *arguments: str) -> str:
        own_state = [
            f"-oDir::State::Lists={staging}/lists",
            f"-oDir::Cache={staging}",
            "-oDebug::NoLocking=1",
        ]
        command = [tool, "-qq", *own_state, "-oAPT::Sandbox::User=root", *arguments]
        return subprocess.check_output(command, cwd=staging / "archives", text=True)

    apt("apt-get", "update")
    images = re.findall(r"Depends: (linux-image-\d\S+)", apt("apt-cache", "depends", *KERNELS))
    if not images:
        sys.exit(f"The system's apt sources have none of {', '.join(KERNELS)}.")
    # The first brings the libraries that the system lacks, and the second even what it has.
    apt("apt-get", "install", "--yes", "--download-only", "--no-install-recommends", "qemu-system-x86")
    qemu = ["qemu-system-x86", "qemu-system-common", "qemu-system-data", "seabios"]
    apt("apt-get", "download", *qemu, "busybox-static", images[0])

    root = staging / "root"
    for package in staging.glob("archives/*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
    return root
