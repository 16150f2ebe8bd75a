"""Times tosavk beside its peers, after checking every result, and judges the project's targets.

./dev bench                              everything
./dev bench --quick                      tosavk alone, with a profile of each case
./dev bench 'vit-*' --peers eager,graph  some cases, some peers
./dev bench linear-fp16-512x512x512      a size of your own
"""

import argparse
import os
import shlex
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from bench import cases, report
from bench.contestants import PEERS, BareDispatch, Contestant, Peer, Tosavk, peers_of
from bench.staging import source, stage
from bench.worker import Json, WorkerError

ROUNDS = 3
START = time.monotonic()


def say(text: str) -> None:
    print(f"[{time.monotonic() - START:4.0f} s] {text}", flush=True)


def attempt(contestant: Contestant, step: Callable[[], object]) -> None:
    """A failure ends only this contestant on this case."""
    if "failed" not in contestant.record:
        try:
            step()
        except Exception as error:
            contestant.record["failed"] = str(error)
            say(f"{contestant.case.name}: {contestant.name} failed: {error}")


def in_parallel(
    groups: Iterable[Sequence[Contestant]], step: Callable[[Contestant], object], jobs: int
) -> None:
    def in_turn(group: Sequence[Contestant]) -> None:
        for contestant in group:
            attempt(contestant, partial(step, contestant))

    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(in_turn, groups))


def prepare(ours: list[Tosavk], peers: list[Peer], jobs: int) -> None:
    processes: dict[str, list[Peer]] = {}
    for peer in peers:
        group = processes.setdefault(peer.process, [])
        peer.worker = group[0].worker if group else peer.start(OMP_NUM_THREADS="1")
        group.append(peer)
    in_parallel(
        [*processes.values(), *([one] for one in ours)], lambda one: one.prepare(), jobs + len(processes)
    )
    say("loaded")
    for peer in peers:  # One at a time, since cuDNN chooses its kernels by timing them.
        if peer.name != "compile":
            attempt(peer, peer.run)
    compiled = ([one for one in group if one.name == "compile"] for group in processes.values())
    in_parallel(compiled, lambda one: one.ask("first_call"), jobs)
    for peer in peers:
        if peer.name == "compile":
            attempt(peer, peer.run)
    say("ready to time")


def check(ours: Tosavk, peers: Sequence[Contestant]) -> None:
    ours.check(ours.oracle, ours.expected)
    eager = next((peer.result for peer in peers if peer.name == "eager"), None)
    if ours.case.kind == "network":
        ours.check("PyTorch", eager)
    for peer in peers:
        if not ours.case.is_network:
            peer.check(ours.oracle, ours.expected)
        elif peer.name != "eager":
            peer.check("eager PyTorch", eager)


def race(contestants: list[Contestant], seconds: float) -> None:
    """Each takes several turns, so that a drift in the GPU's clock falls on all alike."""
    samples: dict[str, list[float]] = {one.name: [] for one in contestants}

    def turn(one: Contestant) -> None:
        one.time(seconds / ROUNDS)  # Warms it up again after the others' turns.
        samples[one.name] += one.time(seconds / ROUNDS)
        low, median, high = np.percentile(samples[one.name], [25, 50, 75]) / one.case.repeats
        one.record |= {"us": median, "quartiles_us": [low, high], "samples": len(samples[one.name])}

    for one in contestants * ROUNDS:
        attempt(one, partial(turn, one))


