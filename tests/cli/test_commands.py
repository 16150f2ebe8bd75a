import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.cli.conftest import VALIDATED
from tests.samples.operands import DENSE_RESULT, DENSE_X, PAIR, A, B

QUICK = ["--warmup", 0, "-n", 5]


@pytest.mark.parametrize("command", [[], ["devices"], ["inspect"], ["check"], ["run"], ["bench"], ["tune"]])
def test_help_has_examples(cli, command):
    assert re.search(rf"Examples:\n  tosavk {''.join(command)}", cli(*command, "--help").stdout)


def test_devices(cli):
    (software,) = cli.json("devices", "--device", "software")
    assert software in cli.json("devices")
    assert software["class"] == "OTHER"
    assert "host" in software["memory_domains"]
    assert "subgroups" in software["features"]
    assert software["name"] in cli("devices").stdout
    assert all("subgroups" not in d["features"] for d in cli.json("devices", env={"TOSAVK_WITHOUT": "all"}))


def test_the_json_has_the_keys_that_the_manual_promises(cli):
    def keys(value):
        if isinstance(value, dict):
            return set(value).union(*map(keys, value.values()))
        return set().union(*map(keys, value)) if isinstance(value, list) else set()

    np.save("y.npy", A - B)
    calls = {
        "devices": [],
        "inspect": ["pair.tosa", "--plan"],
        "check": ["custom.tosa"],
        "run": [*PAIR, "--expect", "y.npy"],
        "bench": [*PAIR, *QUICK, "--profile"],
        "tune": ["pair.tosa", "--time", 0],
    }
    manual = (Path(__file__).parents[2] / "docs/cli.md").read_text().partition("\n## JSON\n")[2]
    for command, arguments in calls.items():
        rows = "".join(re.findall(rf"^\| `{command}\b[^|]*\|(.*)", manual, re.MULTILINE))
        promised = set(re.findall(r"`(\w+)`", rows))
        assert promised and promised <= keys(json.loads(cli.call(command, *arguments, "--json").stdout))


def test_inspect_needs_no_device(cli):
    info = cli.json("inspect", "pair.tosa", env={"TOSAVK_VULKAN_LOADER": "missing.so"})
    assert info["inputs"] == [{"name": name, "dtype": "fp32", "shape": [2, 3]} for name in "ab"]
    assert [output["name"] for output in info["outputs"]] == ["out0", "out1"]
    assert info["operators"] == {"MUL": 1, "SUB": 1}
    assert info["target"].startswith("TOSA-1.0+FP")


def test_plan_dot_and_dump(cli):
    plan = cli.json("inspect", "two_products.tosa", "--plan", "--dump", "dump")
    assert plan["dispatches"] == sum(kernel["dispatches"] for kernel in plan["kernels"]) == 2
    assert {kernel["family"] for kernel in plan["kernels"]} == {"contraction"}
    assert plan["arena_bytes"] >= 32 * 32 * 4
    assert Path("dump/graph.ir").read_text()
    assert Path("dump/stage_00_lower.ir").read_text()
    for kernel in plan["kernels"]:
        assert "void main" in Path(f"dump/kernel_{kernel['id']:03}_contraction.comp").read_text()
    edges = re.findall(r"(\w+) -> (\w+);", cli("inspect", "two_products.tosa", "--dot").stdout)
    assert {("slot0", "dispatch0"), ("dispatch0", "dispatch1"), ("dispatch1", "slot2")} <= set(edges)


def test_a_name_from_the_model_stays_text(cli):
    for flags in [[], ["--plan"], ["--dot"]]:
        assert "\033" not in cli("inspect", "odd_name.tosa", *flags).stdout
    assert cli.json("inspect", "odd_name.tosa")["inputs"][0]["name"] == 'x="\\\n\033[31m\ufffd'
    assert "\033" not in cli.fails(2, "run", "odd_name.tosa")


@pytest.mark.parametrize(
    "inputs", [["a.npy", "b.npy"], ["b=b.npy", "a=a.npy"], ["b.npy", "a=a.npy"], ["a.npy", "lr=0.1.npy"]]
)
def test_inputs_by_name_or_order(cli, inputs):
    np.save("lr=0.1.npy", B)
    cli("run", "pair.tosa", "-i", inputs[0], "-i", inputs[1], "-o", "new/folder", *VALIDATED)
    assert sorted(os.listdir("new/folder")) == ["output_0.npy", "output_1.npy"]
    assert_array_equal(np.load("new/folder/output_0.npy"), A - B, strict=True)
    assert_array_equal(np.load("new/folder/output_1.npy"), A * B, strict=True)


@pytest.mark.parametrize("choice", [[], ["--device", "AUTO"], ["--device", ""]])
@pytest.mark.linux
def test_falling_back_to_software_is_said_once(cli, choice):
    lavapipe = {"VK_DRIVER_FILES": os.environ["VK_ADD_DRIVER_FILES"]}
    assert re.fullmatch("tosavk: note: no GPU found.*\n", cli("run", *PAIR, *choice, env=lavapipe).stderr)
    assert cli("run", *PAIR, env={"TOSAVK_DEVICE": "software"}).stderr == ""


def test_expect(cli):
    product = A * B
    product[1, 2] += 0.5
    np.save("near.npy", product)
    np.savez("both.npz", A - B, A * B)
    assert cli("run", *PAIR, "--expect", "both.npz").stdout.count("matches") == 2
    cause = cli.fails(1, "run", *PAIR, "--expect", "out1=near.npy")
    assert re.search(r'"out1" differs in 1 of 6 .*\[1,2\] is -6, not -5.5', cause)
    report = cli.json("run", *PAIR, "--expect", "out1=near.npy", "--atol", 0.5)
    assert report["comparisons"][0]["max_error"] == 0.5
    assert "differs" in cli.fails(1, "bench", *PAIR, "--expect", "out1=near.npy")


