"""The Rust crate's own tests and its example, against the library that ./dev has built."""

import os
import subprocess
from pathlib import Path

import pytest

from examples.cases import exported

CRATE = Path(__file__).resolve().parents[2] / "rust"


def cargo(*arguments, **environment):
    done = subprocess.run(
        ["cargo", *arguments], cwd=CRATE, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.mark.parametrize(
    "part", ["--lib", "--doc", *(f"--test={path.stem}" for path in sorted(CRATE.glob("tests/*.rs")))]
)
def test_cargo(part):
    assert "ok. 0 passed" not in cargo("test", part).stdout


@pytest.mark.parametrize("part", [path.stem for path in sorted(CRATE.glob("vhost/tests/*.rs"))])
def test_the_daemon(part):
    assert "ok. 0 passed" not in cargo("test", "--package=tosavk-vhost", f"--test={part}").stdout


def test_the_generated_bindings_match_the_header():
    cargo("run", "--package=generate", "--", "--check")


def test_a_guest_labels_the_demo():
    done = cargo("run", "--quiet", "--example=guest", TOSAVK_VALIDATE="1")
    assert [line.split()[0] for line in done.stdout.splitlines()] == list("0123456789")
    assert done.stderr == ""


@pytest.mark.full
def test_a_guest_runs_int8_resnet18():
    done = cargo("test", "--test=wire", "--", "--ignored", TOSAVK_CASE=str(exported("resnet18-int8")))
    assert "ok. 1 passed" in done.stdout


@pytest.mark.full
def test_the_benchmark_checks_and_times_every_graph():
    done = cargo("run", "--package=compare", "--", "4x32", TOSAVK_DEVICE="software")
    assert done.stdout.count(" 4x32 |") == 10
