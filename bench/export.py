"""Exports the benchmark's networks into the model cache, without their large constants.

./dev python examples/requirements.txt -m bench.export [CASE...]
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import torch
from tosa.DType import DType
from tosa.TosaGraph import TosaGraph

from bench import networks
from bench.cases import NUMPY_TYPES, Case, select
from bench.operands import network_inputs
from bench.stripped import Hole, strip
from examples.cases import new_case
from python.tosavk.exporting import export

LARGE = 4096  # Elements.
TYPES = {DType.FP32: "float32", DType.FP16: "float16", DType.INT8: "int8"}


def find_holes(model: bytes, network: torch.nn.Module) -> list[Hole]:
    """Finds which parameter each large constant is, and how the exporter has ordered its axes."""
    parameters = dict(network.named_parameters())
    block = TosaGraph.GetRootAs(model).Regions(0).Blocks(0)
    holes = []
    for tensor in map(block.Tensors, range(block.TensorsLength())):
        count = int(np.prod(tensor.ShapeAsNumpy()))
        if not tensor.DataLength() or count < LARGE or tensor.Type() not in TYPES:
            continue
        dtype, offset = TYPES[tensor.Type()], tensor._tab.Vector(tensor._tab.Offset(10))
        stored = np.frombuffer(model, dtype, count, offset)
        candidates = (
            Hole(offset, name, [*value.shape], networks.deviation(name, value.shape), [*axes], dtype)
            for name, value in parameters.items()
            if value.numel() == count
            for axes in itertools.permutations(range(value.ndim))
            if np.corrcoef(value.numpy().transpose(axes).flat[:1024], stored[:1024])[0, 1] > 0.98
        )
        slack = 1 if dtype == "int8" else 0  # Our rounding may differ from the quantizer's.
        for hole in candidates:
            if np.abs(np.frombuffer(hole.content(), dtype).astype(np.float32) - stored).max() <= slack:
                holes.append(hole)
                break
    return holes


def export_case(case: Case, folder: Path) -> None:
    network, path = networks.build(case.work), folder / "model.tosa"
    inputs = [torch.from_numpy(array) for array in network_inputs(case)]
    calibration = [inputs] if case.dtype == "int8" else None
    export(network, inputs, path, dtype=NUMPY_TYPES[case.dtype], calibration=calibration)
    model = path.read_bytes()
    strip(model, find_holes(model, network), folder)
    path.unlink()


def main(names: list[str]) -> None:
    for case in select(names or ["*"]):
        if case.kind == "network":
            with new_case(f"bench/{case.name}") as folder:
                export_case(case, folder)


if __name__ == "__main__":
    main(sys.argv[1:])