@pytest.mark.parametrize(
    ("given", "expected", "status"),
    [(np.nan, np.nan, 0), (np.inf, np.inf, 0), (np.nan, 1, 1), (1, np.nan, 1), (1, np.inf, 1)],
)
def test_expect_with_special_values(cli, given, expected, status):
    np.save("x.npy", np.float32(given))
    np.save("y.npy", np.float32(expected))
    assert cli.call("run", "scalar.tosa", "-i", "x.npy", "--expect", "y.npy").returncode == status


@pytest.mark.parametrize("masked", [1, 25])
def test_masked_logits_hide_no_error_in_the_others(cli, masked):
    x = np.linspace(-3, 3, 30, dtype="f4")
    x[:masked] = -1e9
    np.save("x.npy", x.reshape(2, 3, 5))
    np.save("right.npy", x.reshape(2, 3, 5)[..., ::-1] * np.float32(1 + 1e-6))
    x[-1] += 0.01
    np.save("wrong.npy", x.reshape(2, 3, 5)[..., ::-1])
    cli("run", "reverse_fp32.tosa", "-i", "x.npy", "--expect", "right.npy")
    assert "1 of 30" in cli.fails(1, "run", "reverse_fp32.tosa", "-i", "x.npy", "--expect", "wrong.npy")


def test_a_mismatch_shows_an_integer_in_all_its_digits(cli):
    np.save("x.npy", np.full((2, 3, 5), 7, "i4"))
    np.save("y.npy", np.full((2, 3, 5), 2**63 - 1, "i8"))
    cause = cli.fails(1, "run", "reverse_int32.tosa", "-i", "x.npy", "--expect", "y.npy")
    assert cause.endswith("is 7, not 9223372036854775807")


def test_expect_is_exact_for_integers(cli):
    np.save("x.npy", np.full((2, 3, 5), 2**30, "i4"))
    np.save("y.npy", np.full((2, 3, 5), 2**30 + 1, "i4"))
    assert "30 of 30" in cli.fails(1, "run", "reverse_int32.tosa", "-i", "x.npy", "--expect", "y.npy")


def test_bench_with_a_profile_and_a_trace(cli):
    report = cli.json("bench", "two_products.tosa", *QUICK, "--profile", "--trace", "trace.json")
    assert report["iterations"] == 5
    assert report["load_ms"] > 0
    assert 0 < report["min_us"] <= report["median_us"] <= report["p99_us"]
    assert sum(kernel["dispatches"] for kernel in report["kernels"]) == 2
    first, second = [e for e in json.loads(Path("trace.json").read_text())["traceEvents"] if e["ph"] == "X"]
    assert first["ts"] < second["ts"]
    assert first["dur"] + second["dur"] == pytest.approx(sum(k["gpu_us"] for k in report["kernels"]))
    assert "contraction" in cli("bench", "two_products.tosa", *QUICK, "--profile").stdout


def test_bench_makes_up_the_inputs_that_are_not_given(cli):
    cli("bench", "reverse_long.tosa", *QUICK, "-o", "ids")
    assert set(np.load("ids/output_0.npy")) == {0, 1}
    np.save("zeros.npy", np.zeros((2, 3), "f4"))
    cli("bench", "pair.tosa", "-i", "b=zeros.npy", *QUICK, "-o", "out")
    assert 0.1 < np.load("out/output_0.npy").std() < 3
    assert not np.load("out/output_1.npy").any()


@pytest.mark.linux
def test_the_cache_is_on_by_default(cli, tmp_path):
    def compiled(*flags):
        home = {"TOSAVK_CACHE": "", "XDG_CACHE_HOME": str(tmp_path / "home")}
        return cli.json("bench", "scalar.tosa", *QUICK, *flags, env=home)["kernels_compiled"]

    assert compiled("--no-cache") > 0
    assert not Path("home/tosavk").exists()
    assert compiled() > 0
    assert compiled() == 0
    assert any(Path("home/tosavk").iterdir())


@pytest.mark.posix
def test_a_terminal_gets_a_progress_bar(cli):
    ours, theirs = os.openpty()
    subprocess.run(["tosavk", "run", *PAIR, "--without", "fusion"], stderr=theirs, check=True)
    shown = os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert b"Compiling kernels [" in shown
    assert shown.endswith(b"\r\033[K")


@pytest.mark.parametrize("without", ["", "all"])
@pytest.mark.parametrize("name", ["add", "conv2d", "lstm"])
def test_arms_examples(cli, corpus, name, without):
    case = corpus / "arm-examples" / name
    inputs = sorted(case.glob("input_*.npy"))
    result = cli.output(case / "model.tosa", "-i", *inputs, "--without", without, *VALIDATED)
    np.testing.assert_allclose(result, np.load(case / "expected_0.npy"), rtol=1e-4, atol=1e-5)


def test_tuning_keeps_the_results(cli):
    report = cli.json("tune", "dense.tosa", "--time", 2, "--cache", "kernels")
    assert report["rejected"] == 0
    assert Path(report["store"]).exists() == (report["improved"] > 0)
    assert 0 < report["after_us"] <= report["before_us"]
    np.save("x.npy", DENSE_X)
    assert_array_equal(cli.output("dense.tosa", "-i", "x.npy", "--cache", "kernels"), DENSE_RESULT)


def test_tuning_needs_a_folder_for_its_store(cli):
    assert "--cache" in cli.fails(2, "tune", "pair.tosa", env={"TOSAVK_CACHE": "off"})
