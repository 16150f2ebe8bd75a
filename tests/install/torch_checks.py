"""Run by test_pip.py, where PyTorch is installed."""

import subprocess
import sys

import numpy as np
import torch
import tosavk

TYPES = {
    "bool": torch.bool,
    "fp32": torch.float32,
    "bf16": torch.bfloat16,
    "fp8e4m3": torch.float8_e4m3fn,
    "fp8e5m2": torch.float8_e5m2,
}

for name, dtype in TYPES.items():
    x = torch.arange(-15.0, 15.0, requires_grad=True).reshape(5, 3, 2).to(dtype).permute(2, 1, 0)
    (result,) = tosavk.load(f"{sys.argv[1]}/reverse_{name}.tosa").run(x)
    np.testing.assert_array_equal(result.astype("f4"), x.detach().float().flip(-1).numpy())

torch.manual_seed(0)
layer, x = torch.nn.Linear(16, 8), torch.randn(4, 16)
tosavk.export(layer, x, "linear.tosa", dtype="int8", calibration=[x])
(result,) = tosavk.load("linear.tosa").run(x)
assert result.dtype == np.float32
np.testing.assert_allclose(result, layer(x).detach().numpy(), atol=0.05)

np.save("x.npy", x)
subprocess.run([sys.executable, "-m", "tosavk", "run", "linear.tosa", "-i", "x.npy", "-o", "out"], check=True)
np.testing.assert_array_equal(np.load("out/output_0.npy"), result, strict=True)
