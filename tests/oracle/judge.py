"""Stage 3: judges what tosavk gave. Arm's cases are judged by Arm's verifier. Exits with 1 if any fails.

./dev python tests/oracle/requirements.txt tests/oracle/judge.py build/oracle/sample results.zip
"""

import argparse
import json
import sys
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

import arm
import ml_dtypes
import numpy as np


def compare(case, index, result):
    actual, exact = np.load(result), np.load(case / f"exact/output-{index}.npy")
    if actual.dtype.kind == "V":
        actual = actual.view(ml_dtypes.bfloat16)
    tolerance = json.loads((case / "tolerances.json").read_text())[index]
    actual, exact = actual.astype(np.float64).ravel(), exact.astype(np.float64).ravel()
    wrong = np.flatnonzero(~(np.abs(actual - exact) <= tolerance))
    if wrong.size == 0:
        return None
    first = wrong[0]
    example = f"[{first}] is {actual[first]}, not {exact[first]} ± {tolerance:.2g}"
    return f"{wrong.size} of {exact.size} differ; {example}"


def fault(case, entry, outcome, message, results):
    """Why the case fails, or None."""
    expected = "invalid" if "error" in entry else "unsupported" if "unsupported" in entry else "ran"
    # Arm files a rank past the level with its ERROR_IF cases, but it breaks only a LEVEL_CHECK.
    if entry.get("error") == "WrongRank" and "over the 6 that level 8K allows" in message:
        expected = "unsupported"
    if outcome != expected or entry.get("unsupported", "") not in message:
        return f"{outcome}, not {expected}: {message}"
    if outcome != "ran":
        return None
    check = compare if (case / "tolerances.json").is_file() else arm.verify
    for index, file in enumerate(arm.describe(case)["ofm_file"]):
        with tempfile.NamedTemporaryFile(suffix=".npy") as result:
            result.write((results / file).read_bytes())
            result.flush()
            if why := check(case, index, result.name):
                return f"output {index}: {why}"
    return None


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", type=Path, help="the folder from generate.py")
    parser.add_argument("results", type=Path, help="the zip from run.py")
    options = parser.parse_args()
    index = json.loads((options.cases / "index.json").read_text())
    results = zipfile.Path(options.results)
    passed, rows, failures = Counter(), set(), 0
    for name, (outcome, message) in sorted(json.loads((results / "outcomes.json").read_text()).items()):
        if why := fault(options.cases / name, index[name], outcome, message, results / name):
            print(f"FAIL {name}: {why}")
            failures += 1
        else:
            passed[outcome] += 1
            rows.update(index[name].get("rows", []) if outcome == "ran" else [])
    print(
        f"{failures} failed. {passed['ran']} gave right results, over {len(rows)} rows. Rightly refused: "
        f"{passed['invalid']} as not valid, {passed['unsupported']} for their rank, or a shape as an output."
    )
    return 1 if failures or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
