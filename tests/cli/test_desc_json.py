"""Arm's test cases: a desc.json, and the files that it names."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.samples.operands import X


def write_case(**changes):
    Path("case").mkdir(exist_ok=True)
    np.save("case/x.npy", X.astype("i4"))
    case = {"tosa_file": "../reverse_int8.tosa", "ifm_name": ["x"], "ifm_file": ["x.npy"]}
    case |= {"ofm_name": ["out0"], "ofm_file": ["result.npy"]}
    Path("case/desc.json").write_text(json.dumps(case | changes, indent=2, ensure_ascii=False))


@pytest.mark.parametrize("call", [["case/desc.json"], ["reverse_int8.tosa", "-i", "case/desc.json"]])
def test_desc_json(cli, call):
    write_case()
    cli("run", *call, "-o", "out")
    assert_array_equal(np.load("out/result.npy"), X[..., ::-1].astype("i1"), strict=True)


def test_saved_on_windows_with_any_names(cli):
    write_case(ifm_file="entrée 1.npy", ofm_file="résultat 1.npy")
    Path("case/x.npy").rename("case/entrée 1.npy")
    file = Path("case/desc.json")
    file.write_text(file.read_text(), "utf-8-sig", newline="\r\n")
    file.rename("case/DESC.JSON")
    Path("case").rename("我的 case")
    cli("run", "我的 case/DESC.JSON", "-o", "我的 case")
    assert_array_equal(np.load("我的 case/résultat 1.npy"), X[..., ::-1].astype("i1"), strict=True)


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
