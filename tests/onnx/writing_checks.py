"""ONNX files and their external data are never written over, and are read as one."""

import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import tosavk
from numpy.testing import assert_array_equal
from tosavk._runtime.info import open_model

import onnx
from tests.cli.conftest import cli, convert  # noqa: F401
from tests.onnx.graphs import parse

PARTS = 64


def save(name, value, size=512, rows=2):
    """It adds PARTS weights to its input, each full of `value`."""
    terms = ", ".join(f"w{i}" for i in range(PARTS))
    weights = {f"w{i}": np.full(size, value, "f4") for i in range(PARTS)}
    model = parse(f"(float[{rows}, 1] x) => (y) {{ y = Sum(x, {terms}) }}", **weights)
    onnx.save(onnx.load_from_string(model), f"{name}.onnx", save_as_external_data=True, location=name)


@pytest.mark.parametrize(
    "target", ["a.onnx", "a", "b.onnx", "b", pytest.param("link", marks=pytest.mark.posix)]
)
def test_no_model_or_its_data_is_replaced(convert, target):  # noqa: F811
    for name in "ab":
        save(name, 1)
    os.symlink("a", "link")
    assert target in convert.refuses("a.onnx", target)


def test_data_that_looks_like_text_is_known_as_a_source(convert):  # noqa: F811
    save("a", np.frombuffer(b"text", "f4")[0])
    assert "itself" in convert.refuses("a.onnx", "a")


def test_a_new_shape_needs_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("a", 1, rows="rows")
    model = tosavk.load("a.onnx")
    for name in "a", "a.onnx":
        os.truncate(name, 0)
    assert_array_equal(model.run(np.zeros((3, 1), "f4"))[0], np.full((3, 512), PARTS))


@pytest.mark.parametrize("in_place", [True, pytest.param(False, marks=pytest.mark.posix)])
def test_data_that_changes_meanwhile_is_never_mixed(tmp_path, monkeypatch, in_place):
    monkeypatch.chdir(tmp_path)
    for value, name in enumerate("abc"):
        save(name, value, size=8192, rows="rows")
    done = threading.Event()

    def change():
        while not done.wait(0.005):
            for name in "bc":
                shutil.copy(name, "a" if in_place else "new")
                if not in_place:
                    Path("new").replace("a")

    writer, models = threading.Thread(target=change), []
    writer.start()
    try:
        for _ in range(40):
            try:
                models.append(tosavk.load("a.onnx"))
            except tosavk.InvalidModelError as error:
                assert "has changed" in str(error) or "too few" in str(error)
    finally:
        done.set()
        writer.join()
    for model in [*models, tosavk.load("a.onnx")]:
        assert model.run(np.zeros((1, 1), "f4"))[0][0, 0] in (0, PARTS, 2 * PARTS)


@pytest.mark.parametrize("last", [1, 2])
def test_weights_that_are_read_in_blocks_are_told_apart(tmp_path, device, last):
    # All but their last 256 KiB are alike, and each such block holds one value.
    w, v = (np.repeat(np.float32([1, 1, end]), 1 << 16) for end in (last, 3))
    model = parse("(float[1] x) => (y, z) { y = Add(x, w)  z = Add(x, v) }", w=w, v=v)
    tosavk.convert(model, tmp_path / "m.tosa", split=True)
    assert_array_equal(tosavk.load(tmp_path / "m.tosa", device).run(np.zeros(1, "f4")), [w, v])


@pytest.mark.posix  # Windows shortens no file that is mapped.
def test_a_table_of_indices_that_is_cut_off_gives_an_error(tmp_path, device):
    # The compiler reads it, to learn whether the second Gather needs a check.
    text = "(int32[1] i, float[9] x) => (y) { j = Gather(table, i)  y = Gather(x, j) }"
    tosavk.convert(parse(text, table=np.arange(1 << 17, dtype="i4") % 9), tmp_path / "m.tosa", split=True)
    opened = open_model(tmp_path / "m.tosa")
    assert tosavk.load(opened, device).run(np.int32([100_000]), np.arange(9, dtype="f4"))[0] == 1
    os.truncate(tmp_path / "m.tosa.safetensors", 0)
    with pytest.raises(tosavk.InvalidModelError, match="has changed"):
        tosavk.load(opened, device)
