"""Exports the benchmark's networks into the model cache, without their large constants.

./dev python examples/requirements.txt -m bench.export [CASE...]
"""

import itertools
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import tosavk

from bench import networks
from bench.cases import NUMPY_TYPES, Case, select
from bench.operands import network_inputs
from bench.stripped import Hole, strip
from examples.cases import new_case

LARGE = 4096  # Elements.


def find_holes(model: bytes, network: torch.nn.Module, dtype: str) -> list[Hole]:
    """Finds each large parameter in the file by its first bytes, whatever the order of its axes there."""
    candidates = [
        Hole(0, name, [*value.shape], networks.deviation(name, value.shape), [*axes], dtype)
        for name, value in network.named_parameters()
        if value.numel() >= LARGE
        for axes in itertools.permutations(range(value.ndim))
    ]
    by_start = defaultdict(list)
    for hole in candidates:
        by_start[int.from_bytes(hole.content()[:8], "little")].append(hole)
    words = np.frombuffer(model, "<u8", len(model) // 8)  # TOSA aligns a constant to 8 bytes.
    slack = 1 if dtype == "int8" else 0  # Our rounding may differ from the quantizer's.
    holes = []
    for index in np.flatnonzero(np.isin(words, np.array(list(by_start), np.uint64))).tolist():
        for hole in by_start[int(words[index])]:
            wanted = np.frombuffer(hole.content(), dtype).astype(np.float32)
            stored = words[index:].view(dtype)[: wanted.size]
            if stored.size == wanted.size and np.abs(wanted - stored).max() <= slack:
                holes.append(replace(hole, offset=8 * index))
                break
    return holes


def export_case(case: Case, folder: Path) -> None:
    network, path = networks.build(case.work), folder / "model.tosa"
    inputs = [torch.from_numpy(array) for array in network_inputs(case)]
    calibration = [inputs] if case.dtype == "int8" else None
    dtype = NUMPY_TYPES[case.dtype]
    # The benchmark checks each result itself, and on the device that it times.
    tosavk.export(network, inputs, path, dtype=dtype, calibration=calibration, check=False)
    model = path.read_bytes()
    strip(model, find_holes(model, network, dtype), folder)
    path.unlink()


def main(names: list[str]) -> None:
    for case in select(names or ["*"]):
        if case.kind == "network":
            with new_case(f"bench/{case.name}") as folder:
                export_case(case, folder)


if __name__ == "__main__":
    main(sys.argv[1:])
