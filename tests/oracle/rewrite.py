"""Checks that the reference model gives the same results for a suite's graphs once we have rewritten them."""

import filecmp
import json
import subprocess
import sys
from pathlib import Path

import arm

suite = Path(sys.argv[1])
cases = [
    suite / name for name, entry in json.loads((suite / "index.json").read_text()).items() if "rows" in entry
]
assert cases
for case in cases:
    subprocess.run(["tosa_rewrite", case / "test.tosa", case / "rewritten.tosa"], check=True)
    done = arm.reference(case, "rewritten", model="rewritten.tosa")
    assert done.returncode == arm.VALID, f"{case}: {done.stderr}"
    for file in arm.describe(case)["ofm_file"]:
        assert filecmp.cmp(case / "exact" / file, case / "rewritten" / file, shallow=False), case
