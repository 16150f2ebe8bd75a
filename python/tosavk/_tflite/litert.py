"""A program that runs a model on seeded inputs in LiteRT: `litert.py MODEL.tflite ARRAYS.npz SHAPES.json`.

It saves the inputs and then the results, and the shape that each tensor turned out to have.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray


def _draw(random: np.random.Generator, details: dict[str, Any]) -> NDArray[Any]:
    dtype, shape = np.dtype(details["dtype"]), details["shape"]
    if dtype.kind == "f":
        return np.asarray(random.standard_normal(shape), dtype)
    if dtype == np.uint8 or details["quantization"][0]:
        return np.asarray(
            random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, endpoint=True), dtype
        )
    return np.asarray(random.integers(2, size=shape), dtype)  # Valid as indices and as masks.


def main(model: str, arrays: str, shapes: str) -> None:
    interpreter = Interpreter(model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    random = np.random.default_rng(0)
    inputs = [_draw(random, details) for details in interpreter.get_input_details()]
    for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    np.savez(arrays, *inputs, *(interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()))
    Path(shapes).write_text(
        json.dumps([(d["index"], d["shape"].tolist()) for d in interpreter.get_tensor_details()])
    )


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (RuntimeError, ValueError) as error:
        sys.exit(str(error))
