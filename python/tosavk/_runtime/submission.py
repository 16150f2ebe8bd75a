"""Waiting for a run, and stopping it."""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from typing import TypeVar

from .. import _native
from ..errors import DeadlineError, Error, InputError
from .device import Device, Tensor

_Result = TypeVar("_Result")


def nanoseconds(timeout: float | None) -> int:
    """In the native form, where zero is no timeout."""
    if timeout is None:
        return 0
    if not timeout >= 0:
        raise InputError(f"a timeout must be zero or more seconds, not {timeout}")
    return max(1, math.ceil(min(timeout, 1e9) * 1e9))


class Submission:
    """A run that `Model.submit` has started."""

    def __init__(self, device: Device, native: _native.Submission) -> None:
        self._device = device
        self._native: _native.Submission | None = native
        self._outputs: list[Tensor] = []

    def done(self) -> bool:
        """Whether the run is complete. Does not block, and raises the error of a failed run."""
        if (native := self._native) and native.done():
            self._take_outputs(native)
        return self._native is None

    def wait(self, timeout: float | None = None) -> list[Tensor]:
        """The outputs, in graph order and still on the device.

        After `timeout` seconds it raises DeadlineError; the run goes on, and may be waited for again.
        Ctrl-C stops the run.
        """
        limit = nanoseconds(timeout)
        if native := self._native:
            try:
                native.finish(limit)
            except KeyboardInterrupt:
                self.stop()
                raise
            self._take_outputs(native)
        return list(self._outputs)

    def stop(self) -> None:
        """Ends the run after the submission that the device has now, and waits for that.

        Unless that submission was the last, the run fails with DeadlineError.
        """
        if native := self._native:
            native.stop()
            with suppress(Error):
                native.finish(0)

    def _take_outputs(self, native: _native.Submission) -> None:
        self._outputs = [Tensor(self._device, output) for output in native.outputs()]
        self._native = None  # So the run's inputs serve later runs.


async def in_thread(
    executor: Executor, run: Callable[[int, Callable[[], bool]], _Result], timeout: float | None
) -> _Result:
    """Calls `run` with the nanoseconds that are left of `timeout`, and a test of whether it is cancelled."""
    limit, start, cancelled = nanoseconds(timeout), time.monotonic_ns(), threading.Event()
    job = executor.submit(
        lambda: run(limit and max(1, limit + start - time.monotonic_ns()), cancelled.is_set)
    )
    result = asyncio.wrap_future(job)
    try:
        await asyncio.wait([result], timeout=limit / 1e9 or None)
        if job.cancel():
            raise DeadlineError(f"the run did not start within {timeout} seconds")
        return await asyncio.shield(result)
    except asyncio.CancelledError:
        cancelled.set()
        if not job.cancel():
            # So that the model is free when the caller goes on.
            await asyncio.shield(asyncio.gather(result, return_exceptions=True))
        raise
