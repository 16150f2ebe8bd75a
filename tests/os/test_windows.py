"""The console, Ctrl-C and open files on Windows."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.conftest import cli, files_after_interrupted_write, snapshot  # noqa: F401
from tests.os.console import own_console, wait_until

# ruff: noqa: F811

pytestmark = pytest.mark.windows

ENDED_BY_CTRL_C = 0xC000013A
ENDLESS = ["tosavk", "bench", "pair.tosa", "--warmup", "1000", "--cache", "started"]


@pytest.fixture
def console(cli):
    with own_console() as console:
        yield console


def has_started():
    return any(Path("started").glob("*.tosavk-kernel"))


def test_an_error_shows_in_any_script(console):
    assert subprocess.call(["tosavk", "inspect", "модель λ.tosa"], stderr=console.screen) == 2
    assert 'cannot read "модель λ.tosa"' in console.text()


def test_the_command_line_draws_a_progress_bar(console):
    command = ["tosavk", "bench", "many_kernels.tosa", "--without", "fusion", "--no-cache", "-n", "1"]
    with subprocess.Popen(command, stderr=console.screen) as process:
        wait_until(lambda: "Compiling kernels [" in console.text())
    assert process.returncode == 0 and console.takes_escape_sequences()


def test_python_draws_a_progress_bar(console):
    script = "from tosavk._progress import bar\nwith bar('tuning') as show: show(0.5); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stderr=console.screen
    ) as process:
        wait_until(lambda: "tuning [###" in console.text())
        process.communicate(b"\n")
    assert process.returncode == 0 and console.takes_escape_sequences()


def test_ctrl_c_ends_the_command_line_quietly(console):
    with subprocess.Popen(ENDLESS, stderr=subprocess.PIPE) as process:
        wait_until(has_started)
        console.press_ctrl_c()
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == ENDED_BY_CTRL_C


def test_killing_the_command_ends_its_program(cli):
    with subprocess.Popen(ENDLESS, stdout=subprocess.PIPE) as process:
        wait_until(has_started)
        process.kill()
        process.communicate(timeout=120)  # Until all who could write have gone.


def test_ctrl_c_leaves_no_part_of_a_write(console):
    left = files_after_interrupted_write(lambda _: console.press_ctrl_c())
    assert left == ["m.tosa", "m.tosa.safetensors"]


def test_ctrl_c_ends_a_run_and_leaves_the_model_free(console):
    script = """
import numpy as np, tosavk
model = tosavk.load("countdown.tosa", limits={"max_loop_iterations": 2**40})
zeros = np.zeros((1, 64, 64), "f4")
try:
    running = model.submit(2**31 - 1, zeros)
    print(flush=True)
    running.wait()
except KeyboardInterrupt:
    running.stop()
    print(model.run(3, zeros)[0])"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        console.press_ctrl_c()
        assert process.stdout.read() == "0\n"
    assert process.returncode == 0


def test_a_file_that_another_program_holds_is_named_and_nothing_changes(cli):
    cli("convert", "dense.tosa", "m.tosa", "--split")
    before = snapshot()
    with open("m.tosa", "rb"):
        line = cli.fails(2, "convert", "dense.tosa", "m.tosa", "--split", "--weights", "int8")
    assert line.endswith('"m.tosa": another program has it open') and snapshot() == before


def test_a_read_only_file_is_kept(cli):
    cli("convert", "pair.tosa", "m.tosa", "--split")
    os.chmod("m.tosa", 0o400)
    assert "Permission denied" in cli.fails(2, "convert", "dense.tosa", "m.tosa", "--split")


def test_a_source_is_kept_under_a_name_in_another_case(cli):
    assert "itself" in cli.fails(2, "convert", "dense.tosa", "DENSE.TOSA", "--split")
