"""The process in which Python, the plugin or a guest does one cell's work. session.cpp has the same verbs."""

import math
import os
import time
from collections.abc import Callable, Iterable
from importlib import import_module

import numpy as np
import tosavk

from bench.interfaces.models import INPUT
from bench.operands import Array
from bench.worker import Json, serve

Run = Callable[[Array], Iterable[Array]]


def time_words(pieces: Iterable[str], count: int) -> Json:
    """Reads the first `count` words of a text as it comes. Each word of the seeded model is one token."""
    start, times, words = time.perf_counter(), list[float](), list[str]()
    for piece in pieces:
        words += piece.split()
        times += [time.perf_counter() - start] * (len(words) - len(times))
        if len(words) >= count:
            return {"seconds": times[:count], "words": words[:count]}
    raise RuntimeError(f"the text ended after {len(words)} tokens of {count}")


def _plugin_session(model: str) -> Run:
    import onnxruntime

    tosavk.ort.register()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = onnxruntime.InferenceSession(
        model, options, providers=[tosavk.ort.get_ep_name()], enable_fallback=False
    )
    return lambda array: session.run(None, {INPUT: array})


class Worker:
    _load: Callable[[str], Run]

    def start(self, with_plugin: bool) -> Json:
        """Imports are not timed."""
        if with_plugin:
            import_module("onnxruntime")
            self._load = _plugin_session
        else:
            load, self._convert = tosavk.load, tosavk.convert  # The package imports each on first use.
            self._load = lambda model: load(model).run
        return {"pid": os.getpid()}

    def load(self, model: str) -> Json:
        self._run = self._load(model)
        return {}

    def run(self, shapes: list[list[int]], source: str, result: str) -> Json:
        """Each input is the start of the values in `source`. The last output goes to `result`."""
        values, seconds = np.fromfile(source, np.float32), []
        for shape in shapes:
            array = values[: math.prod(shape)].reshape(shape)
            start = time.perf_counter()
            (output,) = self._run(array)
            seconds.append(time.perf_counter() - start)
        output.tofile(result)
        return {"seconds": seconds}

    def convert(self, model: str, result: str, to: str) -> Json:
        dtype, weights = (to, None) if to == "float16" else (None, to)
        self._convert(model, result, dtype=dtype, weights=weights)
        return {}

    def load_decoder(self, source: str, weights: str) -> Json:
        self._decoder = tosavk.llm.load(source, weights=weights)
        return {}

    def generate(self, prompt: str, count: int) -> Json:
        return time_words(self._decoder.generate(prompt, max_tokens=count), count)


if __name__ == "__main__":
    serve(Worker())
