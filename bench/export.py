"""Exports the benchmark's networks into the model cache, as a worker of `run.py`."""

import os
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx_ir as ir
import torch
from tosavk._pytorch.capture import Capture

from bench import networks
from bench.cases import Case
from bench.operands import Array, network_inputs
from bench.staging import PEER_PACKAGES, export_folder
from bench.worker import Json, serve
from examples.cases import CACHE, new_case, save_arrays

_OPSET_OF_PNNX = 18  # Later ones have operators that it does not know.


def export_tosa(network: torch.nn.Module, case: Case, folder: Path) -> None:
    """The steps of `tosavk.export`, with the command line as the importer.

    A bundle can then serve a host whose Python is not the one that the native module was built for.
    """
    arrays, model = network_inputs(case), folder / "model.tosa"
    inputs = [torch.from_numpy(array) for array in arrays]
    capture = Capture(network, inputs, torch.float16 if case.dtype == "fp16" else torch.float32)
    onnx, (trial,) = capture.to_onnx()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.onnx")
        ir.save(onnx, path, external_data="model.data")
        if case.dtype == "int8":
            from tosavk._pytorch.calibration import quantize  # ONNX Runtime is slow to import.

            scales, _ = quantize(onnx, capture.batches([inputs]), path)
        narrowing = ["--dtype", "float16"] if case.dtype == "fp16" else []
        command = ["tosavk", "convert", str(path), str(model), *narrowing]
        if (importer := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise RuntimeError(" ".join(importer.stderr.split()))
    if case.dtype == "int8":
        # The runner takes codes, so the model needs no scales beside it.
        arrays = [scale.quantize(x) if scale else x for x, scale in zip(arrays, scales, strict=True)]
    else:
        np.save(folder / "expected_0.npy", trial.expected[0].values)
    save_arrays(folder, "input", arrays)


def _write_onnx(network: torch.nn.Module, arrays: list[Array], folder: Path, opset: int | None) -> None:
    inputs, path = tuple(map(torch.from_numpy, arrays)), folder / "model.onnx"
    with torch.no_grad():
        torch.onnx.export(network, inputs, path, opset_version=opset, external_data=False, verbose=False)


def export_onnx(network: torch.nn.Module, case: Case, folder: Path) -> None:
    """As a user of ONNX Runtime would: by PyTorch's own exporter, with its defaults."""
    _write_onnx(network.half(), network_inputs(case), folder, None)


def export_ncnn(network: torch.nn.Module, case: Case, folder: Path) -> None:
    """ncnn's converter takes one sample in FP32 or int64. It narrows the weights, for a batch of any size."""
    sample = network_inputs(replace(case, dtype="fp32", sizes=(1, case.size)))
    _write_onnx(
        network, [x.astype(np.int64) if x.dtype == np.int32 else x for x in sample], folder, _OPSET_OF_PNNX
    )
    subprocess.run([PEER_PACKAGES / "pnnx/pnnx", "model.onnx"], cwd=folder, capture_output=True, check=True)
    for path in folder.iterdir():
        if not path.name.startswith("model.ncnn."):
            path.unlink()


class Exporter:
    def export(self, case: str, form: str) -> Json:
        parsed, start = Case.parse(case), time.monotonic()
        write = {"tosa": export_tosa, "ort": export_onnx, "ncnn": export_ncnn}[form]
        with new_case(str(export_folder(parsed, form).relative_to(CACHE))) as folder:
            write(networks.build(parsed), parsed, folder)
        return {"export_s": time.monotonic() - start}


if __name__ == "__main__":
    os.nice(5)  # PyTorch's peers must take turns on the GPU meanwhile, and should not wait for a core too.
    serve(Exporter())
