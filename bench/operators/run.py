"""Times single ONNX operators beside eager PyTorch, and prints the worst ratios first.

./dev bench operators                        all of them, each at a small and a large size
./dev bench operators 'TopK*' '*, large'     some
"""

import argparse
import fnmatch
import math
import os
import statistics
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from numpy.linalg import norm

from bench.operators.table import CASES
from bench.steps import in_threads, say
from bench.worker import Json, Worker, WorkerError

_TARGET = 3  # Times PyTorch's time.
_ERROR_BOUND = 1e-3
_TURNS = 3


class Side:
    """One contestant's part in a case."""

    def __init__(self, name: str, worker: Worker) -> None:
        self.name, self.worker = name, worker
        self.record: Json = {"us": math.inf}

    def ask(self, verb: str, **arguments: float) -> Json:
        if "failed" not in self.record:
            try:
                return self.worker.ask(verb, name=self.name, **arguments)
            except WorkerError as error:
                self.record["failed"] = str(error)
        return {}

    def take_turn(self, seconds: float) -> None:
        if answer := self.ask("time", seconds=seconds):
            self.record["us"] = min(self.record["us"], statistics.median(answer["us"]))


def _fault(name: str, ours: Json, theirs: Json) -> str:
    """Empty if we ran, and gave what PyTorch did."""
    if "failed" in ours or "failed" in theirs or CASES[name].differ:
        return str(ours.get("failed", ""))
    got, wanted = (np.array(record["sample"], "f8") for record in (ours, theirs))
    agrees = got.shape == wanted.shape and norm(got - wanted) <= _ERROR_BOUND * norm(wanted)
    return "" if agrees else "differs from PyTorch"


def _table(results: dict[str, tuple[Json, Json]]) -> str:
    ratios = {
        name: ours["us"] / theirs["us"] if "failed" not in theirs else 0
        for name, (ours, theirs) in results.items()
    }
    lines = ["| Case | Ratio | tosavk, us | PyTorch, us | Dispatches | |", "|---|--:|--:|--:|--:|---|"]
    for name in sorted(ratios, key=lambda name: -ratios[name]):
        ours, theirs = results[name]
        note = f"PyTorch: {theirs['failed']}" if "failed" in theirs else ""
        lines.append(
            f"| {name} | {ratios[name]:.2f} | {ours['us']:.0f} | {theirs['us']:.0f} "
            f"| {ours.get('dispatches', '')} | {_fault(name, ours, theirs) or note} |"
        )
    met = sum(0 < ratio <= _TARGET for ratio in ratios.values())
    return "\n".join([*lines, "", f"{met} of {len(ratios)} take at most {_TARGET} times PyTorch's time.", ""])


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("patterns", nargs="*", default=["*"], metavar="PATTERN")
    add("--jobs", type=int, default=os.cpu_count(), metavar="N", help="processes that load at once")
    add("--seconds", type=float, default=0.02, help="of each turn (%(default)s)")
    add("--timeout", type=float, default=600, help="seconds after which a contestant counts as hung")
    add("--out", type=Path, default=Path("build/bench-results"), help="folder for results (%(default)s)")
    options = parser.parse_args(arguments)
    names = [name for name in CASES if any(fnmatch.fnmatch(name, pattern) for pattern in options.patterns)]
    if not names:
        parser.error("no case has such a name")

    with ExitStack() as stack:

        def share_out(who: str, jobs: int) -> list[Side]:
            command = [sys.executable, "-m", "bench.operators.contestant", who]
            workers = [stack.enter_context(closing(Worker(command, options.timeout))) for _ in names[:jobs]]
            return [Side(name, workers[i % len(workers)]) for i, name in enumerate(names)]

        def prepare(worker: Worker) -> None:
            for side in ours + theirs:
                if side.worker is worker:
                    side.record |= side.ask("prepare")

        peer_jobs = math.ceil(options.jobs / 4)
        ours, theirs = share_out("tosavk", max(options.jobs - peer_jobs, 1)), share_out("torch", peer_jobs)
        workers = {side.worker for side in ours + theirs}
        in_threads(prepare, workers, len(workers))
        say(f"loaded {len(names)} cases")
        # A case's turns lie far apart, since a stall of the host can outlast several cases.
        for pair in [*zip(ours, theirs, strict=True)] * _TURNS:
            for side in pair:
                side.take_turn(options.seconds)
        results = {a.name: (a.record, b.record) for a, b in zip(ours, theirs, strict=True)}
        options.out.mkdir(parents=True, exist_ok=True)
        (options.out / "operators.md").write_text(table := _table(results))
        print(table, flush=True)
    return int(any(_fault(name, *records) for name, records in results.items()))
