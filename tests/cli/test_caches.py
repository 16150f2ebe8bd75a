"""Caches are private to their user."""

import os
from pathlib import Path

import pytest
import tosavk

from tests.cli.conftest import mode
from tests.samples.operands import PAIR

pytestmark = pytest.mark.posix


@pytest.fixture(params=["command line", "python"])
def load(request, cli):
    if request.param == "python":
        return lambda cache: tosavk.load("pair.tosa", tosavk.Device(cache=cache))
    return lambda cache: cli("run", *PAIR, "--cache", cache)


def modes(folder):
    return {mode(path) for path in Path(folder).iterdir()}


def test_a_new_cache(load):
    load("new/kernels")
    assert (mode("new"), mode("new/kernels"), modes("new/kernels")) == (0o700, 0o700, {0o600})


@pytest.mark.parametrize(
    ("name", "other", "expected"),
    [("tosavk", None, 0o700), ("tosavk", "notes", 0o755), ("mine", None, 0o755)],
)
def test_a_cache_that_was_open_to_others(load, name, other, expected):
    load(name)
    Path(name, "0123.tosavk-tuning").touch()
    for path in Path(name).iterdir():
        path.chmod(0o644)
    os.chmod(name, 0o755)
    Path(name, ".tosavk-scratch-killed").mkdir()
    if other:
        Path(name, other).touch()
    load(name)
    assert mode(name) == expected
    assert [path.name for path in Path(name).iterdir() if mode(path) != 0o600] == ([other] if other else [])
