"""Input files as NumPy really saves them."""

import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.samples.operands import TYPES, WIDENED_TYPES, A, B, X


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


@pytest.mark.parametrize(("name", "dtype"), TYPES)
def test_each_type(cli, name, dtype):
    x = X.astype(dtype)
    np.save("x.npy", x)
    np.save("y.npy", x[..., ::-1].astype("f8"))
    result = cli.output(f"reverse_{name}.tosa", "-i", "x.npy", "--expect", "y.npy", "--rtol", 0)
    assert result.view(dtype).tobytes() == x[..., ::-1].tobytes()


@pytest.mark.parametrize(("name", "dtype", "most"), WIDENED_TYPES)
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
        save(file, A)
    whole = Path("whole").read_bytes()
    for length in [*range(0, len(whole), 13), len(whole) - 1]:
        Path("cut").write_bytes(whole[:length])
        assert 'cannot read "cut"' in cli.fails(2, "run", "pair.tosa", "-i", "cut", "-i", "b.npy")


def test_a_flipped_bit_in_an_archive_is_noticed(cli):
    np.savez_compressed("x.npz", a=A)
    whole = Path("x.npz").read_bytes()
    for position in range(56, whole.index(b"PK\1\2") - 1, 3):
        Path("x.npz").write_bytes(whole[:position] + bytes([whole[position] ^ 4]) + whole[position + 1 :])
        assert "damaged" in cli.fails(2, "run", "pair.tosa", "-i", "x.npz")


def test_npz_by_name_and_by_position(cli):
    np.savez("named.npz", b=B, a=A)
    np.savez_compressed("ordered.npz", A, B)
    assert_array_equal(cli.output("pair.tosa", "-i", "named.npz"), A - B)
    assert_array_equal(cli.output("pair.tosa", "-i", "ordered.npz"), A - B)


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
    np.savez("x.npz", a=A, b=B)
    assert b"PK\6\6" in Path("x.npz").read_bytes()
    assert_array_equal(cli.output("pair.tosa", "-i", "x.npz"), A - B)


def test_a_64_bit_record_after_another_extra_field(cli):
    data, name = Path("a.npy").read_bytes(), b"a.npy"
    extra = struct.pack("<HHBI", 0x5455, 5, 1, 0) + struct.pack("<HHQQ", 1, 16, len(data), len(data))
    sizes = zlib.crc32(data), 2**32 - 1, 2**32 - 1, len(name), len(extra)
    fields = struct.pack("<5H3I2H", 45, 0, 0, 0, 33, *sizes)
    member = b"PK\3\4" + fields + name + extra + data
    directory = b"PK\1\2\55\3" + fields + bytes(14) + name + extra
    end = b"PK\5\6" + struct.pack("<4H2IH", 0, 0, 1, 1, len(directory), len(member), 0)
    Path("x.npz").write_bytes(member + directory + end)
    assert_array_equal(np.load("x.npz")["a"], A)
    assert_array_equal(cli.output("pair.tosa", "-i", "x.npz", "b.npy"), A - B)


def test_an_archive_that_unpacks_too_far_is_refused(cli):
    np.savez_compressed("x.npz", a=np.zeros(65 << 20, "i1"))
    assert "far more than the model takes" in cli.fails(2, "run", "pair.tosa", "-i", "x.npz")
