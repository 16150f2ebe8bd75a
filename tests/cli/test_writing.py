"""What a write keeps, what it will not replace, and what it clears away."""

import json
import os
import shutil
import signal
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tosavk
from numpy.testing import assert_array_equal
from tosavk._conversion.files import scratch_folder

from tests.cli.conftest import files_after_interrupted_write, mode, snapshot
from tests.samples.operands import DENSE_RESULT, DENSE_X, PAIR, A, B, scaled_model

QUICK = ["--warmup", 0, "-n", 1]
HEADER = json.dumps({"w": {"dtype": "U8", "shape": [4], "data_offsets": [0, 4]}}).encode()
SAFETENSORS = struct.pack("<Q", len(HEADER)) + HEADER + b"abcd"
OTHERS = {
    "b.onnx": b"\x08\x09\x12\x07pytorch",
    "no-extension": b"\x08\x09\x12\x07pytorch",
    "pointer.onnx": b"version https://git-lfs.github.com/spec/v1\n",
    "b.tflite": b"\x1c\0\0\0TFL3",
    "b.safetensors": SAFETENSORS,
    "onnx__MatMul_7": np.random.default_rng(0).standard_normal(8).astype("f4").tobytes(),
    "zeros.bin": bytes(64),
    "checkpoint.pt": b"PK\3\4\0\0",
}


def is_dense(path):
    return np.array_equal(tosavk.load(path).run(DENSE_X)[0], DENSE_RESULT)


def hidden(folder="."):
    return sorted(Path(folder).glob(".*"))


@pytest.mark.posix
@pytest.mark.parametrize("name", ["m.tosa", "./links/../m.tosa", "links/soft", "links/hard"])
def test_a_source_is_kept_under_any_name(convert, name):
    shutil.copy("dense.tosa", "m.tosa")
    os.mkdir("links")
    os.symlink("../m.tosa", "links/soft")
    os.link("m.tosa", "links/hard")
    assert "itself" in convert.refuses("m.tosa", name, split=True)


@pytest.mark.posix
def test_a_sources_weights_and_scales_are_kept(convert, samples):
    convert("dense.tosa", "a.tosa", split=True)
    os.symlink("a.tosa.safetensors", "b.tosa.safetensors")
    assert "itself" in convert.refuses("a.tosa", "b.tosa", split=True)
    assert "itself" in convert.refuses(scaled_model(samples, Path()), "model.tosa.scales.json", split=True)


@pytest.mark.parametrize("name", OTHERS)
def test_another_tools_file_is_kept(cli, convert, name):
    Path(name).write_bytes(OTHERS[name])
    assert name in convert.refuses("dense.tosa", name, split=True)
    assert name in cli.fails(2, "bench", *PAIR, *QUICK, "--trace", name)


@pytest.mark.parametrize("contents", [SAFETENSORS, b"text"])
def test_another_tools_weights_beside_the_model_are_kept(convert, contents):
    Path("model.safetensors").write_bytes(contents)
    assert "model.safetensors" in convert.refuses("dense.tosa", "model", split=True)
    for _ in range(2):
        convert("dense.tosa", "model", weights="int8")
    assert Path("model.safetensors").read_bytes() == contents


@pytest.mark.parametrize(
    "call",
    [
        ["bench", "m.tosa", *QUICK, "--trace", "m.tosa"],
        ["bench", *PAIR, *QUICK, "--trace", "m.tosa"],
        ["bench", *PAIR, *QUICK, "--trace", "a.npy"],
        ["bench", *PAIR, *QUICK, "-o", "new", "--trace", "new/../new/output_1.npy"],
        ["run", *PAIR, "-o", "out", "--expect", "out/output_0.npy"],
        ["run", "pair.tosa", "-i", "a.npy", "b=out/output_0.npy", "-o", "out/."],
        ["inspect", "out/graph.ir", "--dump", "out"],
    ],
)
def test_a_command_keeps_what_it_reads(cli, call):
    os.mkdir("out")
    for copy in "m.tosa", "out/graph.ir":
        shutil.copy("pair.tosa", copy)
    np.save("out/output_0.npy", B)
    before = snapshot()
    assert "cannot write" in cli.fails(2, *call)
    assert snapshot() == before


def test_a_refusal_comes_before_the_work(cli, convert):
    assert "itself" in cli.fails(2, "bench", *PAIR, "--device", "abacus", "--trace", "a.npy")
    Path("b.onnx").write_bytes(OTHERS["b.onnx"])
    assert "b.onnx" in convert.refuses("two_faults.tosa", "b.onnx", split=True)


@pytest.mark.posix
@pytest.mark.parametrize("given", [0o600, 0o640, 0o666])
def test_a_replaced_file_keeps_its_mode_and_owner(cli, convert, given):
    owner = (1, 2) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.mkdir("out")
    paths = [Path("m.tosa"), Path("out/output_0.npy")]
    for path in paths:
        path.write_text("earlier")
        path.chmod(given)
        os.chown(path, *owner)
    convert("dense.tosa", "m.tosa", split=True)
    assert is_dense("m.tosa")
    assert_array_equal(cli.output(*PAIR), A - B)
    assert {(mode(path), path.stat().st_uid, path.stat().st_gid) for path in paths} == {(given, *owner)}
    assert mode("m.tosa.safetensors") == given & 0o644


