"""Turns a TFLite model into TOSA, through Arm's two converters."""

import json
import re
import struct
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from .. import _native
from .._conversion.comparison import BOUNDS, require_match
from .._conversion.files import scratch_folder
from .._conversion.trials import Array, Expected, Trial
from .._progress import step
from .._runtime.device import Device
from .._runtime.info import inspect
from .._runtime.model import load
from ..errors import ConversionError

_TO_MLIR, _TO_TOSA = "tosa_converter_for_tflite", "model_converter"

for _package in _TO_MLIR, _TO_TOSA, "ai_edge_litert":
    if not find_spec(_package):
        raise ImportError(f"converting needs {_package}: install tosavk with its [tflite] extra")

from ai_edge_litert import schema_py_generated as schema  # noqa: E402
from ai_edge_litert.tools import flatbuffer_utils  # noqa: E402

from .repairs import Op, Type, code_of, finish, repair, step_of  # noqa: E402

# Operators whose result a float's last bit can change by much.
_STEPS = {
    *(Op.ARG_MAX, Op.ARG_MIN, Op.CAST, Op.CEIL, Op.FLOOR, Op.FLOOR_DIV, Op.FLOOR_MOD, Op.ROUND, Op.SIGN),
    *(Op.EQUAL, Op.GREATER, Op.GREATER_EQUAL, Op.LESS, Op.LESS_EQUAL, Op.NOT_EQUAL),
}
_MOST_LINES, _LONGEST_LINE = 10, 300  # Of what a failed program said.


def convert_tflite(content: bytes, name: str, device: Device | None) -> bytes:
    """The TOSA file. With a `device`, it has been held to LiteRT's results."""
    with _reading(name):
        original, model = (flatbuffer_utils.read_model_from_bytearray(content) for _ in range(2))
        _refuse_custom_operators(model)
    unchecked = None
    try:
        with step("running LiteRT"):
            arrays, shapes = _run_in_litert(content)
    except ConversionError as error:  # As when a made-up input is a divisor of zero.
        arrays, shapes, unchecked = [], {}, error
    with _reading(name):
        repair(model, shapes)
        repaired = flatbuffer_utils.convert_object_to_bytearray(model)
        main = model.subgraphs[0]
        types = [[main.tensors[index].type for index in side] for side in (main.inputs, main.outputs)]
    with step("converting"):
        marks = ([("uint8" if kind == Type.UINT8 else None) for kind in side] for side in types)
        tosa = _native.mark_types(_to_tosa(repaired), *marks)
        inspect(tosa)  # The converters write some graphs that are not valid.
    if device and unchecked:
        warnings.warn(f"tosavk cannot check the model's results: {unchecked}", stacklevel=3)
    elif device:
        _check(original, arrays, tosa, device)
    return tosa


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """FlatBuffers for Python verifies nothing, so damage shows as any of these."""
    try:
        yield
    except ConversionError:
        raise
    except (struct.error, ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ConversionError(f"{name} is cut off or damaged") from error


def _refuse_custom_operators(model: schema.ModelT) -> None:
    operators = (operator for graph in model.subgraphs for operator in graph.operators)
    custom = {
        model.operatorCodes[op.opcodeIndex].customCode for op in operators if code_of(model, op) == Op.CUSTOM
    }
    if custom:
        names = sorted(repr(name.decode(errors="replace")) for name in custom)
        raise ConversionError(f"these custom operators have no TOSA form: {', '.join(names)}")


def _run_in_litert(content: bytes) -> tuple[list[Array], dict[int, list[int]]]:
    program = str(Path(__file__).with_name("litert.py"))
    with scratch_folder() as folder:
        Path(folder, "model.tflite").write_bytes(content)
        _run("LiteRT", ["-P", program, "model.tflite", "arrays.npz", "shapes.json"], folder)
        with np.load(Path(folder, "arrays.npz")) as file:
            return list(file.values()), dict(json.loads(Path(folder, "shapes.json").read_text()))


def _to_tosa(content: bytes | bytearray) -> bytes:
    def convert(package: str, arguments: str) -> None:
        program = f"import sys, {package}.cli as cli; sys.exit(cli.main())"
        _run(package, ["-c", program, *arguments.split()], folder)

    with scratch_folder() as folder:
        Path(folder, "model.tflite").write_bytes(content)
        convert(_TO_MLIR, "model.tflite --text -o model.mlir")
        mlir = finish(Path(folder, "model.mlir").read_text("utf-8"))
        Path(folder, "model.mlir").write_text(mlir, "utf-8")
        # The first converter passes on what it cannot convert, and the second does not say what that is.
        left_out = {*re.findall(r'= "?(tfl?\.(?!pseudo)\w+)', mlir)}
        if left_out:
            raise ConversionError(f"these operators have no TOSA form: {', '.join(sorted(left_out))}")
        convert(_TO_TOSA, "--tosa-flatbuffer --require-static-shape -i model.mlir -o model.tosa")
        return Path(folder, "model.tosa").read_bytes()


def _check(model: schema.ModelT, arrays: list[Array], tosa: bytes, device: Device) -> None:
    graph = model.subgraphs[0]
    has_steps = any(code_of(model, operator) in _STEPS for operator in graph.operators)
    dequantized = {
        op.outputs[0]: op.inputs[0] for op in graph.operators if code_of(model, op) == Op.DEQUANTIZE
    }
    expected = []
    for index, values in zip(graph.outputs, arrays[len(graph.inputs) :], strict=True):
        tensor = graph.tensors[index]
        name = (tensor.name or b"").decode(errors="replace")
        if step_of(tensor):
            expected.append(Expected(name, values, has_steps, 1, int(tensor.quantization.zeroPoint[0])))
        else:
            expected.append(
                Expected(name, values, has_steps, step_of(graph.tensors[dequantized.get(index, index)]))
            )
    bounds = BOUNDS["requantized" if any(map(step_of, graph.tensors)) else "float32"]
    with step("compiling"):
        loaded = load(tosa, device)
    require_match(loaded, Trial(arrays[: len(graph.inputs)], expected), bounds, "LiteRT", ConversionError)


def _run(name: str, arguments: list[str], folder: Path) -> None:
    """Python in a process of its own, because these tools abort on some models."""
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode != 0:
        said = "\n".join(line[:_LONGEST_LINE] for line in done.stdout.splitlines()[:_MOST_LINES])
        raise ConversionError(f"{name} failed with status {done.returncode}:\n{said}")
