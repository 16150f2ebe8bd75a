import getpass
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest


def results(text):
    return re.findall(r"^  (\S+) +(ok|FAILED.*)", text, re.MULTILINE)


def test_a_report_has_the_device_and_results_and_nothing_private(cli):
    printed = cli("report", "--only", "matmul-fp16-37", "--time", 0).stdout
    text = Path("tosavk-report.txt").read_text()
    assert text == printed and text.startswith("tosavk report 1\n") and text.endswith("\n0 failed\n")
    assert any(device["driver"] in text for device in cli.json("devices"))
    assert len(re.findall(r"^measured .* GB/s", text, re.MULTILINE)) == 3
    assert results(text) == [("matmul-fp16-37x29x75", "ok")] * 3
    assert {getpass.getuser(), socket.gethostname()}.isdisjoint(re.findall(r"[\w.-]+", text))
    assert not re.search(r"(^|\W)/\w", text)


@pytest.mark.linux
def test_a_report_goes_on_after_a_crash(cli):
    command = ["tosavk", "report", "--only", "rescale", "--time", "100"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as report:
        children = Path(f"/proc/{report.pid}/task/{report.pid}/children")
        for line in report.stdout:
            if line.startswith("without"):
                while not (child := children.read_text()):
                    time.sleep(0.01)
                os.kill(int(child), signal.SIGTERM)
    assert report.returncode == 1
    text = Path("tosavk-report.txt").read_text()
    assert results(text) == [("rescale-int8-1001", "FAILED: crashed with signal 15")] * 3


def test_a_report_that_cannot_be_made_fails_at_once(cli):
    assert "no case" in cli.fails(2, "report", "--only", "nothing")
    assert "matches" in cli.fails(5, "report", "--device", "no such device")
    assert "a.npy" in cli.fails(2, "report", "-o", "a.npy")


@pytest.mark.full
def test_every_case_of_a_report_is_right(cli):
    outcomes = [outcome for _, outcome in results(cli("report", "--time", 0).stdout)]
    assert len(outcomes) > 150 and set(outcomes) == {"ok"}
