"""Files that earlier releases stored give the results that those releases gave. See write_files.py.

Release 0.1 has no folder: it wrote scales as 0.2 does, byte for byte, and the demo's model dates from it.
"""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import tosavk

MODELS = sorted(Path(__file__).parent.glob("*/*.tosa"))
STATELESS = [path for path in MODELS if path.stem != "variables"]  # A command runs a model only once.


def name(path):
    return f"{path.parent.name}-{path.stem}"


def arrays(path, role):
    with np.load(path.with_suffix(f".{role}.npz")) as stored:
        return list(stored.values())


def assert_old_results(results, path):
    for result, old in zip(results, arrays(path, "outputs"), strict=True):
        # Only the last bits of floating-point results may change.
        bound = 16 * np.finfo(old.dtype).eps * np.abs(old).max() if old.dtype.kind == "f" else 0
        np.testing.assert_allclose(result, old, rtol=0, atol=bound, strict=True)


@pytest.mark.parametrize("path", MODELS, ids=name)
def test_python(path):
    model, inputs = tosavk.load(path), arrays(path, "inputs")
    model.run(*inputs)
    assert_old_results(model.run(*inputs), path)


@pytest.mark.parametrize("path", STATELESS, ids=name)
def test_the_command_line(path, tmp_path):
    subprocess.run(["tosavk", "run", path, "-i", path.with_suffix(".inputs.npz"), "-o", tmp_path], check=True)
    assert_old_results([np.load(file) for file in sorted(tmp_path.glob("output_*.npy"))], path)
