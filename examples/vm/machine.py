"""A Linux guest under QEMU with a daemon of its own, which runs one shell script and has no network."""

import functools
import os
import shutil
import subprocess
import tarfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from examples.vm.daemon import ROOT, Daemon
from examples.vm.packages import unpacked

STATIC_PROGRAM = ROOT / "build/static/tosavk"
_PATIENCE = 1200  # Seconds. An emulated guest on a software driver is slow.

# The second serial port carries /out to the host.
_INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /out
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
cd /job && sh -e script
echo $? > /out/status
(stty raw && tar -c -C /out . >&0) <> /dev/ttyS1
poweroff -f
"""


@functools.cache
def build() -> None:
    subprocess.run([ROOT / "dev", "build", "tosavk_static"], check=True)


class Machine:
    """Boots on entry. The keys of `files` are paths from the folder of `script`. `flags` are the daemon's."""

    def __init__(self, script: str, files: Mapping[str, Path], flags: Sequence[str] = ()) -> None:
        build()
        self._packages = unpacked()
        self._script, self._files = script, files
        self.daemon = Daemon(flags)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.folder = stack.enter_context(self.daemon).folder
            self._write_initrd()
            self.qemu = stack.enter_context(self._start())
            stack.callback(self.qemu.kill)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def read(self, name: str) -> str:
        """The guest's "console", or the daemon's "log" or "metrics", so far."""
        return self.daemon.read(name)

    def wait_until(self, condition: Callable[[], object]) -> None:
        end = time.monotonic() + _PATIENCE
        while True:
            has_ended = any(process.poll() is not None for process in (self.qemu, self.daemon.process))
            if condition():
                return
            if has_ended or time.monotonic() > end:
                raise self._failure("the machine ended early, or is stuck")
            time.sleep(0.05)

    def tell_qemu(self, command: str) -> None:
        """Such as "stop" or "cont"."""
        assert self.qemu.stdin
        self.qemu.stdin.write(f"{command}\n".encode())

    def finish(self) -> Path:
        """Waits for the script to succeed, and gives a folder with what it wrote to /out."""
        if self.qemu.wait(_PATIENCE) or self.daemon.process.wait(_PATIENCE) or not self.read("out.tar"):
            raise self._failure("the machine failed")
        with tarfile.open(self.folder / "out.tar") as archive:
            archive.extractall(self.folder / "out", filter="data")
        if self.read("out/status").strip() != "0":
            raise self._failure("the guest's script failed")
        return self.folder / "out"

    def _failure(self, cause: str) -> RuntimeError:
        return RuntimeError(f"{cause}\n{self.read('console')}{self.read('log')}")

    def _write_initrd(self) -> None:
        busybox = next(self._packages.glob("**/bin/busybox"))
        files = {"/bin/busybox": busybox, "/bin/tosavk": STATIC_PROGRAM, **self._files}
        root = self.folder / "root"
        (root / "job").mkdir(parents=True)
        (root / "job/script").write_text(self._script)
        (root / "init").write_text(_INIT)
        (root / "init").chmod(0o755)
        for name, source in files.items():
            copy = root / Path("/job", name).relative_to("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, copy)
        names = b"".join(bytes(path.relative_to(root)) + b"\n" for path in sorted(root.rglob("*")))
        with (self.folder / "initrd").open("wb") as initrd:
            subprocess.run(
                [busybox, "cpio", "-o", "-H", "newc"], cwd=root, input=names, stdout=initrd, check=True
            )
        shutil.rmtree(root)

    def _start(self) -> subprocess.Popen[bytes]:
        packages = self._packages.resolve()
        # The initrd is in memory twice while the kernel unpacks it.
        megabytes = 256 + 3 * (self.folder / "initrd").stat().st_size // 2**20
        options = f"""
            -machine q35,memory-backend=ram -accel tcg -cpu max -m {megabytes}
            -object memory-backend-memfd,id=ram,size={megabytes}M,share=on
            -nodefaults -nic none -display none -no-reboot -monitor stdio
            -serial file:console -serial file:out.tar -initrd initrd
            -chardev socket,id=accel,path=socket
            -device vhost-user-blk-pci,chardev=accel,num-queues=1,disable-legacy=on
        """.split()
        kernel = ["-kernel", str(next(packages.glob("boot/vmlinuz-*")))]
        # A kernel with virtio built in would take the device for a disk.
        kernel += [
            "-append",
            "console=ttyS0 quiet panic=-1 hugepages=1 initcall_blacklist=virtio_pci_driver_init",
        ]
        firmware = ["-L", f"{packages}/usr/share/qemu", "-L", f"{packages}/usr/share/seabios"]
        libraries = f"{packages}/usr/lib/x86_64-linux-gnu"
        environment = {
            "LD_LIBRARY_PATH": f"{libraries}:{packages}/lib/x86_64-linux-gnu",
            "QEMU_MODULE_DIR": f"{libraries}/qemu",
        }
        return subprocess.Popen(
            [f"{packages}/usr/bin/qemu-system-x86_64", *options, *kernel, *firmware],
            cwd=self.folder,
            env=os.environ | environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
        )
