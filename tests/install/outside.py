"""Using an install as its user would: outside the checkout, with none of ./dev's environment."""

import os
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
DEMO = ROOT / "examples/demo"
TOOLCHAIN = Path(os.environ["TOSAVK_TOOLCHAIN"])
SYSTEM_PATH = os.pathsep.join(
    folder
    for folder in os.environ["PATH"].split(os.pathsep)
    if not Path(folder).is_relative_to(TOOLCHAIN) and not Path(folder).is_relative_to(ROOT)
)


def use(*command: object, cwd: Path, **environment: str) -> str:
    """Runs with a Vulkan driver and nothing else."""
    environment |= {
        "HOME": str(cwd),
        "PATH": SYSTEM_PATH,
        "VK_DRIVER_FILES": os.environ["VK_ADD_DRIVER_FILES"],
    }
    return subprocess.check_output([*map(str, command)], cwd=cwd, env=environment, text=True)


def assert_demo_result(result: np.ndarray) -> None:
    np.testing.assert_allclose(result, np.load(DEMO / "probabilities.npy"), atol=1e-5)
