"""What classes of shapes cost: on the host for a new shape, and on the device beside a fixed plan."""

import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import tosavk

from bench.operands import Array
from bench.streams.catalog import Stream
from bench.worker import Json

_PROFILES = 9


def _device_us(model: tosavk.Model, inputs: Sequence[Array]) -> float:
    return statistics.median(sum(time.gpu_us for time in model.profile(*inputs)) for _ in range(_PROFILES))


class _Probe:
    """A model that runs each new shape again, so that the difference is what its being new cost."""

    def __init__(self, file: Path, dtype: str, cache: Path) -> None:
        self._file, self._dtype, self._cache = file, dtype, cache
        self._model = tosavk.load(file, dtype=dtype, cache=cache)
        self._seen: dict[tuple[tuple[int, ...], ...], Sequence[Array]] = {}
        self._classes: set[tuple[str, ...]] = set()
        self.runs: list[Json] = []

    def _kernels_on_disk(self) -> int:
        return sum(1 for _ in self._cache.rglob("*"))

    def _time_ms(self, inputs: Sequence[Array]) -> float:
        start = time.perf_counter()
        self._model.run(*inputs)
        return (time.perf_counter() - start) * 1000

    def __call__(self, inputs: Sequence[Array]) -> Sequence[Array]:
        if (shapes := tuple(array.shape for array in inputs)) not in self._seen:
            self._seen[shapes], kernels = inputs, self._kernels_on_disk()
            extra_ms = self._time_ms(inputs) - min(self._time_ms(inputs) for _ in range(2))
            guards = tuple(getattr(self._model.plan, "guards", ()))
            run = {"shape": shapes[0], "extra_ms": extra_ms, "kernels": self._kernels_on_disk() - kernels}
            self.runs.append(run | {"new_class": guards not in self._classes})
            self._classes.add(guards)
        return self._model.run(*inputs)

    def beside_fixed_plans(self, count: int) -> list[Json]:
        """On shapes from all along the stream."""
        seen, times = list(self._seen.values()), []
        for place in sorted({(2 * part + 1) * len(seen) // (2 * count) for part in range(count)}):
            inputs = seen[place]
            shapes = {port.name: array.shape for port, array in zip(self._model.inputs, inputs, strict=True)}
            fixed = tosavk.load(self._file, self._model.device, dtype=self._dtype, shapes=shapes)
            class_us, fixed_us = (_device_us(model, inputs) for model in (self._model, fixed))
            times.append({"shape": inputs[0].shape, "class_us": class_us, "fixed_us": fixed_us})
        return times


def study(stream: Stream, dtype: str, requests: int, seed: int, fixed: int) -> Json:
    with tempfile.TemporaryDirectory() as cache:
        probes = [_Probe(file, dtype, Path(cache)) for file in stream.files]
        for index in range(requests):
            stream.answer(probes, stream.request(seed, index))
        return {
            "new_shapes": [run for probe in probes for run in probe.runs],
            "device": [times for probe in probes for times in probe.beside_fixed_plans(fixed)],
        }
