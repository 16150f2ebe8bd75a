"""Runs the cases of write_converted.py in Arm's reference model, which must give ONNX's results."""

import sys
from pathlib import Path

import numpy as np

from tests.oracle import arm


def fault(case):
    done = arm.reference(case, "arm", precise=False)
    if done.returncode != arm.VALID:
        return (done.stdout + done.stderr)[-400:]
    for file, expected in zip(
        arm.describe(case)["ofm_file"], np.load(case / "expected.npz").values(), strict=True
    ):
        actual = np.load(case / "arm" / file).reshape(expected.shape).astype("f8")
        tolerance = {"float16": 4e-3, "float32": 1e-4}.get(expected.dtype.name, 0)
        scale = np.abs(expected[np.isfinite(expected)].astype("f8")).max(initial=0)
        if not np.allclose(actual, expected, 10 * tolerance, tolerance * min(scale, 1), equal_nan=True):
            return f"{file} is {actual.ravel()[:4]}, not {expected.ravel()[:4]}"
    return None


if __name__ == "__main__":
    cases = sorted(Path(sys.argv[1]).iterdir())
    faults = [f"{case.name}: {cause}" for case in cases if (cause := fault(case))]
    print(f"{len(cases) - len(faults)} of {len(cases)} agree", *faults, sep="\n")
    sys.exit(bool(faults) or not cases)
