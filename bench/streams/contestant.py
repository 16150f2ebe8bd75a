"""The process in which one contestant loads a stream's models and answers its requests."""

import ctypes
import functools
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.operands import Array, relative_error
from bench.staging import PEER_PACKAGES
from bench.streams.catalog import STREAMS, Run
from bench.worker import Json, serve

DTYPES = {"tosavk": "float32", "tosavk-fp16": "float16", "plugin": "float32"}
PEERS = ("cpu", "webgpu")
_CPU_THREADS = 4
_CHECKED_REQUESTS = 5

Load = Callable[[Path], Run]


def _session(file: Path, options: Any) -> Run:
    import onnxruntime

    session = onnxruntime.InferenceSession(file, options, enable_fallback=False)
    names = [port.name for port in session.get_inputs()]
    return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))


def _cpu() -> Load:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = _CPU_THREADS
    return functools.partial(_session, options=options)


def _webgpu() -> Load:
    sys.path.append(str(PEER_PACKAGES))
    import onnxruntime
    import onnxruntime_ep_webgpu as plugin

    if loader := os.environ.get("TOSAVK_VULKAN_LOADER"):
        ctypes.CDLL(loader)  # The provider asks for it by name, and so gets the one that tosavk has.
    onnxruntime.register_execution_provider_library("webgpu", plugin.get_library_path())
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == plugin.get_ep_name()]
    if not devices:
        raise RuntimeError("ONNX Runtime finds no WebGPU device")
    options = onnxruntime.SessionOptions()
    options.add_provider_for_devices(devices[:1], {})
    return functools.partial(_session, options=options)


def _plugin() -> Load:
    import onnxruntime
    import tosavk.ort

    options = onnxruntime.SessionOptions()
    options.add_provider_for_devices([tosavk.ort.register()], {})
    return functools.partial(_session, options=options)


def _tosavk(dtype: str) -> Load:
    import tosavk

    def load(file: Path) -> Run:
        model = tosavk.load(file, dtype=dtype)
        return lambda inputs: model.run(*inputs)

    return load


def _error(results: Sequence[Array], expected: Sequence[Array]) -> float:
    if [array.shape for array in results] != [array.shape for array in expected]:
        return np.inf
    return float(np.max([relative_error(*pair) for pair in zip(results, expected, strict=True)]))


class Contestant:
    def race(self, name: str, who: str, requests: int, seed: int, seconds: float) -> Json:
        """Importing a library and drawing a request are not timed. It stops early after `seconds`."""
        stream = STREAMS[name]
        providers = {"cpu": _cpu, "webgpu": _webgpu, "plugin": _plugin}
        load = providers[who]() if who in providers else _tosavk(DTYPES[who])
        began = time.perf_counter()
        models = [load(file) for file in stream.files]
        load_s, times_s, sample = time.perf_counter() - began, [], {}
        for index in range(requests):
            inputs = stream.request(seed, index)
            start = time.perf_counter()
            results = stream.answer(models, inputs)
            times_s.append(time.perf_counter() - start)
            is_last = index == requests - 1 or (index > 0 and time.perf_counter() - began > seconds)
            if is_last or index % -(-requests // (_CHECKED_REQUESTS - 1)) == 0:
                sample[index] = results
            if is_last:
                break
        record: Json = {"load_s": load_s, "times_s": times_s}
        if who != "cpu":
            oracle = [*map(_cpu(), stream.files)]
            record["errors"] = {
                index: _error(results, stream.answer(oracle, stream.request(seed, index)))
                for index, results in sample.items()
            }
        return record

    def study(self, name: str, who: str, requests: int, seed: int, fixed: int) -> Json:
        from bench.streams.classes import study

        return study(STREAMS[name], DTYPES[who], requests, seed, fixed)


if __name__ == "__main__":
    serve(Contestant())
