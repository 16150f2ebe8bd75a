import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tosavk

from tests.os.system import IS_WINDOWS, VALIDATE
from tests.samples.operands import A, B

VALIDATED = ["--validate"] * VALIDATE


def mode(path):
    return os.stat(path).st_mode & 0o777


def snapshot():
    """The regular files in and below the current folder, with their bytes."""
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and not path.is_symlink()}


def files_after_interrupted_write(interrupt):
    """Calls `interrupt(process)` as soon as a conversion begins to write, and lists what it leaves."""
    os.mkdir("out")
    with subprocess.Popen(["tosavk", "convert", "dense.tosa", "out/m.tosa", "--split"]) as process:
        while not os.listdir("out") and process.poll() is None:
            pass
        interrupt(process)
    return sorted(os.listdir("out"))


class Cli:
    """Runs tosavk in a folder that holds the samples, and the inputs a.npy and b.npy of pair.tosa."""

    def call(self, *arguments, env=None, **options):
        command = ["tosavk", *map(str, arguments)]
        return subprocess.run(
            command, capture_output=True, encoding="utf-8", env=os.environ | (env or {}), **options
        )

    def __call__(self, *arguments, **options):
        done = self.call(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def output(self, *arguments):
        self("run", *arguments, "-o", "out")
        return np.load("out/output_0.npy")

    def fails(self, status, *arguments, **options):
        """The one line that gives the cause."""
        before = set(os.listdir())
        done = self.call(*arguments, **options)
        assert done.returncode == status, done.stderr
        (line,) = [line for line in done.stderr.splitlines() if not line.startswith("tosavk: note: ")]
        assert line.startswith("tosavk: error: ")
        assert set(os.listdir()) == before
        return line


@pytest.fixture
def cli(samples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for sample in samples.iterdir():
        (shutil.copy if IS_WINDOWS else os.symlink)(sample, sample.name)
    np.save("a.npy", A)
    np.save("b.npy", B)
    umask = os.umask(0o022)
    yield Cli()
    os.umask(umask)


class Converter:
    """Converts through the command line, or with none through Python."""

    def __init__(self, cli):
        self.cli = cli

    def __call__(self, source, path, split=False, weights=None):
        if self.cli:
            self.cli("convert", source, path, *["--split"] * split, *["--weights", weights] * bool(weights))
        else:
            tosavk.convert(source, path, split=split, weights=weights)

    def refuses(self, source, path, split=False):
        """The cause, once it is sure that no file has changed."""
        before = snapshot()
        if self.cli:
            cause = self.cli.fails(2, "convert", source, path, *["--split"] * split)
        else:
            cause = str(pytest.raises(tosavk.InputError, self, source, path, split).value)
        assert snapshot() == before
        return cause


@pytest.fixture(params=["command line", "python"])
def convert(request, cli):
    return Converter(cli if request.param == "command line" else None)
