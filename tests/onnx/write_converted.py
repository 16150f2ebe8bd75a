"""Converts ONNX's node cases with `tosavk convert`, into test cases for Arm's reference model.

usage: write_converted FOLDER STRIDE, which takes each STRIDE-th case, and all that have a branch or a loop.
"""

import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import tosavk
from tosavk._runtime.info import open_model

import onnx
from tests.onnx import node_cases
from tests.onnx.graphs import Constant, normal, oracle, single

# The reference model's .npy files have no form for the other types.
CARRIED = {"bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32"}


def held(array):
    return array.astype("i4") if array.dtype == "i8" else array.view("i1") if array.dtype == "u1" else array


def sources(graph, names):
    """The names whose values, and not only shapes, these depend on."""
    names = set(names)
    for node in reversed(graph.node):
        if names & set(node.output) and node.op_type not in ("Shape", "Size"):
            names |= {
                *node.input,
                *(name for a in node.attribute for inner in a.g.node for name in inner.input),
            }
    return names


def convertible(case):
    """The case's file and its inputs. Those that a refusal says fix a shape become constants."""
    graph, constants = case.model.graph, set()
    while True:
        file, inputs = node_cases.importable(case, constants=constants)
        try:
            open_model(file, shapes={name: array.shape for name, array in inputs.items()})
            return file, inputs
        except tosavk.UnsupportedError as error:
            wanted = re.findall(r'input "(.*?)" is not a constant', str(error))
            if "number of iterations" in str(error):
                wanted += [name for node in graph.node if node.op_type == "Loop" for name in node.input[:2]]
            if not (more := sources(graph, wanted) & inputs.keys()):
                raise
            constants |= more


def write(case, folder):
    if node_cases.is_random(case):
        return
    file, inputs = convertible(case)
    expected = [node_cases.as_array(value) for value in case.data_sets[0][1]]
    if any(array.dtype.name not in CARRIED or array.size == 0 for array in [*inputs.values(), *expected]):
        return
    # It also holds no more than the six axes of level 8K.
    if "8k" not in tosavk.inspect(file, shapes={name: array.shape for name, array in inputs.items()}).target:
        return
    folder.mkdir()
    (folder / "model.onnx").write_bytes(file)
    shapes = [f"--shape={name}={'x'.join(map(str, array.shape))}" for name, array in inputs.items()]
    subprocess.run(["tosavk", "convert", folder / "model.onnx", folder / "test.tosa", *shapes], check=True)
    for i, array in enumerate(inputs.values()):
        np.save(folder / f"input{i}.npy", held(array))
    np.savez(folder / "expected.npz", *map(held, expected))
    outputs = [output.name for output in tosavk.inspect(folder / "test.tosa").outputs]
    description = {
        "tosa_file": "test.tosa",
        "ifm_name": list(inputs),
        "ifm_file": [f"input{i}.npy" for i in range(len(inputs))],
        "ofm_name": outputs,
        "ofm_file": [f"output{i}.npy" for i in range(len(outputs))],
    }
    (folder / "desc.json").write_text(json.dumps(description))


def long_rows():
    """ONNX's own cases are too short to be merged, or taken in blocks."""
    rng = np.random.default_rng(0)
    x = normal(rng, 1, 20000)
    scattered = normal(rng, 50, 2), rng.integers(0, 50, (1500, 1)), normal(rng, 1500, 2)
    for name, (file, inputs) in {
        "long_top_k": single("TopK", x, Constant([9]), outputs=2),
        "long_sort": single("TopK", x[:, :4100], Constant([4100]), outputs=2),
        "long_scatter": single("ScatterND", *scattered, reduction="max"),
    }.items():
        data = [*inputs.values()], oracle(file, inputs)
        yield SimpleNamespace(name=name, model=onnx.load_from_string(file), data_sets=[data])


def main(folder, stride):
    for index, case in enumerate(node_cases.collect()):
        if index % stride == 0 or case.name.startswith(("test_if", "test_loop", "test_scan")):
            try:
                write(case, folder / case.name)
            except node_cases.REFUSED:
                continue
    for case in long_rows() if stride == 1 else ():
        write(case, folder / case.name)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
