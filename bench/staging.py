"""Puts a case's graph and raw inputs in a folder, where tosavk's runner finds them."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.cases import Case
from bench.operands import Array, expected, operands
from examples.cases import CACHE, ROOT, exported

# Apart from Python's other packages, since onnxruntime-webgpu takes the name of onnxruntime.
PEER_PACKAGES = Path(os.environ.get("TOSAVK_PEERS", ROOT / "build/peers")).resolve()


@dataclass
class Staged:
    model: Path
    inputs: list[Path]
    expected: Array | None  # PyTorch has no answer for an INT8 network.


def _write(folder: Path, stem: str, arrays: list[Array]) -> list[Path]:
    paths = [folder / f"{stem}_{index}.bin" for index in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        np.ascontiguousarray(array).tofile(path)
    return paths


def export_folder(case: Case, form: str) -> Path:
    return CACHE / "bench" / form / case.name


def _stage_export(source: Path, folder: Path) -> Staged:
    inputs = _write(folder, "input", [np.load(path) for path in sorted(source.glob("input_*.npy"))])
    answer = source / "expected_0.npy"
    return Staged(source / "model.tosa", inputs, np.load(answer) if answer.exists() else None)


def stage(case: Case, folder: Path) -> Staged:
    folder.mkdir(exist_ok=True)
    if case.kind == "trained":
        return _stage_export(exported(f"{case.work}-{case.dtype}"), folder)
    if case.is_exported:
        return _stage_export(export_folder(case, "tosa"), folder)

    x, *weights = arrays = operands(case)
    if case.kind == "product":
        weights = [weights[0].T]
    given, constants = ([*weights, x], []) if case.work == "matmul" else ([x], weights)
    _write(folder, "constant", constants)
    sizes = map(str, case.sizes)
    subprocess.run(["bench_graph", str(folder), case.work, case.dtype, *sizes], check=True)
    return Staged(folder / "model.tosa", _write(folder, "input", given), expected(case, arrays))
