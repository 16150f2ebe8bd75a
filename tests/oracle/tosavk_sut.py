"""tosavk as a system under test for Arm's runner. Run as a script, it is that runner with its paths set."""

import functools
import sys

# First, or Arm's modules would load the system's C++ library, which may be older than a build needs.
import tosavk._native

# isort: split
import arm
from run import run_case
from runner.tosa_test_runner import TosaTestRunner
from runner.tosa_verif_run_tests import main

Result = TosaTestRunner.TosaGraphResult
device = functools.cache(tosavk.Device)


class TosaSUTRunner(TosaTestRunner):
    def runTestGraph(self):
        outcome, message, outputs = run_case(self.testDirPath, device())
        for file, data in outputs.items():
            (self.testDirPath / file).write_bytes(data)
        return {"ran": Result.TOSA_VALID, "invalid": Result.TOSA_ERROR}.get(
            outcome, Result.OTHER_ERROR
        ), message


if __name__ == "__main__":
    paths = {
        "--ref-model-path": arm.BIN / "tosa_reference_model",
        "--verify-path": arm.BIN / "tosa_verify",
        "--schema-path": arm.BIN / "tosa.fbs",
        "--flatc-path": arm.BIN / "flatc",
        "--generate-lib-path": arm.GENERATE_LIBRARY,
    }
    defaults = [f"{flag}={path}" for flag, path in paths.items()]
    sys.exit(main([*defaults, "--sut-module=tosavk_sut", "--profile=all", "--extension=all", *sys.argv[1:]]))
