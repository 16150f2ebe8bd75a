"""A contestant's process, which answers each line of JSON with one. A crash costs only its own cases."""

import json
import os
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

Json = dict[str, Any]


class WorkerError(RuntimeError):
    pass


class Worker:
    def __init__(self, command: Sequence[str], timeout: float, **environment: str) -> None:
        self._timeout, self._turn = timeout, threading.Lock()
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | environment
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._answers = self._process.stdin, self._process.stdout

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, verb: str, **arguments: Any) -> Json:
        with self._turn:
            watchdog = threading.Timer(self._timeout, self._process.kill)
            watchdog.start()
            try:
                self._requests.write(json.dumps({"verb": verb, **arguments}, default=str).encode() + b"\n")
                self._requests.flush()
                line = self._answers.readline()
            except BrokenPipeError:
                line = b""
            finally:
                watchdog.cancel()
        if not line:
            raise WorkerError(f"its process crashed or ran out of time, with status {self._process.wait()}")
        answer: Json = json.loads(line)
        if "error" in answer:
            raise WorkerError(answer["error"])
        return answer

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self._requests.close()
        try:
            self._process.wait(self._timeout)
        except subprocess.TimeoutExpired:
            self._process.kill()


def serve(peer: object) -> None:
    """The other end, for a peer written in Python: a request's verb names one of its methods."""
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Libraries print.
    for line in sys.stdin:
        request = json.loads(line)
        try:
            answer = getattr(peer, request.pop("verb"))(**request)
        except Exception as error:
            traceback.print_exc()
            answer = {"error": f"{type(error).__name__}: {error}".splitlines()[0]}
        print(json.dumps(answer), file=answers, flush=True)


def time_calls(call: Callable[[], object], seconds: float) -> Json:
    """`call` must wait for the device."""
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or not samples:
        call()
        samples.append((time.perf_counter() - start) * 1e6)
    return {"us": samples}