@pytest.mark.linux
def test_a_replaced_file_keeps_its_access_list(convert):
    # Its owner and user 7 may read it, and its group may not, though the mode seems to say so.
    entries = [(1, 6, -1), (2, 4, 7), (4, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    Path("m.tosa").touch()
    try:
        os.setxattr("m.tosa", "system.posix_acl_access", access)
    except OSError:
        pytest.skip("this file system has no access control lists")
    convert("dense.tosa", "m.tosa", weights="int8")
    assert os.getxattr("m.tosa", "system.posix_acl_access") == access


@pytest.mark.posix
@pytest.mark.parametrize("given", [0o600, 0o644])
def test_a_new_model_is_as_private_as_its_source(convert, given):
    os.chmod(shutil.copy("dense.tosa", "a.tosa"), given)
    convert("a.tosa", "b.tosa", split=True)
    assert mode("b.tosa") == mode("b.tosa.safetensors") == given


@pytest.mark.posix
def test_links_are_followed_and_other_hard_links_keep_their_bytes(convert):
    os.mkdir("store")
    Path("store/graph").write_text("earlier")
    os.link("store/graph", "backup")
    os.symlink("store/graph", "m.tosa")
    os.symlink("store/weights", "m.tosa.safetensors")
    convert("dense.tosa", "m.tosa", split=True)
    assert os.path.islink("m.tosa") and os.path.islink("m.tosa.safetensors") and is_dense("m.tosa")
    assert sorted(os.listdir("store")) == ["graph", "weights"]
    assert Path("backup").read_text() == "earlier"


@pytest.mark.posix
def test_a_model_goes_into_a_fifo(convert):
    convert("dense.tosa", "m.tosa", weights="int8")
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as pool, open("pipe", "r+b", buffering=0) as writer:
        read = pool.submit(Path("pipe").read_bytes)
        convert("dense.tosa", "pipe", weights="int8")
        writer.close()
    assert Path("pipe").is_fifo()
    assert read.result() == Path("m.tosa").read_bytes()


@pytest.mark.posix
def test_standard_output_is_written_where_it_stands(cli):
    Path("log").write_text("earlier\n")
    with open("log", "ab") as log:
        subprocess.run(
            ["tosavk", "bench", *PAIR, "-n", "1", "--trace", "/dev/stdout"], stdout=log, check=True
        )
    assert Path("log").read_text().startswith("earlier\n{")


def test_a_model_takes_the_files_of_the_one_that_it_replaces_away(convert, samples):
    convert(scaled_model(samples, Path()), "m.tosa", split=True)
    assert sorted(map(str, Path().glob("m.tosa*"))) == ["m.tosa", "m.tosa.scales.json"]
    convert("dense.tosa", "m.tosa", split=True)
    assert sorted(map(str, Path().glob("m.tosa*"))) == ["m.tosa", "m.tosa.safetensors"]
    convert("dense.tosa", "m.tosa", weights="int8")
    assert sorted(map(str, Path().glob("m.tosa*"))) == ["m.tosa"]


def test_stale_outputs_go_and_nothing_else(cli):
    cli("bench", "many_kernels.tosa", *QUICK, "--without", "fusion", "-o", "out")
    shutil.copy("out/output_3.npy", "out/output_3.good.npy")
    np.save("out/output_2.npy", np.load("out/output_2.npy"))
    Path("out/output_4.npy").write_text("notes")
    cli("run", *PAIR, "-o", "out")
    assert sorted(os.listdir("out")) == [f"output_{name}.npy" for name in (0, 1, 2, "3.good", 4)]


def test_a_stale_output_that_is_read_stays(cli):
    cli("run", *PAIR, "-o", "out")
    np.save("x.npy", DENSE_X)
    cli("run", "dense.tosa", "-i", "x.npy", "-o", "dense")
    os.rename("dense/output_0.npy", "out/output_7.npy")
    cli("run", "dense.tosa", "-i", "x.npy", "-o", "out", "--expect", "out/output_7.npy")
    assert sorted(os.listdir("out")) == ["output_0.npy", "output_7.npy"]


def test_a_dump_leaves_no_stale_kernels(cli):
    cli("inspect", "many_kernels.tosa", "--dump", "out")
    for folder in "out", "fresh":
        cli("inspect", "pair.tosa", "--dump", folder)
    assert sorted(os.listdir("out")) == sorted(os.listdir("fresh"))


# The weights pass the limit on a file's size, whose signal either kills the process or fails the write.
LIMITED = """
import resource, signal, sys, tosavk
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[1]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 19, 1 << 19))
tosavk.convert("dense.tosa", "m.tosa", split=True)
"""


@pytest.mark.posix
def test_a_failed_write_changes_nothing(convert):
    convert("dense.tosa", "m.tosa", split=True, weights="int4")
    before = snapshot()
    done = subprocess.run([sys.executable, "-c", LIMITED, "SIG_IGN"], capture_output=True, text=True)
    assert "File too large" in done.stderr
    assert snapshot() == before


@pytest.mark.posix
def test_what_a_kill_leaves_is_private_and_goes_with_the_next_run(convert):
    convert("dense.tosa", "m.tosa", split=True, weights="int4")
    before = snapshot()
    with scratch_folder(Path()) as live:
        assert subprocess.run([sys.executable, "-c", LIMITED, "SIG_DFL"]).returncode == -signal.SIGXFSZ
        assert [mode(folder) for folder in hidden()] == [0o700, 0o700]
        assert snapshot().items() > before.items()
        convert("dense.tosa", "other.tosa", split=True)
        assert hidden() == [Path(live.name)]
    assert hidden() == []


@pytest.mark.posix
def test_sigterm_leaves_nothing(cli):
    left = files_after_interrupted_write(subprocess.Popen.terminate)
    assert left == ["m.tosa", "m.tosa.safetensors"]


def test_writers_in_one_folder_leave_each_other_alone(cli):
    def write(name):
        for _ in range(20):
            tosavk.convert("pair.tosa", name, split=True)

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, "abcd"))
    assert hidden() == []
