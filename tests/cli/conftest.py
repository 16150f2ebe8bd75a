import json
import os
import subprocess

import numpy as np
import pytest

from tests.samples.operands import A, B


class Cli:
    """Runs tosavk in a folder that holds the samples, and the inputs a.npy and b.npy of pair.tosa."""

    def call(self, *arguments, env=None, **options):
        command = ["tosavk", *map(str, arguments)]
        return subprocess.run(
            command, capture_output=True, text=True, env=os.environ | (env or {}), **options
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
        (tmp_path / sample.name).symlink_to(sample)
    np.save("a.npy", A)
    np.save("b.npy", B)
    return Cli()
