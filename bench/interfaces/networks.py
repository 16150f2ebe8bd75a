"""Running an ONNX model at a fixed shape and at many, and converting it."""

import argparse
import hashlib
import json
import math
import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np

from bench.interfaces.models import INPUT, write_network
from bench.interfaces.processes import COMMAND, CPP, GUEST, PLUGIN, PYTHON, Launcher
from bench.interfaces.table import MEMORY, Cell, Table
from bench.weights import uniform

INTERFACES = PYTHON, COMMAND, CPP, PLUGIN, GUEST

_LAYERS = 5
_MOST_BATCH = 4
_FIRST_RESULT = "Load and first run, s"
_CONVERSIONS = {"FP16": ("--dtype", "float16"), "INT8": ("--weights", "int8")}


def _megabytes(count: float) -> str:
    return f"{count / 1e6:.2g} MB" if count < 1e7 else f"{count / 1e6:.0f} MB"


class Networks:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self._options, self._folder = options, folder
        self._width, self._length = round(512 * options.scale), round(256 * options.scale)
        self._runs = math.ceil(200 * options.scale)
        self._source, self._result = folder / "source.bin", folder / "result.bin"
        uniform(INPUT, (10, self._length, self._width)).tofile(self._source)

    def _model(self, layers: int, batch: int | None) -> Path:
        """With no `batch`, that and the length are open."""
        if not (path := self._folder / f"{layers}-{batch}.onnx").exists():
            width = self._width
            write_network(path, layers, (batch, self._length, width) if batch else ("batch", "length", width))
        return path

    def fixed(self, table: Table) -> None:
        launcher = Launcher(self._options, self._folder / "cache")
        for layers, batch in (_LAYERS, 1), (_LAYERS, 10), (10 * _LAYERS, 1):
            model, shape = self._model(layers, batch), (batch, self._length, self._width)
            self._run_command(launcher, model, shape)  # Fills the cache.
            table.add(partial(self._fixed_cells, launcher, model, shape), INTERFACES)

    def _fixed_cells(
        self, launcher: Launcher, model: Path, shape: tuple[int, ...], interface: str
    ) -> dict[str, Cell]:
        work = f"Weights of {_megabytes(model.stat().st_size)}, input of {_megabytes(4 * math.prod(shape))}"
        if interface == COMMAND:
            return {work: self._run_command(launcher, model, shape)}
        with launcher.worker(interface) as running:
            run = partial(running.worker.ask, "run", source=self._source, result=self._result)
            start = time.perf_counter()
            running.worker.ask("load", model=model)
            loading = running.opening_seconds + time.perf_counter() - start
            first = loading + run(shapes=[shape])["seconds"][0]
            later = statistics.median(run(shapes=[shape] * self._runs)["seconds"])
            figures = {
                _FIRST_RESULT: first,
                "A later run, ms": later * 1e3,
                MEMORY: running.peak_bytes() / 1e6,
            }
        return {work: Cell(figures, np.fromfile(self._result, np.float32))}

    def _run_command(self, launcher: Launcher, model: Path, shape: tuple[int, ...]) -> Cell:
        source, results = self._folder / "input.npy", self._folder / "results"
        np.save(source, np.fromfile(self._source, np.float32, math.prod(shape)).reshape(shape))
        done = launcher.finish("tosavk", "run", model, "-i", source, "-o", results)
        figures = {_FIRST_RESULT: done.seconds, MEMORY: done.peak_bytes / 1e6}
        return Cell(figures, np.load(results / "output_0.npy").ravel())

    def streams(self, table: Table) -> None:
        table.add(partial(self._stream_cells, self._model(_LAYERS, None)), INTERFACES)

    def _stream_cells(self, model: Path, interface: str) -> dict[str, Cell]:
        """The longer stream is the shorter one continued."""
        counts, cells = (self._runs, 10 * self._runs), {}

        def add(count: int, seconds: float, peak: int, result: object = None) -> None:
            figures = {"All requests, s": seconds, MEMORY: peak / 1e6}
            cells[f"{count:,} requests of random shapes"] = Cell(figures, result)

        if interface == COMMAND:  # It draws its own shapes from the same ranges, and keeps no result.
            ranges = f"{INPUT}=1:{_MOST_BATCH}x1:{self._length}x{self._width}"
            for count in counts:
                launcher = Launcher(self._options, self._folder / f"cache-{count}")
                done = launcher.finish("tosavk", "bench", model, "--shape", ranges, "-n", count, "--json")
                add(count, json.loads(done.output)["all"]["mean_us"] * count / 1e6, done.peak_bytes)
            return cells
        least, most = (1, 1, self._width), (_MOST_BATCH, self._length, self._width)
        shapes = np.random.default_rng(0).integers(least, most, (counts[-1], 3), endpoint=True).tolist()
        with Launcher(self._options, self._folder / f"cache-{interface}").worker(interface) as running:
            run = partial(running.worker.ask, "run", source=self._source, result=self._result)
            running.worker.ask("load", model=model)
            seconds: list[float] = []
            for count in counts:
                seconds += run(shapes=shapes[len(seconds) : count])["seconds"]
                add(count, sum(seconds), running.peak_bytes(), np.fromfile(self._result, np.float32))
        return cells

    def converting(self, table: Table) -> None:
        for name in _CONVERSIONS:
            for layers in _LAYERS, 10 * _LAYERS:
                table.add(
                    partial(self._conversion_cells, self._model(layers, 1), name), (PYTHON, COMMAND, CPP)
                )

    def _conversion_cells(self, model: Path, name: str, interface: str) -> dict[str, Cell]:
        launcher, result = Launcher(self._options, self._folder / "cache"), self._folder / "converted.tosa"
        flag, to = _CONVERSIONS[name]
        if interface == COMMAND:
            done = launcher.finish("tosavk", "convert", model, result, flag, to)
            seconds, peak = done.seconds, done.peak_bytes
        else:
            with launcher.worker(interface) as running:
                start = time.perf_counter()
                running.worker.ask("convert", model=model, result=result, to=to)
                seconds, peak = time.perf_counter() - start, running.peak_bytes()
        digest = hashlib.sha256(result.read_bytes()).digest()
        result.unlink()
        work = f"Converting {_megabytes(model.stat().st_size)} to {name}"
        return {work: Cell({"Time, s": seconds, MEMORY: peak / 1e6}, digest)}
