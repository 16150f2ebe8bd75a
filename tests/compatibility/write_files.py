"""Stores small models with an earlier release, beside the results that this release gives for them.

Run it with that release's package first on the path, in the environment of examples/requirements.txt.
It writes the folder of that release, which is never written again.
"""

from pathlib import Path

import numpy as np
import torch
import tosavk

import onnx

FOLDER = Path(__file__).parent / tosavk.__version__

UNSIGNED = """
<ir_version: 10, opset_import: ["": 21]>
main (uint8[4] x, uint8[4] y) => (uint8[4] larger, uint16[4] wide, uint32[4] product) {
  larger = Max(x, y)
  wide = Cast<to = 4>(x)
  long = Cast<to = 12>(x)
  factor = Constant<value = uint32 {16777217}>()
  product = Mul(long, factor)
}
"""


class Tokens(torch.nn.Module):
    """int64 inputs and outputs, which the file holds as int32."""

    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(8, 8)

    def forward(self, tokens):
        rows = self.table(tokens)[None, None]
        mixed = torch.nn.functional.scaled_dot_product_attention(rows, rows, rows, is_causal=True)
        return mixed.argmax(-1), torch.nn.functional.layer_norm(mixed, [8])


class Rows(torch.nn.Module):
    """Variables of floats and of integers."""

    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.zeros(4, 2))
        self.register_buffer("total", torch.tensor([1000]))

    def forward(self, positions, rows):
        self.rows[positions] = self.rows[positions] + rows
        self.total += positions.sum()
        return self.rows.sum(1), self.total * 2


def record(name, *inputs):
    """Keeps the second run's results, which also show what the first run left in variables."""
    arrays = [np.asarray(array) for array in inputs]
    model = tosavk.load(FOLDER / f"{name}.tosa")
    model.run(*arrays)
    np.savez_compressed(FOLDER / f"{name}.inputs.npz", *arrays)
    np.savez_compressed(FOLDER / f"{name}.outputs.npz", *model.run(*arrays))


def export(name, module, *inputs, **options):
    """`tosavk.export` checks the file against PyTorch."""
    tosavk.export(module, inputs, FOLDER / f"{name}.tosa", **options)
    record(name, *inputs)


def main():
    FOLDER.mkdir()
    torch.manual_seed(0)
    convolution = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 3), torch.nn.ReLU())
    image = torch.randn(1, 2, 5, 5)
    export("scales", convolution, image, dtype="int8", calibration=[image])
    export("float16", convolution, image.half(), dtype="float16")
    # This is the smallest weight that is split off, or quantized.
    linear, row = torch.nn.Linear(64, 64), torch.randn(1, 64)
    export("split", linear, row, split=True)
    export("int4_weights", linear, row, weights="int4")
    export("int64", Tokens(), torch.tensor([3, 1, 7, 0]))
    export("variables", Rows(), torch.tensor([3, 1]), torch.randn(2, 2))
    tosavk.convert(onnx.parser.parse_model(UNSIGNED).SerializeToString(), FOLDER / "unsigned.tosa")
    record("unsigned", np.uint8([0, 127, 128, 255]), np.uint8([200, 128, 127, 1]))


if __name__ == "__main__":
    main()
