"""Split models: a graph whose large constants are inputs, beside a safetensors file of them."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tosavk
from numpy.testing import assert_array_equal

from tests.samples.operands import (
    DENSE_OFFSETS,
    DENSE_RESULT,
    DENSE_WEIGHTS,
    DENSE_X,
    FLOATS,
    SCALED_RESULT,
    scaled_model,
)

GRAPH, WEIGHTS = Path("split.tosa"), Path("split.tosa.safetensors")


@pytest.fixture
def split(cli):
    np.save("x.npy", DENSE_X)
    cli("convert", "dense.tosa", GRAPH, "--split")
    return cli


def replace(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))


def test_it_gives_the_whole_models_results(split):
    assert GRAPH.stat().st_size < 16 << 10
    assert [entry["name"] for entry in split.json("inspect", GRAPH, "--plan")["inputs"]] == ["x"]
    assert_array_equal(split.output(GRAPH, "-i", "x.npy"), DENSE_RESULT, strict=True)
    assert_array_equal(tosavk.load(GRAPH).run(DENSE_X)[0], DENSE_RESULT, strict=True)


def test_the_weights_are_safetensors_in_the_order_of_reading(split):
    file = WEIGHTS.read_bytes()
    start = 8 + int.from_bytes(file[:8], "little")
    header, end = json.loads(file[8:start]), 0
    assert header.pop("__metadata__") == {"tosavk_version": "1"}
    for entry, expected in zip(header.values(), [DENSE_OFFSETS, DENSE_WEIGHTS], strict=True):
        begin, end = end, end + expected.nbytes
        assert entry == {"dtype": "F32", "shape": list(expected.shape), "data_offsets": [begin, end]}
        assert file[start + begin : start + end] == expected.tobytes()
    assert len(file) == start + end


def test_without_its_marks_it_is_a_plain_graph(split):
    for _ in range(2):
        replace(GRAPH, b"tosavk-weight:", b"another-tool's")
    assert_array_equal(tosavk.load(GRAPH).run(DENSE_X, DENSE_OFFSETS, DENSE_WEIGHTS)[0], DENSE_RESULT)


def test_python_writes_the_same_files(split):
    tosavk.convert("dense.tosa", "again.tosa", split=True)
    assert Path("again.tosa").read_bytes() == GRAPH.read_bytes()
    assert Path("again.tosa.safetensors").read_bytes() == WEIGHTS.read_bytes()
    with pytest.raises(tosavk.InvalidModelError, match="by its path"):
        tosavk.load(GRAPH.read_bytes())


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (WEIGHTS.unlink, "missing"),
        (lambda: WEIGHTS.write_bytes(b""), "not a safetensors file"),
        (lambda: shutil.copy("dense.tosa", WEIGHTS), "not a safetensors file"),
        (lambda: WEIGHTS.write_bytes(WEIGHTS.read_bytes()[:-1]), 'cut short or damaged at "weight_1"'),
        (lambda: WEIGHTS.write_bytes(WEIGHTS.read_bytes()[:-1] + b"\1"), '"weight_1" has other values'),
        (lambda: replace(WEIGHTS, b"weight_0", b"weight_9"), 'lacks "weight_0"'),
        (lambda: replace(WEIGHTS, b"F32", b"I32"), "another model"),
        (lambda: replace(WEIGHTS, b"256,1280", b"1280,256"), "another model"),
        (lambda: replace(WEIGHTS, b'version":"1', b'version":"2'), 'version "2"'),
        (lambda: replace(WEIGHTS, b"{", b"["), "parse error"),
    ],
)
def test_weights_that_do_not_fit_are_refused_by_name(split, damage, cause):
    damage()
    line = split.fails(3, "run", GRAPH, "-i", "x.npy")
    assert cause in line
    assert WEIGHTS.name in line


def test_a_later_version_of_the_pairing_is_refused(split):
    replace(GRAPH, b"tosavk-weight:1", b"tosavk-weight:2")
    assert "tosavk-weight:2" in split.fails(4, "inspect", GRAPH)


def test_scales_follow_the_model(cli, samples):
    np.save("x.npy", FLOATS)
    cli("convert", scaled_model(samples, Path()), GRAPH, "--split")
    assert_array_equal(cli.output(GRAPH, "-i", "x.npy"), SCALED_RESULT, strict=True)


@pytest.mark.linux
def test_a_large_whole_file_is_mapped_and_may_be_deleted(cli):
    def private_bytes():
        return int(re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1]) << 10

    device = tosavk.Device()
    tosavk.load("dense.tosa", device)
    os.truncate(shutil.copy("dense.tosa", "large.tosa"), 300 << 20)
    before = private_bytes()
    model = tosavk.load("large.tosa", device)
    assert private_bytes() - before < 100 << 20
    os.unlink("large.tosa")
    assert_array_equal(model.run(DENSE_X)[0], DENSE_RESULT, strict=True)
