import re
import subprocess
import sys

import numpy as np
import pytest

from examples.cases import ROOT

DEMO = ROOT / "examples/demo"

devices = pytest.mark.parametrize("options", [[], ["--without", "all"]], ids=["whole", "floor"])


@devices
def test_the_demo_labels_each_digit(options):
    shown = subprocess.check_output([sys.executable, DEMO / "demo.py", *options], text=True)
    assert re.findall(r"(\d) \(\d+\.\d%\)", shown) == list("0123456789")


@devices
def test_the_demo_model_agrees_with_pytorch(options, tmp_path):
    command = ["tosavk", "run", DEMO / "model.tosa", "-i", DEMO / "images.npy", "-o", tmp_path]
    subprocess.run([*command, *options], check=True)
    np.testing.assert_allclose(np.load(tmp_path / "output_0.npy"), np.load(DEMO / "probabilities.npy"), 1e-4)
