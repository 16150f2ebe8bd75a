"""Fuzzes the daemon's path from a chain to its response, with libFuzzer."""

import os
import re
import subprocess

import pytest

from examples.vm.daemon import CRATE

TARGET = "x86_64-unknown-linux-gnu"  # Naming it keeps the flags from build scripts.
COVERAGE = ["level=4", "inline-8bit-counters", "pc-table", "trace-compares"]
FLAGS = ["-Cpasses=sancov-module", *(f"-Cllvm-args=-sanitizer-coverage-{option}" for option in COVERAGE)]


@pytest.mark.full
def test_no_chain_does_harm(request, tmp_path):
    build = ["cargo", "build", "--package=tosavk-vhost", "--example=fuzz", "--features=libfuzzer-sys"]
    flags = {"RUSTFLAGS": " ".join([*FLAGS, "-Copt-level=1", "-Cdebug-assertions"])}
    subprocess.run([*build, f"--target={TARGET}"], cwd=CRATE, env=os.environ | flags, check=True)

    # One whole life cycle, in which each request finds that the run has ended.
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus/seed").write_bytes(b"".join(bytes([16 + index, 8, 0]) for index in range(16)))
    seconds = request.config.getoption("--fuzz-seconds")
    fuzzer = [CRATE / "target" / TARGET / "debug/examples/fuzz", "corpus", f"-max_total_time={seconds}"]
    done = subprocess.run([*fuzzer, "-max_len=256"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    summary = re.search(r"#(\d+)\s+DONE\s+cov: (\d+).*", done.stderr)
    print(summary[0])
    assert int(summary[1]) > seconds and int(summary[2]) > 1000
