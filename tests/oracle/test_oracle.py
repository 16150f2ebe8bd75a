"""Generated cases, judged by Arm's reference model and verifier. README.md has the stages."""

import io
import shutil
import zipfile

import numpy as np
import pytest

from tests.oracle.conftest import index, run
from tests.tosa.test_rows import manual_rows

OURS = "^(graphs|scenarios)/"


def test_the_sample_reaches_every_row(sample):
    entries = [entry for entry in index(sample).values() if "unsupported" not in entry]
    assert {row for entry in entries for row in entry.get("rows", [])} == manual_rows().keys() - {"CUSTOM"}


def test_the_sample_reaches_every_kind_of_error(sample, oracle):
    known = oracle("-c", "import arm_cases; print(*arm_cases.error_kinds())").split()
    assert len(known) > 70
    assert {entry["error"] for entry in index(sample).values() if "error" in entry} == set(known)


def test_sample(sample, judge):
    assert "over 388 rows" in judge(sample, "--poison")


def test_part_of_the_sample_on_the_least_device(sample, judge):
    judge(sample, "--without=all", "--validate", "--every=5")


def test_graphs_unfused(sample, judge):
    judge(sample, "--without=fusion", "--only", OURS, "--every=3")


def test_the_judge_sees_a_wrong_result(sample, oracle, tmp_path):
    run(sample, tmp_path / "right.zip", "--only=/exp_[0-9x]+_f32$|/rotation$")
    with (
        zipfile.ZipFile(tmp_path / "right.zip") as right,
        zipfile.ZipFile(tmp_path / "wrong.zip", "w") as wrong,
    ):
        for name in right.namelist():
            data = right.read(name)
            if name.endswith(".npy"):
                array = np.load(io.BytesIO(data))
                np.save(buffer := io.BytesIO(), array * np.float32(1.001) if "exp" in name else array + 1)
                data = buffer.getvalue()
            wrong.writestr(name, data)
    with pytest.raises(pytest.fail.Exception, match="2 failed. 0 gave right"):
        oracle("judge.py", sample, tmp_path / "wrong.zip")


def test_arms_own_runner_takes_the_adapter(sample, oracle, tmp_path):
    names = [name for name in index(sample) if name.startswith("arm/") and "/sigmoid/" in name]
    for name in names:
        shutil.copytree(sample / name, tmp_path / name)
    report = oracle(
        "tosavk_sut.py", "-r", "-t", tmp_path, "--xunit-file", tmp_path / "report.xml", "--no-color"
    )
    assert report.count("tosavk_sut: Result") == len(names) > 3
    assert "FAIL " not in report


def test_the_reference_model_reads_what_our_writer_writes(sample, oracle):
    oracle("rewrite.py", sample)


@pytest.mark.full
@pytest.mark.parametrize(
    "options", [["--without=all", "--validate", "--poison"], ["--validate"]], ids=" ".join
)
def test_all_of_the_sample_under_validation(sample, judge, options):
    assert "over 388 rows" in judge(sample, *options)


@pytest.mark.full
def test_full_suite(full, judge):
    assert sum(name.startswith("arm/") for name in index(full)) >= 5000
    judge(full)


@pytest.mark.full
@pytest.mark.parametrize("without", ["fusion", "all"])
def test_full_suite_graphs(full, judge, without):
    judge(full, f"--without={without}", "--poison", "--only", OURS)
