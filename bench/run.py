"""Times tosavk beside its peers, after checking every result, and judges the project's targets.

./dev bench                              every standard case
./dev bench '*' --draw 30 --seed 7       and thirty networks that are drawn by chance
./dev bench --quick                      tosavk alone, with a profile of each case
./dev bench 'vit-*' --peers eager,graph  some cases, some peers
./dev bench linear-fp16-512x512x512      a size of your own
./dev bench streams --help               requests that differ in size, beside ONNX Runtime
./dev bench operators --help             single ONNX operators, beside eager PyTorch
./dev bench interfaces --help            each feature through each interface
"""

import argparse
import math
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import numpy as np

from bench import architectures, cases, report
from bench.cases import Case
from bench.contestants import (
    PEERS,
    VULKAN_PEERS,
    BareDispatch,
    Contestant,
    Peer,
    Tosavk,
    VulkanPeer,
    peers_of,
    vulkan_peers_of,
)
from bench.interfaces import run as interfaces
from bench.operators import run as operators
from bench.preparation import prepare
from bench.staging import PEER_PACKAGES, stage
from bench.steps import attempt, elapsed, in_parallel, in_threads, say
from bench.streams import run as streams
from bench.worker import Json, WorkerError

ROUNDS = 4
HEATS_AT_ONCE = 24  # That are loaded together. A driver serves only so many processes.

# Those who take turns on one case. The first holds the answer.
Heat = tuple[Tosavk, *tuple[Contestant, ...]]


def check(heat: Heat) -> None:
    ours = heat[0]
    for one in heat:
        if ours.case.kind != "trained" or isinstance(one, Tosavk):  # PyTorch lacks the trained weights.
            one.check(ours.oracle, ours.expected)


def race(contestants: Sequence[Contestant], seconds: float) -> None:
    """Each takes several turns, and its best counts: a stall of the host can outlast a turn."""

    def turn(one: Contestant) -> None:
        one.time(seconds / ROUNDS)  # Warms it up again after the others' turns.
        median = float(np.median(one.time(seconds / ROUNDS))) / one.case.repeats
        one.record.setdefault("turns_us", []).append(median)
        one.record["us"] = min(one.record["turns_us"])

    for one in [*contestants] * ROUNDS:
        attempt(one, partial(turn, one))


