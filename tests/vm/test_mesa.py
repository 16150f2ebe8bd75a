"""The confined daemon on Mesa's drivers for real GPUs, whose shim executes nothing."""

import subprocess

import pytest

from examples.vm.daemon import built
from tests.drivers.mesa import CHIPS, launcher

# One for each driver.
ONE_OF_EACH = {chip.driver: name for name, chip in CHIPS.items()}.values()


def verdict(chip, folder, sandbox):
    """Its first line, which comes after it has compiled and submitted kernels to measure the device."""
    command, environment = launcher(chip)
    command += [built(), "--socket", "socket", "--sandbox", sandbox]
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as daemon:
        line = next(line for line in daemon.stderr if line.startswith("tosavk-vhost: "))
        daemon.terminate()
    return line


@pytest.mark.full
@pytest.mark.parametrize("chip", ONE_OF_EACH)
def test_a_driver_gets_as_far_as_without_the_sandbox(chip, tmp_path):
    confined = verdict(chip, tmp_path, "required")
    assert confined == verdict(chip, tmp_path, "off")
    # Some drivers wait for timestamps that the shim never writes.
    assert "serving" in confined or "while reading timestamps" in confined
