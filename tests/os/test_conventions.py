"""What each system does its own way, and tosavk follows on all."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tosavk
from numpy.testing import assert_array_equal
from tosavk._runtime.info import open_model

from tests.cli.conftest import cli, convert  # noqa: F401
from tests.samples.operands import DENSE_RESULT, DENSE_X, PAIR

# ruff: noqa: F811

# The variable that names the place, and the cache's folder below that.
CACHES = {
    "linux": ("HOME", ".cache/tosavk"),
    "darwin": ("HOME", "Library/Caches/tosavk"),
    "win32": ("LOCALAPPDATA", "tosavk"),
}
ADVICE = {"linux": "mesa-vulkan-drivers", "darwin": "MoltenVK", "win32": "driver for Windows"}


def test_the_cache_lies_where_the_system_keeps_caches(cli, tmp_path):
    variable, folder = CACHES[sys.platform]
    cli("run", *PAIR, env={"TOSAVK_CACHE": "", "XDG_CACHE_HOME": "", variable: str(tmp_path / "Мария 山田")})
    assert list(Path("Мария 山田", folder).glob("*.tosavk-kernel"))


def test_with_no_vulkan_the_error_says_what_to_install(cli):
    assert ADVICE[sys.platform] in cli.fails(5, "devices", env={"TOSAVK_VULKAN_LOADER": "missing"})


@pytest.mark.parametrize("absolute", [False, True])
def test_a_path_may_be_long_and_in_any_script(cli, convert, absolute):
    folder = Path(*["模型 модель نموذج 🙂 model"] * 12)
    assert len(str(folder)) > 260
    folder = folder.absolute() if absolute else folder
    np.save("ввод.npy", DENSE_X)
    cli("run", "dense.tosa", "-i", "ввод.npy", "-o", folder)
    convert("dense.tosa", folder / "é.tosa", split=True)
    cli("run", folder / "é.tosa", "-i", "ввод.npy", "--cache", folder, "--expect", folder / "output_0.npy")
    model = tosavk.load(folder / "é.tosa", tosavk.Device(cache=folder))
    assert_array_equal(model.run(DENSE_X)[0], DENSE_RESULT)
    assert "нет.tosa" in cli.fails(2, "inspect", folder / "нет.tosa")


def test_a_model_that_is_open_can_be_replaced(convert):
    convert("dense.tosa", "m.tosa", split=True)
    opened = open_model("m.tosa")
    convert("dense.tosa", "m.tosa", split=True, weights="int4")
    assert_array_equal(tosavk.load(opened, tosavk.Device()).run(DENSE_X)[0], DENSE_RESULT)
    assert not np.array_equal(tosavk.load("m.tosa").run(DENSE_X)[0], DENSE_RESULT)


def test_the_null_device_takes_an_output_and_gives_no_input(cli):
    cli("bench", *PAIR, "--warmup", 0, "-n", 1, "--trace", os.devnull)
    assert "neither" in cli.fails(2, "run", "scalar.tosa", "-i", os.devnull)


def test_output_has_no_carriage_returns(cli):
    assert b"\r" not in subprocess.check_output([shutil.which("tosavk"), "inspect", "pair.tosa"])
