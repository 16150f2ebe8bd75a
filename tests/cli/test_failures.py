"""Each failure gives one line that names the cause, its exit status, and no output."""

import os
from pathlib import Path

import numpy as np
import pytest

from tests.samples.operands import PAIR, X


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ([], "give a command"),
        (["launch"], "launch"),
        (["run"], "MODEL"),
        (["run", "-i", "a.npy", "scalar.tosa", "-o", "out"], "before any -i"),
        (["run", *PAIR, "--fast"], "--fast"),
        (["run", *PAIR, "--rtol", "nan"], "--rtol"),
        (["bench", "pair.tosa", "-n", 0], "--iterations"),
        (["run", *PAIR, "--without", "gravity"], "gravity"),
        (["run", *PAIR, "--target", "TOSA-1.0+FP+fp64"], "fp64"),
        (["run", *PAIR, "--limit", "max_luck=2"], "there are max_operators"),
        (["run", *PAIR, "--limit", "max_work=-1"], "max_work=-1"),
        (["run", *PAIR, "--limit", "max_work"], "--limit"),
        (["run", "missing.tosa"], "No such file"),
        (["inspect", "."], "Is a directory"),
        (["run", "pair.tosa", "-i", "a.npy"], 'input "b" fp32[2,3] is missing'),
        (["run", *PAIR, "-i", "a.npy"], "too many inputs"),
        (["run", "pair.tosa", "-i", "c=a.npy"], 'no input "c"; it has "a", "b"'),
        (["run", "pair.tosa", "-i", "a=a.npy", "-i", "a=b.npy"], "given twice"),
        (["run", "pair.tosa", "-i", "pair.tosa"], "not a NumPy file"),
        (["bench", "scalar.tosa", "--expect", "a.npy"], "is fp32[], but --expect gives float32[2,3]"),
        (["run", *PAIR, "-o", "a.npy"], "Not a directory"),
        (["run", *PAIR, "-o", ""], "the path is empty"),
    ],
)
def test_a_wrong_call(cli, call, cause):
    assert cause in cli.fails(2, *call)


