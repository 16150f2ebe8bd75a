"""The project's targets, each judged from one run's results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean

from bench import cases
from bench.contestants import PEERS, vulkan_peers_of
from bench.worker import Json

_LEAST_DRAWN = 30
# Its geometric mean and its worst on an H100, which must not be lost.
_FP32_OF_RELEASE_0_1 = 1.44, 0.86


@dataclass(frozen=True)
class Verdict:
    what: str
    target: str
    figure: str
    outcome: str  # "met", "missed" or "not measured".


class Figures:
    """Raises KeyError for what was not measured, or what we got wrong.

    A peer's time counts even if its result is wrong, since that is to our cost.
    """

    def __init__(self, results: Json) -> None:
        self._cases = results

    def record(self, case: str, who: str = "tosavk") -> Json:
        record: Json = self._cases[case][who]
        if "failed" in record or ("wrong" in record and who not in PEERS):
            raise KeyError(who)
        return record

    def us(self, case: str, who: str = "tosavk") -> float:
        return float(self.record(case, who)["us"])

    def speedup(self, case: str, *peers: str) -> float:
        """Over the fastest of the peers."""
        return min(self.us(case, peer) for peer in peers) / self.us(case)

    def over_vulkan_peers(self, case: str) -> float | None:
        """None if neither runs the network."""
        records = [self._cases[case][who] for who in vulkan_peers_of(cases.Case.parse(case))]
        times = [record["us"] for record in records if "failed" not in record]
        return min(times) / self.us(case, "transfers") if times else None

    def share_of_copy(self, case: str) -> float:
        copy = cases.STREAM_CASES[0]
        copiers = [who for who, record in self._cases[copy].items() if "us" in record]
        return min(self.us(copy, who) for who in copiers or ["tosavk"]) / self.us(case)

    def ratio(self, case: str, above: str, below: str) -> float:
        return float(self.record(case)[above] / self.record(case)[below])

    def load_memory(self, case: str) -> float:
        return float(self.record(case)["host_bytes"] / (2 * self.record(case)["file_bytes"] + 300e6))


def _some(values: list[float]) -> list[float]:
    if not values:
        raise KeyError("no case")
    return values


def judge(results: Json, drawn: Sequence[str] = (), without: str = "") -> list[Verdict]:
    f, verdicts = Figures(results), []

    def target(what: str, side: str, limit: float, figure: Callable[[], float]) -> None:
        try:
            value = figure()
            met = value >= limit if side == "at least" else value <= limit
            verdicts.append(Verdict(what, f"{side} {limit:g}", f"{value:.2f}", "met" if met else "missed"))
        except KeyError:
            verdicts.append(Verdict(what, f"{side} {limit:g}", "", "not measured"))

    def at_least(what: str, limit: float, figure: Callable[[], float]) -> None:
        target(what, "at least", limit, figure)

    def at_most(what: str, limit: float, figure: Callable[[], float]) -> None:
        target(what, "at most", limit, figure)

    def over(names: Sequence[str], *peers: str) -> list[float]:
        return _some([f.speedup(name, *peers) for name in names])

    def mean_and_worst(what: str, names: Sequence[str], peer: str, mean: float, worst: float) -> None:
        at_least(f"{what}, geometric mean", mean, lambda: geometric_mean(over(names, peer)))
        at_least(f"{what}, worst", worst, lambda: min(over(names, peer)))

    def over_vulkan_peers() -> float:
        return min(_some([ratio for name in cases.FP16_NETWORKS if (ratio := f.over_vulkan_peers(name))]))

    def int8_gain(name: str) -> float:
        return f.us(name.replace("int8", "fp16")) / f.us(name)

    networks = cases.CLASSIC_NETWORKS
    small = [name for name in networks if name.endswith("fp16-b1")]
    mean_and_worst("The 18 FP16 networks over torch.compile", cases.FP16_NETWORKS, "compile", 1, 0.7)
    mean_and_worst("Held-out networks over torch.compile", cases.HELD_OUT_NETWORKS, "compile", 1.2, 0.7)
    enough = drawn if len(drawn) >= _LEAST_DRAWN else ()
    mean_and_worst(f"{_LEAST_DRAWN} or more drawn networks over the CUDA graph", enough, "graph", 1.3, 0.7)
    mean_and_worst(
        "The 8 FP32 networks over torch.compile", cases.FP32_NETWORKS, "compile", *_FP32_OF_RELEASE_0_1
    )
    mean_and_worst("The first 16 networks over the CUDA graph", networks, "graph", 1.2, 0.5)
    lead = 2 if "matrix" in without.split(",") else 4
    at_least("Networks over the faster of ncnn and ONNX Runtime, worst", lead, over_vulkan_peers)
    at_least("Attention over PyTorch's flash kernel, worst", 0.6, lambda: min(over(cases.ATTENTION, "graph")))
    at_least("LSTM line reader over the CUDA graph", 0.8, partial(f.speedup, cases.LINE_READER, "graph"))
    at_least("FP16 networks at batch 1 over eager, worst", 4, lambda: min(over(small, "eager")))

    fp16, ggml = [f"linear-fp16-{sizes}" for sizes in cases.PRODUCTS], ("ggml", "ggml-khr")
    fp32, int8 = ([f"linear-{t}-{sizes}" for sizes in cases.LARGE_PRODUCTS] for t in ("fp32", "int8"))
    at_least(
        "FP16 products over ggml's best, geometric mean", 1.15, lambda: geometric_mean(over(fp16, *ggml))
    )
    at_least("FP16 products over ggml's best, worst", 0.9, lambda: min(over(fp16, *ggml)))
    for name, gain in zip(fp16, (1.2, 1.4), strict=False):
        at_least(
            f"FP16 product of {name.split('-')[-1]} over ggml's best", gain, partial(f.speedup, name, *ggml)
        )
    at_least("FP32 products over cuBLAS, worst", 0.8, lambda: min(over(fp32, "graph")))
    at_least("INT8 products over our FP16, worst", 1.5, lambda: min(map(int8_gain, int8)))
    at_least("INT8 ResNet-50 over our FP16", 1.2, lambda: int8_gain(cases.INT8_NETWORK))

    quantized = cases.QUANTIZED
    at_least("Quantized product over ggml's Q8_0", 0.95, lambda: f.speedup(quantized, "ggml"))
    at_most("Quantized product, dispatches", 1, lambda: f.record(quantized)["dispatches"])
    at_most(
        "Quantized product, device constants over the file",
        1.05,
        lambda: f.ratio(quantized, "constant_bytes", "file_bytes"),
    )
    for name in cases.STREAM_CASES[1:]:
        at_least(
            f"{name.split('-')[0].capitalize()}, share of copy bandwidth",
            0.75,
            partial(f.share_of_copy, name),
        )

    def submit_growth() -> float:
        figures = f.record(cases.LATENCY, "bare")
        return float(figures["submit_long_us"] / figures["submit_tiny_us"])

    def load_share() -> float:
        return float(f.record(cases.LOAD)["cold"]["load_ms"] / f.record(cases.LOAD)["torch_compile_ms"])

    at_most("Tiny graph's time over a bare dispatch", 1.5, lambda: f.record(cases.LATENCY, "bare")["ratio"])
    at_most("Host cost of submit, 500 dispatches over one", 1.5, submit_growth)
    at_most("Cold load of ResNet-50 over torch.compile's time", 0.1, load_share)
    at_most("Kernels compiled with a warm cache", 0, lambda: f.record(cases.LOAD)["warm"]["kernels_compiled"])
    every = [*networks, cases.INT8_NETWORK]
    at_most(
        "Arena over peak live bytes, worst",
        1.25,
        lambda: max(f.ratio(n, "arena_bytes", "peak_live_bytes") for n in every),
    )
    at_most(
        "Host memory at load over twice the file plus 300 MB, worst",
        1,
        lambda: max(map(f.load_memory, every)),
    )
    return verdicts
