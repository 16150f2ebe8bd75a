"""Files that are not regular: pipes, devices and links."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.samples.operands import A, B

pytestmark = pytest.mark.posix

TRACE = ["bench", "two_products.tosa", "--warmup", 0, "-n", 1, "--trace"]


def dispatches(trace):
    return sum(event["ph"] == "X" for event in json.loads(trace)["traceEvents"])


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_an_input_from_a_pipe(cli, name):
    np.savez_compressed("a.npz", a=A)
    with subprocess.Popen(["cat", name], stdout=subprocess.PIPE) as source:
        cli("run", "pair.tosa", "-i", "/dev/stdin", "b.npy", "-o", "out", stdin=source.stdout)
    assert_array_equal(np.load("out/output_0.npy"), A - B)


def test_an_input_that_never_ends_is_refused(cli):
    assert "neither" in cli.fails(2, "run", "scalar.tosa", "-i", "/dev/zero")
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as source:
        assert "far more" in cli.fails(2, "run", "scalar.tosa", "-i", "/dev/stdin", stdin=source.stdout)


def test_a_trace_goes_into_a_fifo(cli):
    os.mkfifo("trace")
    with ThreadPoolExecutor() as pool, open("trace", "r+b", buffering=0) as writer:
        trace = pool.submit(Path("trace").read_text)
        cli(*TRACE, "trace")
        writer.close()
    assert Path("trace").is_fifo()
    assert dispatches(trace.result()) == 2


@pytest.mark.parametrize("exists", [True, False])
def test_a_trace_goes_through_links(cli, exists):
    Path("links").mkdir()
    Path("links/first").symlink_to("second")
    Path("links/second").symlink_to("../kept.json")
    if exists:
        Path("kept.json").write_text("earlier")
    cli(*TRACE, "links/first")
    assert [path.is_symlink() for path in Path("links").iterdir()] == [True, True]
    assert dispatches(Path("kept.json").read_text()) == 2


@pytest.mark.linux
def test_a_destination_that_cannot_take_it(cli):
    Path("loop").symlink_to("loop")
    assert "symbolic links" in cli.fails(2, *TRACE, "loop")
    assert "No space" in cli.fails(2, *TRACE, "/dev/full")
