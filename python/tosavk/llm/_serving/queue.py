"""Runs requests one at a time, in order, on a thread beside the event loop."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

from .errors import ApiError


class Job:
    """The model never waits for a slow client: what it writes is kept, and the context bounds that."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._items: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()
        self._is_cancelled = threading.Event()
        self._future: Future[None] | None = None

    def start(self, executor: ThreadPoolExecutor, items: Iterator[dict[str, Any]]) -> None:
        def run() -> None:
            for item in items:
                self._put(item)

        self._future = executor.submit(run)
        self._future.add_done_callback(lambda _: self._put(None))

    def check(self) -> None:
        if self._is_cancelled.is_set():
            raise CancelledError

    def cancel(self) -> None:
        self._is_cancelled.set()
        self._items.put_nowait(None)
        if self._future:
            self._future.cancel()

    def is_done(self) -> bool:
        return self._is_cancelled.is_set() or bool(self._future and self._future.done())

    async def items(self) -> AsyncIterator[dict[str, Any]]:
        while (item := await self._items.get()) is not None:
            yield item
        if self._future and not self._is_cancelled.is_set():
            self._future.result()

    def _put(self, item: dict[str, Any] | None) -> None:
        if not self._is_cancelled.is_set():  # The loop may be closed by then.
            self._loop.call_soon_threadsafe(self._items.put_nowait, item)


class Queue:
    def __init__(self, most_waiting: int) -> None:
        self.executor = ThreadPoolExecutor(1)
        self._most_waiting = most_waiting
        self._jobs: list[Job] = []

    def admit(self) -> Job:
        """The job has its place until it ends or is cancelled."""
        self._jobs = [job for job in self._jobs if not job.is_done()]
        if len(self._jobs) > self._most_waiting:
            message = f"the model is busy, and its queue of {self._most_waiting} is full"
            raise ApiError(429, message, "rate_limit_exceeded")
        self._jobs.append(Job())
        return self._jobs[-1]
