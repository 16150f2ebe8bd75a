"""The C++ tests in the fuzzers' build: under AddressSanitizer, with leak detection, and UBSan."""

import json
import subprocess

import pytest


@pytest.mark.full
def test_the_cpp_tests_pass(sanitized, environment):
    ctest = ["ctest", "--test-dir", sanitized("tosavk_base")]
    suites = json.loads(subprocess.check_output([*ctest, "--show-only=json-v1"]))["tests"]
    sanitized(*(f"{suite['name']}_test" for suite in suites))
    environment |= {"GTEST_FILTER": "-Planted.ALeakIsCaught"}  # It leaks on purpose.
    subprocess.run([*ctest, "--output-on-failure", "--no-tests=error"], env=environment, check=True)
