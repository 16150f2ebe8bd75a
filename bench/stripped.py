"""A .tosa file with its large constants cut out, and the recipes that fill them in again."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from bench.weights import uniform


@dataclass(frozen=True)
class Hole:
    """A constant that is `uniform(name, shape, deviation)` with its axes in the order `axes`."""

    offset: int  # In the whole file.
    name: str
    shape: list[int]
    deviation: float
    axes: list[int]
    dtype: str

    def content(self) -> bytes:
        values = uniform(self.name, self.shape, self.deviation)
        if self.dtype == "int8":  # As the exporter quantizes: symmetric, one scale for each output channel.
            peaks = np.abs(values).max(axis=tuple(range(1, values.ndim)), keepdims=True)
            values = np.rint(values * (127 / peaks))
        return values.astype(self.dtype).transpose(self.axes).tobytes()

    @property
    def size(self) -> int:
        return int(np.prod(self.shape)) * np.dtype(self.dtype).itemsize


def strip(model: bytes, holes: list[Hole], folder: Path) -> None:
    holes = sorted(holes, key=lambda hole: hole.offset)
    starts = [0, *(hole.offset + hole.size for hole in holes)]
    ends = [*(hole.offset for hole in holes), len(model)]
    (folder / "stripped.bin").write_bytes(b"".join(model[a:b] for a, b in zip(starts, ends, strict=True)))
    (folder / "holes.json").write_text(json.dumps([asdict(hole) for hole in holes]))


def refill(folder: Path, path: Path) -> None:
    with (folder / "stripped.bin").open("rb") as rest, path.open("wb") as model:
        for fields in json.loads((folder / "holes.json").read_text()):
            hole = Hole(**fields)
            model.write(rest.read(hole.offset - model.tell()))
            model.write(hole.content())
        model.write(rest.read())
