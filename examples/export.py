"""Exports real models, each into a folder with model.tosa, input_N.npy and expected_N.npy.

    ./dev python examples/requirements.txt -m examples.export resnet18-fp16 minilm-fp32

The expected results are PyTorch's in FP32, or for INT8 those of Arm's reference model,
with PyTorch's as source_0.npy.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import tosavk

from examples.cases import new_case, quantized_inputs, reference_results, save_arrays
from examples.models import MODELS

DTYPES = {"fp32": "float32", "fp16": "float16", "int8": "int8"}


def export_case(name: str, dtype: str, folder: Path) -> None:
    model, path = MODELS[name](), folder / "model.tosa"
    tosavk.export(
        model.module,
        model.inputs,
        path,
        dtype=dtype,
        calibration=model.calibration if dtype == "int8" else None,
    )
    with torch.no_grad():
        results = [model.module(*model.inputs).numpy()]
    inputs = [tensor.numpy() for tensor in model.inputs]
    if dtype == "int8":
        save_arrays(folder, "source", results)
        inputs = quantized_inputs(path, inputs)
        results = reference_results(path, inputs)
    else:
        inputs = [array.astype(dtype if array.dtype.kind == "f" else np.int32) for array in inputs]
    save_arrays(folder, "input", inputs)
    save_arrays(folder, "expected", results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    cases = [f"{name}-{suffix}" for name in MODELS for suffix in DTYPES]
    parser.add_argument("cases", nargs="+", choices=cases, metavar="CASE", help=", ".join(cases))
    for case in parser.parse_args().cases:
        name, suffix = case.rsplit("-", 1)
        with new_case(case) as folder:
            export_case(name, DTYPES[suffix], folder)


if __name__ == "__main__":
    main()
