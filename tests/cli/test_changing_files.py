"""A model's file that changes between its opening and its load gives an error, or the model as it was."""

import os
import shutil
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
import tosavk
from numpy.testing import assert_array_equal
from tosavk._runtime.info import open_model

from tests.samples.operands import DENSE_RESULT, DENSE_X, FLOATS, SCALED_RESULT, scaled_model


def rewrite(path):
    with open(path, "r+b") as file:
        file.seek(500_000)
        file.write(bytes(100_000))


def rewrite_and_keep_the_time(path):
    before = os.stat(path)
    rewrite(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def replace(path):
    Path("new").write_text("another")
    os.replace("new", path)


def not_on_windows(change):
    """Windows refuses to shorten a file that is mapped, and Python there to replace one that is open."""
    return pytest.param(change, marks=pytest.mark.posix)


WRITES = [rewrite, rewrite_and_keep_the_time, not_on_windows(lambda path: os.truncate(path, 0))]
OTHER_CHANGES = [
    not_on_windows(replace),
    os.unlink,
    lambda path: os.rename(path, "moved"),
    lambda path: os.link(path, "linked"),
    lambda path: os.chmod(path, 0o400),
]


@pytest.fixture(params=["split", "large"])
def weights(request, cli):
    """The file that holds the weights of m.tosa."""
    np.save("x.npy", DENSE_X)
    if request.param == "split":
        cli("convert", "dense.tosa", "m.tosa", "--split")
        return "m.tosa.safetensors"
    os.truncate(shutil.copy("dense.tosa", "m.tosa"), 256 << 20)
    return "m.tosa"


@pytest.mark.parametrize("write", WRITES)
def test_python_gives_an_error(weights, write):
    opened, device = open_model("m.tosa"), tosavk.Device()
    loaded = tosavk.load(opened, device)
    write(weights)
    # The first device has the weights already, and the second must upload them.
    for use in lambda: tosavk.load(opened, device), lambda: tosavk.load(opened, tosavk.Device()):
        with pytest.raises(tosavk.InvalidModelError, match=f'{weights}" has changed'):
            use()
    with pytest.raises(tosavk.InvalidModelError, match="has changed"):
        opened.save("copy.tosa")
    assert not list(Path().glob("copy*"))
    assert_array_equal(loaded.run(DENSE_X)[0], DENSE_RESULT, strict=True)


@pytest.mark.posix
@pytest.mark.parametrize("write", WRITES)
def test_the_command_line_gives_an_error(weights, write):
    os.mkfifo("pipe")
    with subprocess.Popen(["tosavk", "run", "m.tosa", "-i", "pipe"], stderr=subprocess.PIPE) as process:
        # It opens its inputs after the model.
        with open("pipe", "wb") as pipe:
            write(weights)
            pipe.write(Path("x.npy").read_bytes())
        assert f'{weights}" has changed'.encode() in process.stderr.read()
    assert process.returncode == 3


@pytest.mark.parametrize("change", OTHER_CHANGES)
def test_a_file_that_keeps_its_bytes_still_serves(weights, change):
    opened = open_model("m.tosa")
    change(weights)
    assert_array_equal(tosavk.load(opened, tosavk.Device()).run(DENSE_X)[0], DENSE_RESULT, strict=True)


def test_a_large_file_keeps_its_scales(cli, samples):
    size = 256 << 20
    crc = zlib.crc32((samples / "reverse_int8.tosa").read_bytes().ljust(size, b"\0"))
    os.truncate(scaled_model(samples, Path(), model_crc32=crc), size)
    assert_array_equal(tosavk.load("model.tosa").run(FLOATS)[0], SCALED_RESULT, strict=True)
