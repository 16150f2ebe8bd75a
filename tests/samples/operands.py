"""What the tests of the command line and of Python give to the samples."""

import json
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np

# For pair.tosa.
A = np.arange(1, 7, dtype=np.float32).reshape(2, 3)
B = np.array([[0.5, -2, 8], [0.25, 3, -1]], np.float32)
PAIR = ["pair.tosa", "-i", "a.npy", "-i", "b.npy"]

# For reverse_TYPE.tosa.
X = np.arange(-15, 15).reshape(2, 3, 5)
TYPES = [
    ("bool", bool),
    ("int8", "i1"),
    ("int16", "i2"),
    ("fp16", "f2"),
    ("bf16", ml_dtypes.bfloat16),
    ("fp8e4m3", ml_dtypes.float8_e4m3fn),
    ("fp8e5m2", ml_dtypes.float8_e5m2),
]

# For identity_TYPE.tosa: NumPy's type, and the largest value.
WIDENED_TYPES = [("int4", "i1", 7), ("int48", "i8", 2**47 - 1)]

# For `scaled_model`. Each of FLOATS lies half a step above a code, and so rounds to the even one.
FLOATS = X + 0.25
SCALED_RESULT = ((np.minimum(2 * X + 100, 127) - 90) * 2)[..., ::-1].astype("f4")
BAD_SCALES = [
    ({"version": 2}, "version 2"),
    ({"model_crc32": 0}, "another model"),
    ({"inputs": []}, "0 entries for 1"),
    ({"inputs": [{"scale": 0, "zero_point": 0}]}, "cannot have"),
    ({"inputs": [{"scale": 1e-60, "zero_point": 0}]}, "cannot have"),
    ({"inputs": [{"scale": 1, "zero_point": 128}]}, "cannot have"),
    ({"inputs": [{"scale": 1, "zero_point": 0.5}]}, "cannot have"),
    ({"inputs": [{"scale": 1}]}, "zero_point"),
    ({"inputs": 3}, "model.tosa.scales.json"),
]


def scaled_model(samples: Path, folder: Path, **changes: object) -> Path:
    """A copy of reverse_int8.tosa, with scales beside it in version 1 of their format."""
    model = (samples / "reverse_int8.tosa").read_bytes()
    scales = {
        "version": 1,
        "model_crc32": zlib.crc32(model),
        "inputs": [{"scale": 0.5, "zero_point": 100}],
        "outputs": [{"scale": 2.0, "zero_point": 90}],
    }
    (folder / "model.tosa").write_bytes(model)
    (folder / "model.tosa.scales.json").write_text(json.dumps(scales | changes))
    return folder / "model.tosa"


def _counted(shape: tuple[int, ...], period: int) -> np.ndarray:
    return (np.arange(np.prod(shape)) % period - period / 2).reshape(shape).astype("f4")


# For dense.tosa. Every sum is exact in any order.
DENSE_WEIGHTS, DENSE_OFFSETS = _counted((1, 1280, 256), 251).transpose(0, 2, 1), _counted((1, 4, 1280), 13)
DENSE_X = _counted((1, 4, 256), 10)
DENSE_RESULT = DENSE_X @ DENSE_WEIGHTS + _counted((1, 1, 1280), 7) - DENSE_OFFSETS
