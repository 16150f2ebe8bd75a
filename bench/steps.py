"""Takes contestants through their steps, side by side, so that a failure ends only the one that it hits."""

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from bench.contestants import Contestant

Item = TypeVar("Item")
Some = TypeVar("Some", bound=Contestant)

_START = time.monotonic()


def elapsed() -> float:
    return time.monotonic() - _START


def say(text: str) -> None:
    print(f"[{elapsed():4.0f} s] {text}", flush=True)


def attempt(contestant: Contestant, step: Callable[[], object]) -> None:
    if "failed" not in contestant.record:
        try:
            step()
        except Exception as error:
            contestant.record["failed"] = str(error)
            say(f"{contestant.case.name}: {contestant.name} failed: {error}")


def in_threads(step: Callable[[Item], object], items: Iterable[Item], jobs: int) -> None:
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(step, items))


def in_parallel(groups: Iterable[Sequence[Some]], step: Callable[[Some], object], jobs: int) -> None:
    """The members of a group share a process, so they take turns."""

    def in_turn(group: Sequence[Some]) -> None:
        for contestant in group:
            attempt(contestant, partial(step, contestant))

    in_threads(in_turn, groups, jobs)
