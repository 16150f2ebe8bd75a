"""Lowers seeded networks with ExecuTorch's Arm backend alone, into folders as examples/export.py does.

./dev python examples/executorch/requirements.txt -m examples.executorch.export executorch-cnn-int8
"""

import argparse
import copy
from pathlib import Path

import torch
from executorch.backends.arm.quantizer import TOSAQuantizer, get_symmetric_quantization_config
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

from examples.cases import new_case, reference_results, save_arrays

CASES = [f"executorch-{case}" for case in ("cnn-fp32", "cnn-fp16", "cnn-int8", "encoder-fp32")]


def network(name: str) -> tuple[nn.Module, torch.Tensor]:
    torch.manual_seed(0)
    if name == "encoder":
        return nn.TransformerEncoderLayer(32, 4, 64, activation="gelu", batch_first=True), torch.randn(
            2, 9, 32
        )
    layers = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(3, 2, 1)),
        *(nn.Conv2d(16, 16, 3, groups=16), nn.ReLU6(), nn.Conv2d(16, 24, 1), nn.Hardswish()),
        *(nn.AvgPool2d(2), nn.Flatten(), nn.Linear(24 * 3 * 3, 10)),
    )
    return layers, torch.randn(2, 3, 32, 32)


def lower(module: nn.Module, x: torch.Tensor, quantized: bool) -> bytes:
    target = TosaCompileSpec("TOSA-1.0+INT" if quantized else "TOSA-1.0+FP")
    if quantized:
        quantizer = TOSAQuantizer(target)
        quantizer.set_global(get_symmetric_quantization_config())
        observed = prepare_pt2e(torch.export.export(module, (x,)).module(check_guards=False), quantizer)
        observed(x)
        module = convert_pt2e(observed)
    lowered = to_edge_transform_and_lower(
        torch.export.export(module, (x,)),
        partitioner=[TOSAPartitioner(target)],
        compile_config=EdgeCompileConfig(_check_ir_validity=False),
    )
    return bytes(lowered.exported_program().graph_module.lowered_module_0.processed_bytes)


def export_case(name: str, suffix: str, folder: Path) -> None:
    module, x = network(name)
    path, floats = folder / "model.tosa", torch.float16 if suffix == "fp16" else torch.float32
    path.write_bytes(lower(copy.deepcopy(module.eval()).to(floats), x.to(floats), suffix == "int8"))
    if suffix == "int8":
        inputs = [torch.randint(-128, 128, x.shape, dtype=torch.int8).numpy()]
        results = reference_results(path, inputs)
    else:
        inputs, results = [x.to(floats).numpy()], [module(x).detach().numpy()]
    save_arrays(folder, "input", inputs)
    save_arrays(folder, "expected", results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="+", choices=CASES)
    for case in parser.parse_args().cases:
        with new_case(case) as folder:
            _, name, suffix = case.split("-")
            export_case(name, suffix, folder)


if __name__ == "__main__":
    main()
