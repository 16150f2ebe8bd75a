"""Test graphs are planned and validated for the capability records in tests/compiler/devices.h."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.oracle.conftest import valid_graphs


def check(files):
    def faults(part):
        done = subprocess.run(["plan_elsewhere", *part], stdout=subprocess.PIPE, text=True)
        return done.returncode, done.stdout

    jobs = min(os.cpu_count(), len(files))
    with ThreadPoolExecutor(jobs) as pool:
        assert set(pool.map(faults, [files[i::jobs] for i in range(jobs)])) == {(0, "")}


def test_part_of_the_sample(sample):
    check(valid_graphs(sample)[::10])


@pytest.mark.full
def test_the_sample(sample):
    check(valid_graphs(sample))


@pytest.mark.full
def test_the_full_suite(full):
    check(valid_graphs(full))


@pytest.mark.full
def test_the_corpus(corpus):
    check(sorted(corpus.rglob("*.tosa")))