@pytest.mark.parametrize("command", ["inspect", "check", "run", "bench"])
def test_a_cut_off_model(cli, command):
    whole = Path("pair.tosa").read_bytes()
    for length in [0, 3, 8, len(whole) // 2, len(whole) - 8]:
        Path("cut.tosa").write_bytes(whole[:length])
        assert "cut.tosa" in cli.fails(3, command, "cut.tosa")


@pytest.mark.parametrize(
    ("head", "words"),
    [
        (b"\x1c\0\0\0TFL3", ["TFLite", "tosavk.convert"]),
        (b"\x3c\0\0\0ET12", [".pte", "tosavk.export"]),
        (b"// a comment\nmodule {\n  func.func @main", ["MLIR", "model-converter"]),
        (b"ML\xefR\x0d", ["MLIR", "model-converter"]),
        (b"PK\3\4", ["PyTorch", "tosavk.export"]),
    ],
)
def test_another_format_is_recognized(cli, head, words):
    Path("model.tosa").write_bytes(head + b" " * 64)
    for command in ["run", "check"]:
        cause = cli.fails(3, command, "model.tosa")
        assert all(word in cause for word in words)


def test_an_inconsistent_model(cli):
    assert "ADD" in cli.fails(3, "run", "two_faults.tosa")
    done = cli.call("check", "two_faults.tosa")
    assert done.returncode == 3
    assert "ADD" in done.stderr.splitlines()[0]
    assert "SUB" in done.stderr.splitlines()[-1]


def test_check_follows_the_target(cli):
    assert cli.json("check", "reverse_bf16.tosa") == {"ok": True, "errors": []}
    assert "BF16" in cli.fails(3, "inspect", "reverse_bf16.tosa", "--target", "TOSA-1.0+FP")


def test_valid_but_refused(cli):
    assert '"warp"' in cli.fails(4, "check", "custom.tosa")
    assert "too_large.tosa" in cli.fails(4, "check", "too_large.tosa")
    assert "too_large.tosa" in cli.fails(4, "bench", "too_large.tosa")


def test_past_a_level_is_not_invalid(cli):
    assert "257" in cli.fails(4, "check", "wide_concat.tosa")


def test_a_limit_can_be_raised(cli):
    np.save("x.npy", X.astype("f4"))
    assert cli.fails(4, "run", "deep.tosa", "-i", "x.npy").endswith("raise it with --limit max_operators=N")
    raised = ["--limit", "max_operators=30000", "--limit", "max_kernels=5"]
    np.testing.assert_array_equal(cli.output(*raised, "deep.tosa", "-i", "x.npy"), X[..., ::-1])


@pytest.mark.linux
def test_a_kernel_of_thousands_of_nodes_compiles_on_a_small_stack(cli):
    import resource

    def shrink_stack():
        resource.setrlimit(resource.RLIMIT_STACK, (256 << 10, 256 << 10))

    assert "pointwise" in cli("inspect", "long_kernel.tosa", "--plan", preexec_fn=shrink_stack).stdout


@pytest.mark.parametrize(
    "limit",
    ["operators", "kernels", "dispatches", "source_bytes", "work", "memory_bytes", "loop_iterations"],
)
def test_each_limit_says_how_to_raise_it(cli, limit):
    np.savez("x.npz", n=np.int32(100), ballast=np.zeros((1, 64, 64), "f4"))
    cause = cli.fails(4, "run", "countdown.tosa", "-i", "x.npz", "--limit", f"max_{limit}=1")
    assert cause.endswith(f"--limit max_{limit}=N")


def test_a_run_that_passes_its_timeout(cli):
    np.savez("x.npz", n=np.int32(2**31 - 1), ballast=np.zeros((1, 64, 64), "f4"))
    assert "time" in cli.fails(4, "run", "countdown.tosa", "-i", "x.npz", "--timeout", 0.05, "-o", "out")


@pytest.mark.parametrize("call", [["devices"], ["check", "pair.tosa"], ["run", *PAIR, "-o", "out"]])
@pytest.mark.parametrize(
    "variable", ["TOSAVK_VULKAN_LOADER", pytest.param("VK_DRIVER_FILES", marks=pytest.mark.posix)]
)
def test_a_missing_driver(cli, call, variable):
    assert "Vulkan" in cli.fails(5, *call, env={variable: "missing", "VK_ADD_DRIVER_FILES": ""})


def test_a_missing_device(cli):
    assert "abacus" in cli.fails(5, "run", *PAIR, "--device", "abacus")


def test_a_failed_write_keeps_the_earlier_results(cli):
    Path("out/output_1.npy").mkdir(parents=True)
    Path("out/output_0.npy").write_text("earlier")
    assert "output_1.npy" in cli.fails(2, "run", *PAIR, "-o", "out")
    assert sorted(os.listdir("out")) == ["output_0.npy", "output_1.npy"]
    assert Path("out/output_0.npy").read_text() == "earlier"


def test_a_failed_write_leaves_no_new_folder(cli):
    call = ["bench", *PAIR, "--warmup", 0, "-n", 1, "-o", "new/out", "--trace", "a.npy/trace.json"]
    assert "Not a directory" in cli.fails(2, *call)


@pytest.mark.parametrize("command", ["run", "bench"])
def test_a_division_by_zero(cli, command):
    np.save("x.npy", X.astype("i4"))
    cause = cli.fails(2, command, "quotient.tosa", "-i", "x.npy", "-o", "out")
    assert cause.endswith('INTDIV "out0": integer division by zero')


def test_seeded_inputs_fail_no_check(cli):
    assert cli.json("bench", "quotient.tosa", "-n", 2)["iterations"] == 2
    cli("tune", "quotient.tosa", "--time", 0, "--cache", "kernels")
