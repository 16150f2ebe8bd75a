"""Input files as NumPy and Arm's tools really save them."""

import json
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

X = np.arange(-15, 15).reshape(2, 3, 5)


@pytest.mark.parametrize(
    ("dtype", "order", "version"),
    [("<f4", "F", 1), (">f4", "C", 2), (">f8", "F", 3)],
)
def test_any_layout_gives_the_same_result(cli, dtype, order, version):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, X.astype(dtype, order=order), (version, 0))
    assert_array_equal(cli.output("reverse_fp32.tosa", "-i", "x.npy"), X[..., ::-1].astype("f4"), strict=True)


def test_rank_zero(cli):
    np.save("x.npy", np.float32(-2.5))
    assert_array_equal(cli.output("scalar.tosa", "-i", "x.npy"), np.array(2.5, "f4"), strict=True)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("bool", bool),
        ("int8", "i1"),
        ("int16", "i2"),
        ("fp16", "f2"),
        ("bf16", ml_dtypes.bfloat16),
        ("fp8e4m3", ml_dtypes.float8_e4m3fn),
        ("fp8e5m2", ml_dtypes.float8_e5m2),
    ],
)
def test_each_type(cli, name, dtype):
    x = X.astype(dtype)
    np.save("x.npy", x)
    np.save("y.npy", x[..., ::-1].astype("f8"))
    result = cli.output(f"reverse_{name}.tosa", "-i", "x.npy", "--expect", "y.npy", "--rtol", 0)
    assert result.view(dtype).tobytes() == x[..., ::-1].tobytes()


@pytest.mark.parametrize(("name", "dtype", "most"), [("int4", "i1", 7), ("int48", "i8", 2**47 - 1)])
def test_types_that_numpy_lacks(cli, name, dtype, most):
    x = (np.arange(-7, 8) * (most // 7)).astype(dtype).reshape(3, 5)
    np.save("x.npy", x)
    assert_array_equal(cli.output(f"identity_{name}.tosa", "-i", "x.npy"), x, strict=True)
    x[1, 0] = most + 1
    np.save("x.npy", x)
    assert "element 5" in cli.fails(2, "run", f"identity_{name}.tosa", "-i", "x.npy")


def test_int64_is_narrowed_with_a_note(cli):
    x = X.copy()
    x[0, 0, :2] = -(2**31), 2**31 - 1
    np.save("x.npy", x)
    done = cli("run", "reverse_int32.tosa", "-i", "x.npy", "-o", "out")
    assert 'note: converted input "x" from int64[2,3,5] to int32' in done.stderr
    assert_array_equal(np.load("out/output_0.npy"), x[..., ::-1].astype("i4"), strict=True)


@pytest.mark.parametrize(("name", "value"), [("int32", 2**31), ("int32", -(2**63)), ("fp32", 1e39)])
def test_a_value_that_does_not_fit_is_refused(cli, name, value):
    np.save("x.npy", np.full(X.shape, value))
    assert "does not fit" in cli.fails(2, "run", f"reverse_{name}.tosa", "-i", "x.npy")


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((3, 2), "f4"), 'input "a" must be fp32[2,3], not float32[3,2]'),
        (np.zeros((0, 3), "f4", order="F"), "not float32[0,3]"),
        (np.zeros((2, 3), "f2"), 'input "a" must be fp32[2,3], not float16[2,3]'),
        (np.zeros((2, 3), "i8"), "not int64[2,3]"),
        (np.zeros((2, 3), "c8"), "c8"),
        (np.zeros((2, 3), object), "not plain numbers"),
        (np.zeros((2, 3), [("shape", "f4")]), "records"),
    ],
)
def test_a_wrong_array_is_named(cli, array, cause):
    np.save("x.npy", array)
    assert cause in cli.fails(2, "run", "pair.tosa", "-i", "x.npy", "-i", "b.npy", "-o", "out")


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_a_file_cut_off_anywhere_is_refused(cli, save):
    with open("whole", "wb") as file:
        save(file, cli.a)
    whole = Path("whole").read_bytes()
    for length in [*range(0, len(whole), 13), len(whole) - 1]:
        Path("cut").write_bytes(whole[:length])
        assert 'cannot read "cut"' in cli.fails(2, "run", "pair.tosa", "-i", "cut", "-i", "b.npy")


