"""Times streams of requests that differ in size, through Python, with empty caches and compiling counted.

./dev bench streams                              the standard streams
./dev bench streams gpt2 vocoder                 further ones, which --list names
./dev bench streams voice --contestants tosavk   some contestants
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from bench.steps import in_threads, say
from bench.streams import report
from bench.streams.catalog import STANDARD, STREAMS
from bench.streams.contestant import DTYPES, PEERS
from bench.worker import Json, Worker, WorkerError

_CACHES = ("TOSAVK_CACHE", "__GL_SHADER_DISK_CACHE_PATH", "MESA_SHADER_CACHE_DIR")
_STUDIED_SHARE = 16  # One request in so many.


def _export(name: str) -> None:
    """If it fails, each contestant reports the missing file."""
    if (stream := STREAMS[name]).network and not stream.files[0].exists():
        command = [sys.executable, "-m", "bench.streams.export", name]
        subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "2"})


def _race(name: str, who: str, options: argparse.Namespace) -> Json:
    requests = math.ceil(STREAMS[name].requests * options.share)
    record: Json = {"requests": requests}
    with tempfile.TemporaryDirectory() as cache:

        def ask(verb: str, **arguments: Any) -> Json:
            command = [sys.executable, "-m", "bench.streams.contestant"]
            with closing(Worker(command, options.timeout, **dict.fromkeys(_CACHES, cache))) as worker:
                return worker.ask(verb, name=name, who=who, seed=options.seed, **arguments)

        try:
            record |= ask("race", requests=requests, seconds=options.cap if who in PEERS else options.own_cap)
            bound = 3e-2 if DTYPES.get(who) == "float16" else 1e-3
            if wrong := [index for index, error in record.get("errors", {}).items() if not error <= bound]:
                record["wrong"] = f"differs from ONNX Runtime's CPU provider on requests {', '.join(wrong)}"
            if who.startswith("tosavk") and options.classes:
                record |= ask("study", requests=math.ceil(requests / _STUDIED_SHARE), fixed=options.fixed)
        except WorkerError as error:
            record["failed"] = str(error)
    return record


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("streams", nargs="*", default=list(STANDARD), metavar="STREAM")
    add("--list", action="store_true", help="only name all the streams")
    add("--contestants", default="tosavk,cpu,webgpu", metavar="LIST", help="%(default)s; tosavk-fp16, plugin")
    add("--seed", type=int, default=0, help="of the requests")
    add("--share", type=float, default=1, help="of each stream's requests to send")
    add("--cap", type=float, default=math.inf, metavar="SECONDS", help="after which a peer's time is scaled")
    add("--own-cap", type=float, default=math.inf, metavar="SECONDS", help="the same for tosavk")
    add("--no-classes", dest="classes", action="store_false", help="do not measure what classes cost")
    add("--fixed", type=int, default=3, metavar="N", help="shapes to time beside a fixed plan (%(default)s)")
    add("--cpu-jobs", type=int, default=1, metavar="N", help="CPU peers to run at once, four threads each")
    add("--earlier", type=Path, metavar="JSON", help="take those who do not run from earlier results")
    add("--timeout", type=float, default=1800, help="seconds after which a contestant counts as hung")
    add("--out", type=Path, default=Path("build/bench-results"), help="folder for results (%(default)s)")
    options = parser.parse_args(arguments)
    options.contestants = [*filter(None, options.contestants.split(","))]
    if unknown := {*options.streams} - {*STREAMS} | {*options.contestants} - {*DTYPES, *PEERS}:
        parser.error(f"no such stream or contestant: {', '.join(sorted(unknown))}")
    return options


def main(arguments: list[str]) -> int:
    options = _parse(arguments)
    if options.list:
        print(*STREAMS, sep="\n")
        return 0
    in_threads(_export, options.streams, os.cpu_count() or 1)
    earlier = json.loads(options.earlier.read_text()) if options.earlier else {}
    results: Json = {name: earlier.get(name, {}) for name in options.streams}
    options.out.mkdir(parents=True, exist_ok=True)

    def hold(name: str, who: str) -> None:
        results[name][who] = record = _race(name, who, options)
        say(report.race_row(name, results[name], who))
        if "failed" in record:
            say(f"{name}: {who} failed: {record['failed']}")

    def write() -> None:
        (options.out / "streams.json").write_text(json.dumps(results))
        (options.out / "streams.md").write_text(report.tables(results))

    if "cpu" in options.contestants:
        in_threads(lambda name: hold(name, "cpu"), options.streams, options.cpu_jobs)
        write()
    for who in options.contestants:
        for name in options.streams if who != "cpu" else ():
            hold(name, who)
            write()
    print(report.tables(results))
    # Which streams a peer gets right is a finding, not a fault.
    ours = [records[who] for records in results.values() for who in DTYPES if who in records]
    return int(not all(map(report.is_right, ours)))
