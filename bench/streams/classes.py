"""What classes of shapes cost: on the host for a new shape, and on the device beside a fixed plan."""

import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import tosavk

from bench.operands import Array
from bench.streams.catalog import Stream
from bench.worker import Json

_PROFILES = 9


def _device_us(model: tosavk.Model, inputs: Sequence[Array]) -> float:
    profiles = (model.profile(*inputs) for _ in range(_PROFILES))
    return float(statistics.median(sum(each.gpu_us for each in profile) for profile in profiles))


class _Probe:
    """A model that runs each new shape again, so that the difference is what its being new cost."""

    def __init__(self, file: Path, dtype: str) -> None:
        self._file, self._dtype = file, dtype
        self._model = tosavk.load(file, dtype=dtype, cache=False)
        self._seen: dict[tuple[tuple[int, ...], ...], Sequence[Array]] = {}
        self.runs: list[Json] = []

    def _time_ms(self, inputs: Sequence[Array]) -> float:
        start = time.perf_counter()
        self._model.run(*inputs)
        return (time.perf_counter() - start) * 1000

    def __call__(self, inputs: Sequence[Array]) -> Sequence[Array]:
        if (shapes := tuple(array.shape for array in inputs)) not in self._seen:
            self._seen[shapes], before = inputs, self._model.compile_counts
            extra_ms = self._time_ms(inputs) - min(self._time_ms(inputs) for _ in range(2))
            after = self._model.compile_counts
            self.runs.append(
                {
                    "shape": shapes[0],
                    "extra_ms": extra_ms,
                    "kernels": after.kernels_compiled - before.kernels_compiled,
                    "new_class": after.classes + after.fixed_shapes > before.classes + before.fixed_shapes,
                }
            )
        return list(self._model.run(*inputs))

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
    probes = [_Probe(file, dtype) for file in stream.files]
    for index in range(requests):
        stream.answer(probes, stream.request(seed, index))
    return {
        "new_shapes": [run for probe in probes for run in probe.runs],
        "device": [times for probe in probes for times in probe.beside_fixed_plans(fixed)],
    }