def test_a_flipped_bit_in_an_archive_is_noticed(cli):
    np.savez_compressed("x.npz", a=cli.a)
    whole = Path("x.npz").read_bytes()
    for position in range(56, whole.index(b"PK\1\2") - 1, 3):
        Path("x.npz").write_bytes(whole[:position] + bytes([whole[position] ^ 4]) + whole[position + 1 :])
        assert "damaged" in cli.fails(2, "run", "pair.tosa", "-i", "x.npz")


def test_npz_by_name_and_by_position(cli):
    np.savez("named.npz", b=cli.b, a=cli.a)
    np.savez_compressed("ordered.npz", cli.a, cli.b)
    assert_array_equal(cli.output("pair.tosa", "-i", "named.npz"), cli.a - cli.b)
    assert_array_equal(cli.output("pair.tosa", "-i", "ordered.npz"), cli.a - cli.b)


@pytest.mark.parametrize("level", [0, 1, 9])
def test_a_long_compressed_array(cli, level):
    random = np.random.default_rng(level)
    runs = np.repeat(random.integers(0, 50, 1000), 40)
    x = np.concatenate([runs, np.tile(random.integers(0, 2**31, 7500), 8)]).astype("i4")
    np.save("x.npy", x)
    with zipfile.ZipFile("x.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=level) as archive:
        archive.write("x.npy")
    assert_array_equal(cli.output("reverse_long.tosa", "-i", "x.npz"), x[::-1])


def test_an_archive_with_64_bit_records(cli, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 16)
    np.savez("x.npz", a=cli.a, b=cli.b)
    assert b"PK\6\6" in Path("x.npz").read_bytes()
    assert_array_equal(cli.output("pair.tosa", "-i", "x.npz"), cli.a - cli.b)


def test_an_archive_that_unpacks_too_far_is_refused(cli):
    np.savez_compressed("x.npz", a=np.zeros(65 << 20, "i1"))
    assert "far more than the model takes" in cli.fails(2, "run", "pair.tosa", "-i", "x.npz")


def write_case(**changes):
    Path("case").mkdir(exist_ok=True)
    np.save("case/x.npy", X.astype("i4"))
    case = {"tosa_file": "../reverse_int8.tosa", "ifm_name": ["x"], "ifm_file": ["x.npy"]}
    case |= {"ofm_name": ["out0"], "ofm_file": ["result.npy"]}
    Path("case/desc.json").write_text(json.dumps(case | changes))


@pytest.mark.parametrize("call", [["case/desc.json"], ["reverse_int8.tosa", "-i", "case/desc.json"]])
def test_desc_json(cli, call):
    write_case()
    cli("run", *call, "-o", "out")
    assert_array_equal(np.load("out/result.npy"), X[..., ::-1].astype("i1"), strict=True)


def test_a_test_case_holds_fp8_as_unsigned_bits(cli):
    write_case(tosa_file="../reverse_fp8e5m2.tosa")
    x = X.astype(ml_dtypes.float8_e5m2)
    np.save("case/x.npy", x.view("u1"))
    np.save("values.npy", x[..., ::-1].astype("f4"))
    np.save("bits.npy", x[..., ::-1].view("u1"))
    for expected in ["values.npy", "bits.npy"]:
        assert "matches" in cli("run", "case/desc.json", "--expect", expected, "--rtol", 0).stdout


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"ofm_file": ["../escape.npy"]}, "not a plain file name"),
        ({"ifm_file": []}, "differ in length"),
        ({"ifm_name": 3}, "desc.json"),
        ({"ifm_name": ["y"]}, 'no input "y"'),
    ],
)
def test_a_bad_desc_json(cli, changes, cause):
    write_case(**changes)
    assert cause in cli.fails(2, "run", "case/desc.json", "-o", "out")
