"""The systemd unit, in a guest that boots Debian's systemd and has the bundle installed as the manual says.

That guest plays the host. Its driver is SwiftShader, which is small.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from examples.cases import ROOT
from examples.vm.machine import Machine
from tests.drivers.debian import unpacked
from tests.oracle.test_drivers import swiftshader
from tests.vm.test_guest import DEMO
from tools.bundle import Bundle, add_programs

# It has a dot, and is too long to be part of a user's name.
INSTANCE = "web.example.org-0123456789abcdef"

# A service cannot have mounts of its own on the kernel's first file system.
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir /host && mount -t tmpfs -o size=90%,mode=755 tmpfs /host
tar -x -f /job/host.tar -C /host && rm /job/host.tar
cp -a /job /host && cp /bin/busybox /bin/tosavk /host/bin && chroot /host /bin/busybox --install -s /bin
exec switch_root /host /lib/systemd/systemd --unit=job.service
"""

FOLDERS = ["out", "proc", "sys", "dev", "run", "tmp", "var/tmp", "usr/local/bin", "usr/share/vulkan/icd.d"]
FILES = {
    "etc/passwd": "root:x:0:0::/:/bin/sh\nexporter:x:100:100::/:/bin/sh\nqemu:x:101:36::/:/bin/sh\n",
    "etc/group": "root:x:0:\nkvm:x:36:\nvideo:x:44:\nexporter:x:100:\nrender:x:105:\n",
    "etc/os-release": "ID=debian\n",
    "etc/machine-id": "0123456789abcdef0123456789abcdef\n",
    "etc/systemd/system/job.service": """[Unit]
DefaultDependencies=no
[Service]
WorkingDirectory=/job
StandardOutput=tty
TTYPath=/dev/ttyS0
ExecStart=/bin/sh -c 'sh -e script; echo $$? > /out/status; journalctl --no-pager -o cat -u tosavk-vhost@*'
ExecStopPost=/bin/sh -c '(stty raw && tar -c -C /out . >&0) <> /dev/ttyS1; poweroff -f'
""",
    "usr/bin/nvidia-smi": "#!/bin/sh\nmknod /dev/nvidiactl c 1 3\n",
}

SCRIPT = f"""
ln -s /opt/tosavk/bin/tosavk-vhost /usr/local/bin
cp /opt/tosavk/share/systemd/tosavk-vhost@.service /etc/systemd/system
unit=tosavk-vhost@{INSTANCE} run=/run/tosavk/{INSTANCE}

systemctl start $unit
test -S $run/socket
test -c /dev/nvidiactl
cat /proc/$(systemctl show --value -p MainPID $unit)/status > /out/process
su exporter -c "cat $run/metrics.prom" > /out/metrics
label="tosavk run --device virtio:$run/socket model.tosa -i images.npy -o"
su exporter -c "$label /tmp/refused" 2> /out/refusal && exit 1
su qemu -c "$label /tmp/first"

# It ends with its machine, and is there again for the next.
until [ $(systemctl show --value -p NRestarts $unit) = 1 ] && systemctl is-active $unit; do sleep 1; done
su qemu -c "$label /tmp/second"
cp -r /tmp/first /tmp/second /out
ls /var/cache/private/tosavk/{INSTANCE}/kernels > /out/cache

# With no GPU and no flag it fails, and so does starting it.
systemctl start tosavk-vhost@other && exit 1
systemctl stop tosavk-vhost@other $unit
test ! -e $run
"""


def write_host(root):
    shutil.copytree(unpacked("systemd", ["bookworm"], ["systemd"]), root, symlinks=True)
    add_programs(Bundle(root / "opt/tosavk", Path(os.environ["TOSAVK_TOOLCHAIN"]).resolve()))
    manifest = Path(swiftshader()["VK_DRIVER_FILES"])
    for folder in FOLDERS:
        (root / folder).mkdir(parents=True, exist_ok=True)
    (root / "tmp").chmod(0o1777)
    for path in manifest, manifest.with_name("libvk_swiftshader.so"):
        shutil.copy(path, root / "usr/share/vulkan/icd.d")

    unit = (ROOT / "rust/vhost/tosavk-vhost@.service").read_text()
    example = re.search(r'FLAGS="(--memory (\d+)G)"', unit)
    assert int(example[2]) + 2 < int(re.search(r"^MemoryMax=(\d+)G", unit, re.MULTILINE)[1])
    flags = f'FLAGS="{example[1]} --allow-software --run-time 1000 --load-time 1000"\n'
    for name, text in (FILES | {f"etc/tosavk/{INSTANCE}.conf": flags}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755 if "bin/" in name else 0o644)


@pytest.mark.full
def test_the_unit_serves_from_the_moment_that_it_has_started(tmp_path):
    write_host(tmp_path / "host")
    subprocess.run(
        ["tar", "--owner=0", "--group=0", "-cf", "host.tar", "-C", "host", "."], cwd=tmp_path, check=True
    )
    (tmp_path / "init").write_text(INIT)
    (tmp_path / "init").chmod(0o755)
    files = {"host.tar": tmp_path / "host.tar", "/init": tmp_path / "init"}
    files |= {name: DEMO / name for name in ("model.tosa", "images.npy")}
    with Machine(SCRIPT, files, ["--allow-software"]) as machine:
        out = machine.finish()
        status = (out / "process").read_text()
        assert "Seccomp:\t2" in status
        assert "Uid:\t0\t" not in status
        assert re.search(rf"^tosavk_memory_budget_bytes.* {8 << 30}$", (out / "metrics").read_text(), re.M)
        assert "Permission denied" in (out / "refusal").read_text()
        for run in "first", "second":
            assert np.load(out / run / "output_0.npy").argmax(1).tolist() == list(range(10))
        assert "tosavk-kernel" in (out / "cache").read_text()
