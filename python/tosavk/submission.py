"""Waiting for a run, and stopping it."""

import asyncio
import math
import time
from contextlib import suppress

from . import _native
from .device import Tensor
from .errors import DeadlineError, Error, InputError

# Python acts on Ctrl-C only between native calls, so a wait is cut into slices of this many seconds.
_WAIT_SLICE = 0.05


def nanoseconds(timeout: float | None) -> int:
    """In the native form, where zero is no timeout."""
    if timeout is None:
        return 0
    if not timeout >= 0:
        raise InputError(f"a timeout must be zero or more seconds, not {timeout}")
    return max(1, math.ceil(min(timeout, 1e9) * 1e9))


class Submission:
    """A run that `Model.submit` has started."""

    def __init__(self, native: _native.Submission, outputs: list[Tensor]) -> None:
        self._native: _native.Submission | None = native
        self._outputs = outputs

    def done(self) -> bool:
        """Whether the run is complete. Does not block, and raises the error of a failed run."""
        return self._completes_within(0)

    def wait(self, timeout: float | None = None) -> list[Tensor]:
        """The outputs, in graph order and still on the device.

        After `timeout` seconds it raises DeadlineError; the run goes on, and may be waited for again.
        Ctrl-C stops the run.
        """
        end = _end_of(timeout)
        try:
            while not self._completes_in_slice(end, timeout):
                pass
        except KeyboardInterrupt:
            self.stop()
            raise
        return list(self._outputs)

    def stop(self) -> None:
        """Ends the run after the piece of work that the device has now, and waits for that.

        Unless that piece was the last, the run fails with DeadlineError.
        """
        if native := self._native:
            native.stop()
            with suppress(Error):
                while not self._completes_within(_WAIT_SLICE):
                    pass

    async def _wait_async(self, timeout: float | None) -> list[Tensor]:
        """A thread is held for a slice at a time, so that long runs do not starve the loop's executor."""
        end = _end_of(timeout)
        try:
            while not await asyncio.to_thread(self._completes_in_slice, end, timeout):
                pass
        except asyncio.CancelledError:
            await asyncio.shield(asyncio.to_thread(self.stop))
            raise
        return list(self._outputs)

    def _completes_in_slice(self, end: float, timeout: float | None) -> bool:
        if self._completes_within(min(_WAIT_SLICE, max(0, end - time.monotonic()))):
            return True
        if time.monotonic() >= end:
            raise DeadlineError(f"the run did not end within {timeout} seconds")
        return False

    def _completes_within(self, seconds: float) -> bool:
        # Letting go of a complete run frees its place among those in flight.
        if (native := self._native) and native.wait(nanoseconds(seconds)):
            self._native = None
        return self._native is None


def _end_of(timeout: float | None) -> float:
    return time.monotonic() + (nanoseconds(timeout) / 1e9 or math.inf)
