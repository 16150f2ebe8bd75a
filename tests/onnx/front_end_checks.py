"""ONNX models through Python and the command line: their names, types and dynamic sizes."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tosavk
from numpy.testing import assert_array_equal

from tests.cli.conftest import Cli
from tests.onnx.graphs import parse

MASKED = parse(
    """(int64[batch, tokens] ids, uint8[batch, tokens] mask)
    => (int64[batch, tokens] kept, uint8[batch, tokens] flipped) {
    wide = Cast<to = 7>(mask)  kept = Mul(ids, wide)  flipped = BitwiseNot(mask) }"""
)


def operands(*shape):
    ids = np.arange(np.prod(shape)).reshape(shape) - 3
    return ids, (ids * 50 % 256).astype("u1")


def assert_masked(outputs, ids, mask):
    assert_array_equal(outputs[0], ids * mask, strict=True)
    assert_array_equal(outputs[1], ~mask, strict=True)


def test_names_types_and_open_sizes(device):
    model = tosavk.load(MASKED, device)
    described = [(t.name, t.dtype, t.shape) for t in model.inputs]
    assert described == [("ids", np.int64, ("batch", "tokens")), ("mask", np.uint8, ("batch", "tokens"))]
    for shape in (1, 5), (3, 2), (1, 5), (2, 0):
        ids, mask = operands(*shape)
        assert_masked(model.run(mask=mask, ids=ids), ids, mask)
    ids, mask = operands(2, 3)
    assert_masked(
        [t.numpy() for t in model.submit(device.tensor(ids), device.tensor(mask)).wait()], ids, mask
    )


def test_compiled_shapes_are_bounded():
    # A context holds at most 256 programs. Only the empty axis is shared, so all have one kernel.
    model = tosavk.load(parse("(float[N, 0] x, float[1] z) => (y) { y = Neg(z) }"))
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda n: model.run(np.zeros((n, 0), "f4"), [float(n)])[0][0], range(300)))
    assert results == [-n for n in range(300)]


@pytest.mark.parametrize("shapes", [{"ids": (2, 3)}, {"batch": 2, "tokens": 3}])
def test_fixing_shapes(shapes):
    assert [t.shape for t in tosavk.inspect(MASKED, shapes=shapes).outputs] == [(2, 3)] * 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shapes": {"other": (1,)}}, 'no input or dynamic dimension "other"'),
        ({"shapes": {"ids": (2,)}}, r"int64\[batch,tokens\]"),
        ({"shapes": {"ids": (2, -1)}}, "must be"),
        ({"shapes": {"ids": "2x3"}}, "shapes must"),
        ({"dtype": "int8"}, "dtype must"),
    ],
)
def test_wrong_options(options, cause):
    with pytest.raises(tosavk.InputError, match=cause):
        tosavk.load(MASKED, **options)


def test_wrong_inputs(device):
    model, (ids, mask) = tosavk.load(MASKED, device), operands(2, 3)
    for arrays, cause in [
        ((ids.astype("u8"), mask), r"must be int64\[batch,tokens\], not uint64"),
        ((ids, mask.view("i1")), r"must be uint8\[batch,tokens\], not int8"),
        ((ids, mask[:, :2]), "do not broadcast"),
    ]:
        with pytest.raises(tosavk.InputError, match=cause):
            model.run(*arrays)


def test_outputs_that_are_inputs_constants_or_repeats(device):
    file = parse("(float[2] x, float[2] unused) => (x, n, y, z) { n = Shape(x)  y = Neg(x)  z = Neg(x) }")
    model = tosavk.load(file, device)
    assert [t.name for t in model.outputs] == list("xnyz")
    assert [y.tolist() for y in model.run([1.0, 2.0], [0.0, 0.0])] == [[1, 2], [2], [-1, -2], [-1, -2]]


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.onnx").write_bytes(MASKED)
    ids, mask = operands(2, 3)
    np.savez("in.npz", ids=ids, mask=mask)
    np.savez("want.npz", kept=ids * mask, flipped=~mask)
    return Cli()


def test_commands(cli):
    cli("run", "m.onnx", "-i", "in.npz", "-o", "out", "--expect", "want.npz")
    assert_masked([np.load(f"out/output_{i}.npy") for i in range(2)], *operands(2, 3))
    assert cli.json("inspect", "m.onnx")["inputs"][0] == {
        "name": "ids",
        "dtype": "int64",
        "shape": [-1, -1],
        "axes": ["batch", "tokens"],
    }
    assert cli.json("inspect", "m.onnx", "--shape", "ids=1x4", "--plan")["dispatches"] > 0
    assert cli.json("bench", "--shape", "ids=1x4", "m.onnx", "--warmup", 0, "-n", 2)["iterations"] == 2
    assert cli.json("check", "m.onnx", "--shape", "ids=1x4")["ok"]
    assert "--shape" in cli.fails(2, "check", "m.onnx")


def test_convert(cli):
    assert "int64[batch,tokens], whose shape must be given with --shape" in cli.fails(
        2, "convert", "m.onnx", "m.tosa"
    )
    assert "1x128" in cli.fails(2, "convert", "m.onnx", "m.tosa", "--shape", "ids=2,3")
    assert "empty" in cli.fails(4, "convert", "m.onnx", "m.tosa", "--shape", "ids=2x0")
    assert "itself" in cli.fails(2, "convert", "m.onnx", "m.onnx", "--shape", "ids=2x3")
    cli("convert", "m.onnx", "m.tosa", "--shape", "ids=2x3")
    assert [(t.name, t.dtype) for t in tosavk.inspect("m.tosa").outputs] == [
        ("kept", np.int32),
        ("flipped", np.uint8),
    ]
    cli("run", "m.tosa", "-i", "in.npz", "--expect", "want.npz")


def test_check_lists_every_node(cli):
    Path("m.onnx").write_bytes(parse("(float[2] x) => (y, z) { y = Det(x)  z = local.Warp(x) }"))
    done = cli.call("check", "m.onnx")
    assert done.returncode == 4
    assert ["Det" in line for line in done.stderr.splitlines()] == [True, False]


@pytest.mark.linux
def test_a_session_in_cpp(cli):
    root = Path(__file__).parents[2]
    paths = [f"-I{root}/include", f"-L{root}/build/lib", f"-Wl,-rpath,{root}/build/lib"]
    subprocess.run(
        ["c++", "-std=c++23", root / "tests/onnx/programs/open_sizes.cpp", *paths, "-ltosavk_cpp"], check=True
    )
    assert (
        subprocess.check_output(["./a.out", "m.onnx"], text=True)
        == "kept int64[1,2] -1400\nkept int64[1,3] -1400\n"
    )
