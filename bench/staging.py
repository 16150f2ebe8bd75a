"""Puts a case's graph and raw inputs in a folder, where tosavk's runner finds them."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.cases import Case
from bench.operands import Array, expected, network_inputs, operands
from bench.stripped import refill
from examples.cases import exported, quantized_inputs


@dataclass
class Staged:
    model: Path
    inputs: list[Path]
    expected: Array | None  # A seeded network has no answer until something has run it.


def _write(folder: Path, stem: str, arrays: list[Array]) -> list[Path]:
    paths = [folder / f"{stem}_{index}.bin" for index in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        np.ascontiguousarray(array).tofile(path)
    return paths


def source(case: Case) -> Path | None:
    """The folder that holds a network's export, which is made now if it is missing."""
    if case.kind == "trained":
        return exported(f"{case.work}-{case.dtype}")
    return exported(f"bench/{case.name}") if case.kind == "network" else None


def stage(case: Case, folder: Path) -> Staged:
    folder.mkdir(exist_ok=True)
    model = folder / "model.tosa"
    if cached := source(case):
        if case.kind == "trained":
            inputs = _write(folder, "input", [np.load(cached / "input_0.npy")])
            return Staged(cached / model.name, inputs, np.load(cached / "expected_0.npy"))
        refill(cached, model)
        arrays = network_inputs(case)
        if case.dtype == "int8":
            arrays = quantized_inputs(cached / model.name, arrays)
        return Staged(model, _write(folder, "input", arrays), None)

    x, *weights = arrays = operands(case)
    if case.kind == "product":
        weights = [weights[0].T]
    given, constants = ([*weights, x], []) if case.work == "matmul" else ([x], weights)
    _write(folder, "constant", constants)
    sizes = map(str, case.sizes)
    subprocess.run(["bench_graph", str(folder), case.work, case.dtype, *sizes], check=True)
    return Staged(model, _write(folder, "input", given), expected(case, arrays))