def time_loading(ours: Tosavk, compiled: Peer | None) -> None:
    """With the machine otherwise idle, and no cache but the one under test."""
    no_driver_cache = {"__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "true"}
    model, cache = stage(ours.case, ours.folder).model, ours.folder / "own-pipelines"
    for state in ("cold", "warm"):
        ours.record[state] = ours.load(model, ours.options.without, cache, **no_driver_cache)
        ours.close()
    if compiled:
        compiled.start(TORCHINDUCTOR_CACHE_DIR=str(ours.folder / "inductor"))
        compiled.prepare()
        ours.record["torch_compile_ms"] = compiled.ask("first_call")["ms"]
        compiled.close()


class Meeting:
    """One run's heats. Its results are written after each, and the parts that matter most come first."""

    def __init__(self, chosen: list[Case], options: argparse.Namespace, folder: Path, results: Json) -> None:
        self.options, self.folder, self.results = options, folder, results
        standard = [case for case in chosen if case.name not in options.drawn]
        self.main = [self._main_heat(case) for case in chosen]
        self.with_transfers = [heat for case in standard if len(heat := self._transfers_heat(case)) > 1]
        self.tuning = [
            (Tosavk("untuned", case, folder, options), Tosavk("tuned", case, folder, options))
            for case in chosen
            if any(fnmatch(case.name, pattern) for pattern in options.tune)
        ]

    def _main_heat(self, case: Case) -> Heat:
        place = case, self.folder, self.options
        is_drawn = case.name in self.options.drawn
        names = [name for name in peers_of(case, is_drawn) if name in self.options.peers]
        peers = [(BareDispatch if name == "bare" else Peer)(name, *place) for name in names]
        baseline = [Tosavk("baseline", *place)] if self.options.baseline and not is_drawn else []
        others: list[Contestant] = [*baseline, *peers]
        return Tosavk("tosavk", *place), *others

    def _transfers_heat(self, case: Case) -> Heat:
        place = case, self.folder, self.options
        names = [name for name in vulkan_peers_of(case) if name in self.options.peers]
        return Tosavk("transfers", *place), *(VulkanPeer(name, *place) for name in names)

    def _has_time(self) -> bool:
        if elapsed() > self.options.deadline:
            self.results["cut_short"] = True
        return "cut_short" not in self.results

    def _finish(self, heat: Heat) -> None:
        check(heat)
        race(heat, self.options.seconds)
        ours, records = heat[0], {one.name: one.record for one in heat}
        if ours.name == "tosavk" and "failed" not in ours.record:
            with suppress(WorkerError):  # A device may have no clock.
                ours.record |= ours.ask("profile")
        self.results["cases"].setdefault(ours.case.name, {}).update(records)
        say(report.line(ours.case.name, records))
        report.write(self.results, self.options.out)

    def _hold(self, heats: Sequence[Heat]) -> None:
        for first in range(0, len(heats), HEATS_AT_ONCE):
            some = heats[first : first + HEATS_AT_ONCE] if self._has_time() else []
            with_own_process = [one for heat in some for one in heat if not isinstance(one, Peer)]
            in_parallel(([one] for one in with_own_process), lambda one: one.prepare(), self.options.jobs)
            for heat in some:
                if self._has_time():
                    self._finish(heat)
            in_threads(Contestant.close, with_own_process, self.options.jobs)

    def _time_loading(self) -> None:
        for ours, *peers in self.main:
            if ours.case.name == cases.LOAD and self._has_time():
                compiled = next(
                    (one for one in peers if isinstance(one, Peer) and one.name == "compile"), None
                )
                attempt(ours, partial(time_loading, ours, compiled))
                report.write(self.results, self.options.out)
                say("timed loading")

    def _tune(self) -> None:
        for untuned, tuned in self.tuning:
            if self._has_time():
                if untuned.cache.exists() and not tuned.cache.exists():
                    shutil.copytree(untuned.cache, tuned.cache)
                attempt(tuned, tuned.tune)
                self._hold([(untuned, tuned)])

    def run(self) -> None:
        everyone = [one for heat in (*self.main, *self.with_transfers) for one in heat]
        if not PEER_PACKAGES.is_dir() and self.with_transfers:
            sys.exit(
                f"no {PEER_PACKAGES}; pip install --target it ncnn pnnx onnxruntime-webgpu, or see --peers"
            )
        try:
            prepare(everyone, self.options)
            self._hold(self.main)
            in_threads(Contestant.close, everyone, self.options.jobs)
            self._time_loading()
            self._hold(self.with_transfers)
            self._tune()
            print(report.write(self.results, self.options.out), flush=True)
        finally:
            in_threads(Contestant.close, everyone, self.options.jobs)


def parse_options() -> tuple[argparse.Namespace, list[Case]]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="names or patterns; all by default, or none with --draw")
    add("--list", action="store_true", help="only name the cases")
    add("--draw", type=int, default=0, metavar="N", help="add N networks that are drawn by chance")
    add("--seed", type=int, default=0, help="of the draw")
    add("--peers", default=",".join(PEERS), metavar="LIST", help="some of %(default)s")
    add("--quick", action="store_const", dest="peers", const="", help="no peers")
    add(
        "--baseline",
        type=Path,
        metavar="RUNNER",
        help="also time this bench_runner, except on a draw",
    )
    add(
        "--tune",
        action="append",
        default=[],
        metavar="CASE",
        help="tune those that match, and time them again",
    )
    add("--tune-seconds", type=float, default=30, metavar="SECONDS", help="for each (%(default)s)")
    add("--earlier", type=Path, metavar="JSON", help="take the peers that do not run from earlier results")
    add("--no-check", dest="check", action="store_false", help="do not run INT8 networks unfused as well")
    add("--device", default=os.environ.get("TOSAVK_DEVICE", "auto"), help="as for tosavk")
    add("--without", default="", metavar="LIST", help="as for tosavk")
    add("--seconds", type=float, default=0.15, help="of samples for each contestant, and as much of warming")
    add("--timeout", type=float, default=300, help="seconds after which one step counts as hung")
    add("--deadline", type=float, default=math.inf, help="seconds after which no further case starts")
    add("--jobs", type=int, default=os.cpu_count(), help="cases to prepare at once")
    add("--out", type=Path, default=Path("build/bench-results"), help="folder for results (%(default)s)")
    options = parser.parse_args()
    options.peers = set(filter(None, options.peers.split(",")))
    if unknown := options.peers - set(PEERS):
        parser.error(f"unknown peers: {', '.join(sorted(unknown))}")
    try:
        options.drawn = architectures.draw(options.draw, options.seed)
        chosen = cases.select([*(options.cases or ([] if options.draw else ["*"])), *options.drawn])
    except ValueError as error:
        parser.error(str(error))
    for pattern in options.tune:
        if not any(fnmatch(case.name, pattern) for case in chosen):
            parser.error(f"--tune {pattern} matches none of the chosen cases")
    return options, chosen


def main() -> int:
    if sys.argv[1:2] == ["streams"]:
        return streams.main(sys.argv[2:])
    if sys.argv[1:2] == ["operators"]:
        return operators.main(sys.argv[2:])
    if sys.argv[1:2] == ["interfaces"]:
        return interfaces.main(sys.argv[2:])
    options, chosen = parse_options()
    if options.list:
        print(*(case.name for case in chosen), sep="\n")
        return 0
    command = shlex.join(["./dev", "bench", *sys.argv[1:]])
    results: Json = {"command": command, "drawn": options.drawn, "without": options.without, "cases": {}}
    if options.earlier:
        results["earlier"] = report.peers_in(options.earlier)
    options.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        Meeting(chosen, options, Path(folder), results).run()
    say(f"wrote {options.out}")
    # A peer's wrong result is a finding, not a fault. So is which networks ncnn and ONNX Runtime can run.
    records = [(who, record) for case in results["cases"].values() for who, record in case.items()]
    failed = any("failed" in record for who, record in records if who not in VULKAN_PEERS)
    return int(failed or any("wrong" in record for who, record in records if who not in PEERS))


if __name__ == "__main__":
    sys.exit(main())
