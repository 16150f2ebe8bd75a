"""Classes of shapes as Python and the command line show, time and tune them."""

import re
from pathlib import Path

import numpy as np
import pytest
import tosavk
from numpy.testing import assert_array_equal

from tests.cli.conftest import Cli
from tests.onnx.graphs import parse

SUM = parse("(float[batch, tokens] x, float[batch, tokens] z) => (y) { y = Add(x, z) }")


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.onnx").write_bytes(SUM)
    return Cli()


def test_a_plan_describes_its_class(device):
    model = tosavk.load(SUM, device, shapes={"batch": 3})
    for tokens in 40, 41, 128:
        x = np.arange(3.0 * tokens, dtype="f4").reshape(3, tokens)
        assert_array_equal(model.run(x, x)[0], 2 * x)
        assert_array_equal(model.submit(device.tensor(x), x).wait()[0].numpy(), 2 * x)
        assert [step.label for step in model.profile(x, x)] == [step.label for step in model.plan.dispatches]
    assert [(d.name, d.least, d.most) for d in model.plan.dimensions] == [
        ('x[1] "tokens"', 33, 128),
        ('z[1] "tokens"', 33, 128),
    ]
    assert model.plan.guards[0].cause == 'the axes named "tokens"'
    counts = model.compile_counts
    assert (counts.classes, counts.fixed_shapes, counts.evaluations) == (1, 0, 2)


def test_outputs_on_the_device_keep_their_shapes_and_values(device):
    model = tosavk.load(SUM, device)
    arrays = [np.full((2, tokens), tokens, "f4") for tokens in (100, 40, 128, 0, 41)]
    model.run(arrays[0], arrays[0])
    kept = [model.submit(x, x).wait()[0] for x in arrays]
    for x, y in zip(arrays, kept, strict=True):
        assert_array_equal(model.run(y, x)[0], 3 * x, strict=True)


def test_inspect_shows_the_class_that_a_load_runs(cli):
    shown = cli.json("inspect", "m.onnx", "--plan", "--shape", "x=2x40")
    model = tosavk.load("m.onnx")
    model.run(*np.zeros((2, 2, 40), "f4"))
    assert [tosavk.Dimension(**each) for each in shown["dimensions"]] == model.plan.dimensions
    assert [tosavk.Guard(**each) for each in shown["guards"]] == model.plan.guards
    assert shown["outputs"][0]["shape"] == [2, 40]
    text = cli("inspect", "m.onnx", "--plan", "--shape", "batch=2", "--shape", "tokens=40").stdout
    assert 's1 x[1] "tokens": 33 to 128' in text
    assert 's3 z[1] "tokens": = s1, for the axes named "tokens"' in text
    fixed = cli.json("inspect", "m.onnx", "--plan", "--shape", "x=2x40", "--fixed")
    assert fixed["dimensions"] == fixed["guards"] == []
    assert "--shape" in cli.fails(2, "inspect", "m.onnx", "--plan", "--shape", "batch=2")


@pytest.mark.parametrize(
    ("shapes", "distinct", "classes"),
    [
        (["x=1:2x7:10"], 8, 4),
        (["x=3x33:35", "z=3x33:35"], 3, 1),
        (["batch=5", "tokens=40:130:30"], 4, 2),
    ],
)
def test_bench_draws_a_stream(cli, shapes, distinct, classes):
    report = cli.json("bench", "m.onnx", "-n", 80, "--no-cache", *[f"--shape={shape}" for shape in shapes])
    assert (report["shapes"], report["classes"], report["fixed_shapes"]) == (distinct, classes, 0)
    assert report["kernels_compiled"] > 0
    assert (report["all"]["requests"], report["without_compiling"]["requests"]) == (80, 80 - classes)
    assert 0 < report["all"]["median_us"] <= report["all"]["p99_us"] <= report["all"]["max_us"]


def test_the_json_has_the_keys_that_the_manual_promises(cli):
    manual = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    for row, arguments in {
        "With dynamic shapes": ["inspect", "m.onnx", "--plan", "--shape=x=2x40"],
        "With a range": ["bench", "m.onnx", "--shape=x=2:3x4", "-n", 2],
    }.items():
        (promised,) = re.findall(rf"^\| {row}[^|]*\|(.*)", manual, re.MULTILINE)
        printed = cli(*arguments, "--json").stdout
        assert set(re.findall(r"`(\w+)`", promised)) <= set(re.findall(r'"(\w+)":', printed))


def test_a_second_process_compiles_no_kernel(cli):
    def compiled(shape):
        return cli.json("bench", "m.onnx", "-n", 3, "--cache=kernels", "--shape", shape)["kernels_compiled"]

    assert compiled("x=2:3x33:60") > 0
    assert compiled("x=4:8x61:128") == 0
    assert "without compiling" in cli("bench", "m.onnx", "-n", 3, "--shape", "x=2:3x4").stdout


@pytest.mark.parametrize(
    ("status", "arguments", "cause"),
    [
        (2, ["--shape=x=2x9:3"], "ranges such as"),
        (2, ["--shape=x=2x1:3:0"], "ranges such as"),
        (2, ["--shape=x=2x3:"], "ranges such as"),
        (2, ["--shape=x=1:3"], "must be fp32[batch,tokens]"),
        (2, ["--shape=other=1:3"], 'no input or dynamic dimension "other"'),
        (2, ["--shape=batch=1:3"], "must be given with --shape"),
        (2, ["--shape=x=2x1:3", "--profile"], "--profile does not go with a range"),
        (2, [f"--shape=x=2x1:{2**62}"], "too large"),
        (3, ["--shape=x=2x3:4", "--shape=z=2x5:5"], '"z" fp32[2,5]'),
    ],
)
def test_wrong_ranges(cli, status, arguments, cause):
    assert cause in cli.fails(status, "bench", "m.onnx", *arguments)


def test_only_bench_takes_ranges(cli):
    assert "only bench" in cli.fails(2, "inspect", "m.onnx", "--shape", "x=2x1:3")


@pytest.mark.parametrize("fixed", [False, True])
def test_tune_serves_the_class_unless_it_is_told_to_fix_it(cli, fixed):
    cli("tune", "m.onnx", "--shape=x=2x40", "--time=0", "--cache=kernels", *["--fixed"] * fixed)
    # It leaves the kernels that it timed in the cache.
    stream = cli.json("bench", "m.onnx", "--shape=x=3x50:60", "-n", 2, "--cache=kernels")
    assert (stream["kernels_compiled"] > 0) == fixed


def test_a_tuned_model_stays_open(tmp_path):
    model = tosavk.load(SUM, cache=tmp_path)
    x = np.ones((2, 40), "f4")
    assert model.tune(x, x, seconds=0).before_us > 0
    assert_array_equal(model.run(x[:, :37], x[:, :37])[0], 2 * x[:, :37])
    assert model.compile_counts.kernels_compiled == 0
