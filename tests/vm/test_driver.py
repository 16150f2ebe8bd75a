"""tosavk's own PCI driver, in a guest that has not prepared the device for it, or forbids it."""

import numpy as np
import pytest

from examples.vm.machine import Machine
from tests.vm.test_guest import DEMO, PATIENT

SCRIPT = r"""
device=$(dirname $(grep -l 0x1042 /sys/bus/pci/devices/*/device))
label="tosavk run --device virtio model.tosa -i images.npy"
refused() { name=$1; shift; if "$@" 2> /out/$name; then return 1; fi; }

# As after a hot-plug: the command register is clear, so the device answers at no address.
printf '\0\0' | dd of=$device/config bs=2 seek=2 conv=notrunc
$label -o /out

mkdir -p /etc && echo user:x:100:100::/:/bin/sh > /etc/passwd && chmod 755 / /job
refused user su user -c "$label"
echo 0 > /proc/sys/vm/nr_hugepages
refused pages $label
mount -t securityfs none /sys/kernel/security && echo integrity > /sys/kernel/security/lockdown
refused lockdown $label
"""

CAUSES = {
    "user": "only root can use the device",
    "pages": "no free huge page",
    "lockdown": "a kernel in lockdown",
}


@pytest.mark.full
def test_it_enables_the_device_and_names_what_stops_it():
    with Machine(SCRIPT, {name: DEMO / name for name in ("model.tosa", "images.npy")}, PATIENT) as machine:
        out = machine.finish()
        assert np.load(out / "output_0.npy").argmax(1).tolist() == list(range(10))
        for name, cause in CAUSES.items():
            assert cause in (out / name).read_text()