def time_loading(ours: Tosavk, compiled: Peer | None) -> None:
    """With the machine otherwise idle, and no cache but the one under test."""
    no_driver_cache = {"__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "true"}
    model, cache = stage(ours.case, ours.folder).model, ours.folder / "own-pipelines"
    for state in ("cold", "warm"):
        ours.close()
        ours.record[state] = ours.load(model, ours.options.without, cache, **no_driver_cache)
    if compiled:
        compiled.start(TORCHINDUCTOR_CACHE_DIR=str(ours.folder / "inductor"))
        compiled.prepare()
        ours.record["torch_compile_ms"] = compiled.ask("first_call")["ms"]
        compiled.close()


def measure(chosen: list[cases.Case], options: argparse.Namespace, folder: Path, results: Json) -> None:
    ours = [Tosavk("tosavk", case, folder, options) for case in chosen]
    peers = [
        (BareDispatch if name == "bare" else Peer)(name, case, folder, options)
        for case in chosen
        for name in peers_of(case)
        if name in options.peers
    ]
    try:
        prepare(ours, [peer for peer in peers if isinstance(peer, Peer)], options.jobs)
        for one in ours:
            rivals = [peer for peer in peers if peer.case == one.case]
            check(one, rivals)
            race([one, *rivals], options.seconds)
            with suppress(WorkerError):  # A device may have no clock.
                one.record |= {} if "failed" in one.record else one.ask("profile")
            results["cases"][one.case.name] = {each.name: each.record for each in (one, *rivals)}
            say(report.line(one.case.name, results["cases"][one.case.name]))
            report.write(results, options.out)
        for one in ours:
            if one.case.name == cases.LOAD:
                compiled = Peer("compile", one.case, folder, options) if "compile" in options.peers else None
                attempt(one, partial(time_loading, one, compiled))
        # Before the processes end, which takes a driver many seconds.
        print(report.write(results, options.out), flush=True)
        report.chart(results, options.out / "results.svg")
    finally:
        with ThreadPoolExecutor(options.jobs) as pool:
            pool.map(Contestant.close, [*ours, *peers])


def parse_options() -> tuple[argparse.Namespace, list[cases.Case]]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("cases", nargs="*", default=["*"], metavar="CASE", help="names or patterns; all by default")
    add("--list", action="store_true", help="only name the cases")
    add("--peers", default=",".join(PEERS), metavar="LIST", help="some of %(default)s")
    add("--quick", action="store_const", dest="peers", const="", help="no peers")
    add("--earlier", type=Path, metavar="JSON", help="take the peers that do not run from earlier results")
    add("--no-check", dest="check", action="store_false", help="do not run networks unfused as well")
    add("--device", default=os.environ.get("TOSAVK_DEVICE", "auto"), help="as for tosavk")
    add("--without", default="", metavar="LIST", help="as for tosavk")
    add("--seconds", type=float, default=0.15, help="of samples for each contestant, and as much of warming")
    add("--timeout", type=float, default=120, help="seconds after which one step counts as hung")
    add("--jobs", type=int, default=os.cpu_count(), help="cases to prepare at once")
    add("--out", type=Path, default=Path("build/bench-results"), help="folder for results (%(default)s)")
    options = parser.parse_args()
    options.peers = set(filter(None, options.peers.split(",")))
    if unknown := options.peers - set(PEERS):
        parser.error(f"unknown peers: {', '.join(sorted(unknown))}")
    try:
        return options, cases.select(options.cases)
    except ValueError as error:
        parser.error(str(error))


def main() -> int:
    options, chosen = parse_options()
    if options.list:
        print(*(case.name for case in chosen), sep="\n")
        return 0
    results: Json = {"command": shlex.join(["./dev", "bench", *sys.argv[1:]]), "cases": {}}
    if options.earlier:
        results["earlier"] = report.peers_in(options.earlier)
    options.out.mkdir(parents=True, exist_ok=True)
    for case in chosen:
        with suppress(FileNotFoundError):  # Staging fails for this case alone.
            source(case)
    with tempfile.TemporaryDirectory() as folder:
        measure(chosen, options, Path(folder), results)
    say(f"wrote {options.out}")
    records = [record for case in results["cases"].values() for record in case.values()]
    return int(any("failed" in record or "wrong" in record for record in records))


if __name__ == "__main__":
    sys.exit(main())
