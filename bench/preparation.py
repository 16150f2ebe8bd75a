"""The slow work before any timing: exporting networks, cuDNN's searches and torch.compile."""

import argparse
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from bench.contestants import TORCH_MODES, Contestant, Peer
from bench.steps import in_parallel, in_threads, say
from bench.worker import Worker

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}


def _export(contestants: list[Contestant], options: argparse.Namespace) -> None:
    """Makes what the model cache lacks. Calibration and large batches take longest, so they go first."""
    exporters: dict[int, Worker] = {}

    def export(one: Contestant) -> None:
        thread = threading.get_ident()
        if thread not in exporters or not exporters[thread].is_alive:
            exporters[thread] = Worker([sys.executable, "-m", "bench.export"], options.timeout, **_ONE_THREAD)
        one.record |= exporters[thread].ask("export", case=one.case.name, form=one.form)

    # One contestant for each export: the first that needs it.
    firsts = {(one.case, one.form): one for one in reversed(contestants) if one.lacks_export}
    ordered = sorted(firsts.values(), key=lambda one: (one.case.dtype != "int8", -one.case.sizes[0]))
    in_parallel(([one] for one in ordered), export, options.jobs)
    in_threads(Worker.close, exporters.values(), options.jobs)
    say("exported")


def _start_processes(peers: list[Peer], jobs: int) -> list[list[Peer]]:
    """PyTorch's cases are dealt out in turn, since compiling one takes a core."""
    cases = list(dict.fromkeys(peer.case for peer in peers if peer.name in TORCH_MODES))
    groups: dict[object, list[Peer]] = {}
    for peer in peers:
        key = cases.index(peer.case) % jobs if peer.name in TORCH_MODES else (peer.name, peer.case.kind)
        group = groups.setdefault(key, [])
        peer.worker = group[0].worker if group else peer.start(**_ONE_THREAD)
        group.append(peer)
    return list(groups.values())


def _prepare_peers(peers: list[Peer], jobs: int) -> None:
    groups, gpu = _start_processes(peers, jobs), threading.Lock()

    def prepare_and_run(peer: Peer) -> None:
        peer.prepare()
        if peer.name != "compile":
            with gpu:  # One at a time, since cuDNN chooses its kernels by timing them.
                peer.run()

    in_parallel(groups, prepare_and_run, max(1, len(groups)))
    say("peers have run")
    compiled = [[one for one in group if one.name == "compile"] for group in groups]
    in_parallel(compiled, lambda one: one.ask("first_call"), jobs)
    in_parallel(compiled, lambda one: one.run(), 1)
    say("peers have compiled")


def prepare(contestants: list[Contestant], options: argparse.Namespace) -> None:
    with ThreadPoolExecutor() as beside:
        exporting = beside.submit(_export, contestants, options)
        _prepare_peers([one for one in contestants if isinstance(one, Peer)], options.jobs)
        exporting.result()
