import json
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


def index(cases):
    return json.loads((cases / "index.json").read_text())


def valid_graphs(cases):
    names = [name for name, entry in index(cases).items() if "unsupported" not in entry]
    descriptions = {name: json.loads((cases / name / "desc.json").read_text()) for name in names}
    return [
        cases / name / desc["tosa_file"]
        for name, desc in descriptions.items()
        if not desc["expected_failure"]
    ]


def run(cases, results, *options):
    subprocess.run([sys.executable, HERE / "run.py", cases, results, *options], check=True)


@pytest.fixture(scope="session")
def oracle():
    """Runs Python in the environment that has Arm's tools, and fails the test with its output if it fails."""

    def run_python(*arguments):
        command = [ROOT / "dev", "python", HERE / "requirements.txt", *arguments]
        done = subprocess.run(command, cwd=HERE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if done.returncode != 0:
            pytest.fail(done.stdout, pytrace=False)
        return done.stdout

    return run_python


@pytest.fixture
def judge(oracle, tmp_path):
    def run_and_judge(cases, *options):
        run(cases, tmp_path / "results.zip", *options)
        return oracle("judge.py", cases, tmp_path / "results.zip")

    return run_and_judge


@pytest.fixture(scope="session")
def sample(oracle):
    oracle("generate.py", "sample", ROOT / "build/oracle/sample")
    return ROOT / "build/oracle/sample"


@pytest.fixture(scope="session")
def full(oracle):
    oracle("generate.py", "full", ROOT / "build/oracle/full")
    return ROOT / "build/oracle/full"


@pytest.fixture(scope="module", params=["", "all"], ids=["every-feature", "least-device"])
def device(request):
    import tosavk

    device = tosavk.Device(without=request.param, cache=False, validate=True, poison=True)
    yield device
    assert device.validation_messages == []
