"""Turns a .tflite file into a .tosa file, through Arm's two converters."""

import importlib.util
import os
import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from .errors import ConversionError
from .scales import scales_path

_TO_MLIR, _TO_TOSA = "tosa_converter_for_tflite", "model_converter"


def convert(source: str | os.PathLike[str], path: str | os.PathLike[str]) -> None:
    """Writes the TFLite model in the file `source` to `path`. A batch size that is left open becomes 1.

    Raises ConversionError, with what the converter said, and writes nothing, if that fails.
    """
    for package in _TO_MLIR, _TO_TOSA:
        if not importlib.util.find_spec(package):
            raise ImportError(f"converting needs {package}: install tosavk with its [tflite] extra")
    model = bytearray(Path(source).read_bytes())
    if model[4:8] != b"TFL3":
        raise ConversionError(f"{source} is not a TFLite model")
    try:
        _close_shapes(model)
    except struct.error:
        raise ConversionError(f"{source} is cut off or damaged") from None
    with tempfile.TemporaryDirectory(dir=Path(path).parent) as staging:
        Path(staging, "model.tflite").write_bytes(model)
        _run(_TO_MLIR, "model.tflite --text -o model.mlir", staging)
        # The first converter passes on what it cannot convert, and the second does not say what that is.
        left_out = {*re.findall(r'= "?(tfl?\.(?!pseudo)\w+)', Path(staging, "model.mlir").read_text("utf-8"))}
        if left_out:
            raise ConversionError(f"these operators have no TOSA form: {', '.join(sorted(left_out))}")
        _run(_TO_TOSA, "--tosa-flatbuffer --require-static-shape -i model.mlir -o model.tosa", staging)
        Path(staging, "model.tosa").replace(path)
    scales_path(path).unlink(missing_ok=True)  # An earlier export's do not fit this graph.


def _close_shapes(model: bytearray) -> None:
    """Empties each tensor's `shape_signature`, which marks open sizes, so that its `shape` counts."""

    def number(kind: str, position: int) -> int:
        return int(struct.unpack_from(kind, model, position)[0])

    def field(table: int, slot: int) -> int | None:
        vtable = table - number("<i", table)
        offset = number("<H", vtable + 4 + 2 * slot) if 4 + 2 * slot < number("<H", vtable) else 0
        return table + offset + number("<I", table + offset) if offset else None

    def tables(table: int, slot: int) -> list[int]:
        vector = field(table, slot)
        items = range(vector + 4, vector + 4 + 4 * number("<I", vector), 4) if vector else range(0)
        return [item + number("<I", item) for item in items]

    for subgraph in tables(number("<I", 0), slot=2):
        for tensor in tables(subgraph, slot=0):
            if signature := field(tensor, slot=7):
                struct.pack_into("<I", model, signature, 0)


def _run(package: str, arguments: str, folder: str) -> None:
    """In a process of its own, because a converter aborts on some models."""
    program = f"import sys, {package}.cli as cli; sys.exit(cli.main())"
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments.split()],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode != 0:
        said = "\n".join(line[:300] for line in done.stdout.splitlines()[:10])
        raise ConversionError(f"{package} failed with status {done.returncode}:\n{said}")
