"""Runs MODEL.tosa in Arm's reference model on the arrays in FILE.npz, and puts the results in their place."""

import sys
from pathlib import Path

import numpy as np
import tosa_reference_model

model, file = sys.argv[1:]
with np.load(file) as inputs:
    outputs, status = tosa_reference_model.run(Path(model).read_bytes(), list(inputs.values()))
if status != tosa_reference_model.GraphStatus.TOSA_VALID:
    sys.exit(f"Arm's reference model rejects {model}: {status}")
np.savez(file, *outputs)
