import subprocess
import sys

from tests.environments import ONLY_LONG, ROOT
from tests.suites import SUITES, is_in


def collected(*options):
    command = [sys.executable, "-m", "pytest", "--collect-only", "--verbosity=-1", *ONLY_LONG, *options]
    return [
        line for line in subprocess.check_output(command, cwd=ROOT, text=True).split("\n") if "::" in line
    ]


def test_each_long_test_is_in_one_suite_and_no_suite_is_empty():
    homes = {test: [suite for suite in SUITES if is_in(suite, test)] for test in collected()}
    assert {test: suites for test, suites in homes.items() if len(suites) != 1} == {}
    assert {suite for (suite,) in homes.values()} == set(SUITES)


def test_shards_divide_the_tests():
    whole, *parts = (collected("tests/llm", f"--shard={shard}") for shard in ("1/1", "1/2", "2/2"))
    assert all(parts) and sorted(parts[0] + parts[1]) == sorted(whole)
