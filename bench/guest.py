"""Times ResNet-50, the stream of sentences and decoding through tosavk-vhost, beside the same made directly.

./dev python examples/requirements.txt -m bench.guest [--keep FOLDER] [-- DAEMON'S FLAG...]

This process takes a guest's place at the daemon's socket. The two ways take turns, so that a drift of the
clocks meets both alike.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import tosavk

from bench.operands import Array
from bench.streams.catalog import STREAMS
from examples.cases import CACHE, ROOT
from examples.vm.daemon import Daemon

HEADING = "| Work | Directly, µs | From a guest, µs | Ratio |\n|---|--:|--:|--:|"
TURNS = 5
_NEIGHBOURS_RUNS = 30  # Each takes a tenth of a second on an H100.
DEPTH = 256  # Tokens before decoding.

Devices = Sequence[tosavk.Device]  # The host's own, and the guest's.


def report(work: str, ways: Sequence[Callable[[], float]], turns: int = TURNS) -> None:
    """Each way gives its seconds."""
    direct, guest = map(statistics.median, zip(*([way() for way in ways] for _ in range(turns)), strict=True))
    print(f"| {work} | {direct * 1e6:,.1f} | {guest * 1e6:,.1f} | {guest / direct:.3f} |", flush=True)


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def median_of(call: Callable[[], object], options: argparse.Namespace) -> Callable[[], float]:
    return lambda: statistics.median(seconds(call) for _ in range(options.runs))


def resident_run(model: tosavk.Model, arrays: Sequence[Array]) -> Callable[[], object]:
    tensors = [model.device.tensor(array) for array in arrays]
    return lambda: model.submit(*tensors).wait()


def time_tiny(devices: Devices, options: argparse.Namespace) -> None:
    samples = ROOT / "build/samples"
    runs = [resident_run(tosavk.load(samples / "scalar.tosa", each), [np.ones((), "f4")]) for each in devices]
    ways = [median_of(run, options) for run in runs]
    report("A tiny graph", ways)
    with Daemon(options.flags, "release") as daemon:
        neighbour = tosavk.load(samples / "long_products.tosa", daemon.device)
        tensor = neighbour.device.tensor(np.zeros(neighbour.inputs[0].shape, "f4"))
        pending = [neighbour.submit(tensor) for _ in range(_NEIGHBOURS_RUNS)]
        report("The same beside a guest with long runs", ways)
        if pending[-1].done():
            print("The neighbour's runs ended early.", file=sys.stderr)


def time_network(devices: Devices, options: argparse.Namespace) -> None:
    file = CACHE / "bench/tosa" / options.network / "model.tosa"
    if not file.exists():
        from bench.export import Exporter

        Exporter().export(options.network, "tosa")
    models = [tosavk.load(file, device) for device in devices]
    arrays = [np.load(path) for path in sorted(file.parent.glob("input_*.npy"))]

    on_device = [median_of(resident_run(model, arrays), options) for model in models]
    report(f"{options.network}, from submit to completion", on_device)
    on_host = [median_of(partial(model.run, *arrays), options) for model in models]
    report(f"{options.network}, from array to array", on_host)


def time_sentences(devices: Devices, options: argparse.Namespace) -> None:
    stream = STREAMS["sentences"]
    if not (file := stream.files[0]).exists():
        subprocess.run(
            [sys.executable, "-m", "bench.streams.export", "sentences"], check=True, stdout=sys.stderr
        )
    requests = [stream.request(0, index) for index in range(options.runs * TURNS)]

    def mean_of(model: tosavk.Model) -> Callable[[], float]:
        return lambda: statistics.mean(seconds(partial(model.run, *inputs)) for inputs in requests)

    ways = [mean_of(tosavk.load(file, device, dtype="float16")) for device in devices]
    report("A sentence, with the stream's compilations", ways, turns=1)
    report("A sentence, once its class is compiled", ways)


def time_decoding(devices: Devices, options: argparse.Namespace) -> None:
    from bench.decoding import PROMPT_TOKENS, SHAPES, write_source

    shape, folder = SHAPES[options.decoder], options.keep / options.decoder
    context = max(PROMPT_TOKENS, DEPTH + options.tokens)
    if not (folder / "source").exists():
        write_source(shape, context, folder / "source")
    random = np.random.default_rng(0)

    def token_of(device: tosavk.Device) -> Callable[[], float]:
        model = tosavk.llm.load(
            folder / "source",
            device=device,
            weights="int4",
            context=context,
            block=PROMPT_TOKENS,
            cache=folder,
        )
        model.stop_tokens.clear()

        def decode() -> float:
            list(
                model.generate_tokens(
                    random.integers(shape.vocabulary, size=DEPTH), max_tokens=options.tokens
                )
            )
            return model.speed.later_seconds / model.speed.later_tokens

        return decode

    report(f"A token at {options.decoder} in INT4", [token_of(device) for device in devices])


PARTS = {"tiny": time_tiny, "network": time_network, "sentences": time_sentences, "decoding": time_decoding}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("flags", nargs="*", help="for the daemon")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--network", default="resnet50-fp16-b1")
    parser.add_argument("--decoder", default="1b", help="a shape of bench.decoding")
    parser.add_argument("--runs", type=int, default=200, help="in each turn")
    parser.add_argument("--tokens", type=int, default=128, help="in each turn")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the decoder there, for a later run")
    options = parser.parse_args()
    options.flags = ["--allow-software", "--memory", "8G", *options.flags]
    with tempfile.TemporaryDirectory() as temporary, Daemon(options.flags, "release") as daemon:
        options.keep = options.keep or Path(temporary)
        devices = [tosavk.Device(cache=False), tosavk.Device(daemon.device)]
        print(daemon.read("log"), HEADING, sep="\n", flush=True)
        for part in options.only:
            PARTS[part](devices, options)


if __name__ == "__main__":
    main()
