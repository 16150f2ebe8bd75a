"""Starts the process of each interface, and finds its peak memory."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bench.worker import Worker
from examples.vm.daemon import Daemon

PYTHON, COMMAND, CPP, PLUGIN, SERVER, GUEST = "Python", "Command line", "C++", "Plugin", "Server", "Guest"

_POLL_SECONDS = 0.002


def peak_bytes(pid: int) -> int:
    """Of resident memory. `getrusage` would also count the process that started this one."""
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) << 10


def _children(pid: int) -> Iterator[int]:
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # It may have ended.
            if int(stat.read_text().rpartition(")")[2].split()[1]) == pid:
                yield int(stat.parent.name)


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_bytes: int
    output: str


@dataclass(frozen=True)
class Running:
    worker: Worker
    pids: list[int]  # A guest's include its daemon's.
    opening_seconds: float  # That a guest's daemon took to start, and so to open the device.

    def peak_bytes(self) -> int:
        return sum(map(peak_bytes, self.pids))


@dataclass(frozen=True)
class Launcher:
    options: argparse.Namespace
    cache: Path

    @property
    def environment(self) -> dict[str, str]:
        return {"TOSAVK_CACHE": str(self.cache), "TOSAVK_DEVICE": self.options.device}

    def spawn(
        self, command: Sequence[object], stdin: int, stderr: int | None = None
    ) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [*map(str, command)],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            env=os.environ | self.environment,
        )

    def finish(self, *command: object) -> Finished:
        """Runs a command that prints little."""
        start, peak = time.perf_counter(), 0
        with self.spawn(command, subprocess.DEVNULL) as process:
            while process.poll() is None:
                with suppress(IndexError):  # A process that is ending has no memory.
                    peak = peak_bytes(process.pid)
                if time.perf_counter() - start > self.options.timeout:
                    process.kill()
                time.sleep(_POLL_SECONDS)
            seconds = time.perf_counter() - start
            output = process.communicate()[0]
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        return Finished(seconds, peak, output)

    @contextmanager
    def worker(self, interface: str) -> Iterator[Running]:
        """A guest's worker takes a virtual machine's place at the socket of a daemon of its own."""
        command = ["bench_session"] if interface == CPP else [sys.executable, "-m", "bench.interfaces.worker"]
        environment, pids, opening = self.environment, [], 0.0
        with ExitStack() as stack:
            if interface == GUEST:
                self.cache.mkdir(parents=True, exist_ok=True)
                flags = ["--device", self.options.device, "--cache", str(self.cache), *self.options.flags]
                daemon = Daemon(flags, "release")
                start = time.perf_counter()
                stack.enter_context(daemon)
                opening = time.perf_counter() - start
                environment["TOSAVK_DEVICE"] = daemon.device
                pids += [daemon.process.pid, *_children(daemon.process.pid)]
            worker = stack.enter_context(closing(Worker(command, self.options.timeout, **environment)))
            pids.append(worker.ask("start", with_plugin=interface == PLUGIN)["pid"])
            yield Running(worker, pids, opening)
