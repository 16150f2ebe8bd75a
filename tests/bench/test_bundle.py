import os
import re
import subprocess
import sys

import numpy as np
import pytest

from examples.cases import ROOT


@pytest.mark.full
def test_a_bundle_runs_the_demo_elsewhere_with_nothing_but_a_driver(tmp_path):
    archive, home = tmp_path / "bundle.tar.xz", tmp_path / "a host"
    subprocess.run([sys.executable, ROOT / "tools/bundle.py", "-o", archive], check=True)
    home.mkdir()
    subprocess.run(["tar", "xf", archive], cwd=home, check=True)
    bundle = home / "tosavk"
    bare = {"HOME": str(home), "VK_DRIVER_FILES": os.environ["VK_ADD_DRIVER_FILES"]}

    for binary in "bin/tosavk", "bin/tosavk-vhost", "lib/libtosavk.so.0":
        listing = subprocess.check_output(
            ["ldd", bundle / binary], env=bare | {"PATH": os.defpath}, text=True
        )
        assert "not found" not in listing
        assert not re.search(f"{re.escape(os.environ['TOSAVK_TOOLCHAIN'])}|{re.escape(str(ROOT))}", listing)

    command = [bundle / "bin/tosavk", "run", "model.tosa", "-i", "images.npy", "-o", home]
    subprocess.run(command, cwd=bundle / "examples/demo", env=bare, check=True)
    assert np.load(home / "output_0.npy").argmax(1).tolist() == list(range(10))

    command = [bundle / "bin/tosavk-vhost", "--socket", "socket", "--allow-software", "--run-time", "1000"]
    with subprocess.Popen(command, cwd=home, env=bare, stderr=subprocess.PIPE, text=True) as daemon:
        assert "serving" in daemon.stderr.readline()
        command = [bundle / "guest/tosavk", "run", "model.tosa", "-i", "images.npy", "-o", home / "guest"]
        status = subprocess.call(
            [*command, f"--device=virtio:{home}/socket"], cwd=bundle / "examples/demo", env={}
        )
        daemon.terminate()
    assert status == 0
    assert np.load(home / "guest/output_0.npy").argmax(1).tolist() == list(range(10))
