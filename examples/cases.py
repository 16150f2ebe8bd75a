"""The cache of exported models: one folder for each case, under build/models or TOSAVK_MODELS."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("TOSAVK_MODELS", ROOT / "build/models")).resolve()


def exported(name: str) -> Path:
    """The case's folder. If it is missing, its exporter runs first, in an environment of its own."""
    if not (CACHE / name).is_dir():
        if not (ROOT / "dev").exists():
            raise FileNotFoundError(f"this bundle does not hold the model {name}")
        requirements, module = "examples/requirements.txt", "examples.export"
        if (tool := name.partition("-")[0]) in ("executorch", "tflite"):
            requirements, module = f"examples/{tool}/requirements.txt", f"examples.{tool}.export"
        command = ["./dev", "python", requirements, "-m", module, name]
        subprocess.run(command, cwd=ROOT, env=os.environ | {"TOSAVK_MODELS": str(CACHE)}, check=True)
    return CACHE / name


@contextmanager
def new_case(name: str) -> Iterator[Path]:
    """A folder to fill, which becomes CACHE / name only once it is complete."""
    final = CACHE / name
    final.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=final.parent, prefix=".") as staging:
        folder = Path(staging, "case")
        folder.mkdir()
        yield folder
        shutil.rmtree(final, ignore_errors=True)
        folder.rename(final)
    print(f"wrote {final}", flush=True)


def save_arrays(folder: Path, stem: str, arrays: Sequence[NDArray[Any]]) -> None:
    for index, array in enumerate(arrays):
        np.save(folder / f"{stem}_{index}.npy", np.ascontiguousarray(array))


def quantized_inputs(model: Path, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    scales = json.loads(Path(f"{model}.scales.json").read_text())["inputs"]
    codes = (np.rint(x / s["scale"]) + s["zero_point"] for x, s in zip(inputs, scales, strict=True))
    return [array.clip(-128, 127).astype(np.int8) for array in codes]


def reference_results(model: Path, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """What Arm's reference model computes. Its pins conflict with ONNX's, so it has its own environment."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "arrays.npz")
        np.savez(file, *map(np.ascontiguousarray, inputs))
        program = [
            "tests/oracle/requirements.txt",
            "-m",
            "examples.reference",
            str(model.resolve()),
            str(file),
        ]
        subprocess.run(["./dev", "python", *program], cwd=ROOT, check=True)
        with np.load(file) as outputs:
            return list(outputs.values())
