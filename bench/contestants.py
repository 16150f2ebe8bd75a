"""One contestant on one case, behind the same few steps whoever it is."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from bench import operands
from bench.cases import NUMPY_TYPES, Case
from bench.operands import Array
from bench.staging import PEER_PACKAGES, export_folder, stage
from bench.worker import Json, Worker, WorkerError

TORCH_MODES = ("eager", "graph", "compile")
VULKAN_PEERS = ("ncnn", "ort")
PEERS = (*TORCH_MODES, "ggml", "ggml-khr", "bare", *VULKAN_PEERS)


def peers_of(case: Case, drawn: bool) -> tuple[str, ...]:
    if drawn:
        return ("graph",)
    match case.kind, case.dtype:
        case (("network" | "trained"), _):
            return () if case.dtype == "int8" else TORCH_MODES
        case "product", "fp16":
            return ("graph", "ggml", "ggml-khr")
        case "quantized", _:
            return ("ggml",)
        case "latency", _:
            return ("bare",)
    return () if case.work == "pointwise" else ("graph",)


def vulkan_peers_of(case: Case) -> tuple[str, ...]:
    return VULKAN_PEERS if (case.kind, case.dtype) == ("network", "fp16") else ()


class Contestant:
    form = ""  # In which it needs the case to be exported, if at all.

    def __init__(self, name: str, case: Case, folder: Path, options: argparse.Namespace) -> None:
        self.name, self.case, self.options = name, case, options
        self.folder = folder / case.name / name
        self.folder.mkdir(parents=True)
        self.record: Json = {}  # What goes into the results.
        self.result: Array | None = None
        self.worker: Worker | None = None

    @property
    def lacks_export(self) -> bool:
        return bool(self.form) and self.case.is_exported and not export_folder(self.case, self.form).is_dir()

    def prepare(self) -> None:
        """Whatever may run beside other contestants' preparations."""

    def run(self) -> None:
        """Sets `result`, with the GPU to itself."""

    def time(self, seconds: float) -> list[float]:
        """Microseconds for each call, which does the work `case.repeats` times."""
        raise NotImplementedError

    def ask(self, verb: str, **arguments: Any) -> Json:
        assert self.worker
        return self.worker.ask(verb, **arguments)

    def close(self) -> None:
        if self.worker:
            self.worker.close()

    def check(self, oracle: str, wanted: Array | None) -> None:
        if self.result is not None and wanted is not None:
            error = operands.relative_error(self.result, wanted)
            self.record.setdefault("errors", {})[oracle] = error if np.isfinite(error) else None
            if not error <= (bound := operands.bound(self.case)):
                self.record["wrong"] = f"differs from {oracle} by {error:.1e}, where {bound:g} is allowed"


class Tosavk(Contestant):
    """Its name is "tosavk", or says how it differs: "baseline", "transfers", "untuned" or "tuned"."""

    form = "tosa"
    expected: Array | None = None
    oracle = ""

    @property
    def cache(self) -> Path:
        """Only "tuned" ever finds a tuning store in its own."""
        return self.folder.parent.parent / (self.name if self.name in ("baseline", "tuned") else "pipelines")

    def load(self, model: Path, without: str, cache: Path, **environment: str) -> Json:
        runner = str(self.options.baseline) if self.name == "baseline" else "bench_runner"
        self.worker = Worker([runner], self.options.timeout, **environment)
        device, repeats = self.options.device, self.case.repeats
        return self.ask("load", model=model, device=device, without=without, cache=cache, repeats=repeats)

    def tune(self) -> None:
        """With the GPU to itself."""
        staged, options = stage(self.case, self.folder), self.options
        command = ["tosavk", "tune", str(staged.model), "--json", "--time", str(options.tune_seconds)]
        command += ["--cache", str(self.cache), "--device", options.device, "--without", options.without]
        start, timeout = time.monotonic(), options.tune_seconds + options.timeout
        self.record["tuning"] = json.loads(subprocess.check_output(command, timeout=timeout))
        self.record["tuning"]["seconds"] = time.monotonic() - start

    def _compute(self, inputs: list[Path]) -> Array:
        output = self.folder / "output.bin"
        dtype = self.ask("run", inputs=inputs, output=output)["dtype"]
        return operands.checked_part(self.case, np.fromfile(output, NUMPY_TYPES.get(dtype, dtype)))

    def prepare(self) -> None:
        staged, cache = stage(self.case, self.folder), self.cache
        self.expected = staged.expected
        self.oracle = "PyTorch in FP32" if self.case.is_exported else "the known answer"
        if staged.expected is None and self.options.check:
            try:
                self.load(staged.model, "fusion,matrix", cache)
                self.expected, self.oracle = self._compute(staged.inputs), "the unfused path"
            except WorkerError as error:
                self.record["wrong"] = f"the unfused path failed: {error}"
            finally:
                self.close()
        self.record |= self.load(staged.model, self.options.without, cache)
        self.result = self._compute(staged.inputs)

    def time(self, seconds: float) -> list[float]:
        answer = self.ask("time", seconds=seconds, transfers=self.name == "transfers")
        self.record["submit_us"] = float(np.median(answer["submit_us"]))
        return list(answer["us"])


class Peer(Contestant):
    """PyTorch or ggml. A process serves many cases, since each takes seconds to start."""

    def start(self, **environment: str) -> Worker:
        module = "bench.torch_peer" if self.name in TORCH_MODES else "bench.ggml_peer"
        if self.name == "ggml-khr":
            environment["GGML_VK_DISABLE_COOPMAT2"] = "1"
        self.worker = Worker([sys.executable, "-m", module], self.options.timeout, **environment)
        return self.worker

    def ask(self, verb: str, **arguments: Any) -> Json:
        return super().ask(verb, case=self.case.name, mode=self.name, **arguments)

    def prepare(self) -> None:
        self.record |= self.ask("prepare")

    def run(self) -> None:
        self.ask("run", output=self.folder / f"{self.name}.npy")
        self.result = np.load(self.folder / f"{self.name}.npy")

    def time(self, seconds: float) -> list[float]:
        return list(self.ask("time", seconds=seconds)["us"])


class VulkanPeer(Contestant):
    """ncnn or ONNX Runtime, in a process of its own. Each run uploads the inputs and downloads the result."""

    def __init__(self, name: str, case: Case, folder: Path, options: argparse.Namespace) -> None:
        super().__init__(name, case, folder, options)
        self.form = name

    def prepare(self) -> None:
        path = os.pathsep.join([str(PEER_PACKAGES), *sys.path])
        self.worker = Worker(
            [sys.executable, "-m", "bench.vulkan_peers"], self.options.timeout, PYTHONPATH=path
        )
        output = self.folder / "output.npy"
        self.record |= self.ask("load", case=self.case.name, peer=self.name, output=output)
        self.result = np.load(output)

    def time(self, seconds: float) -> list[float]:
        return list(self.ask("time", seconds=seconds)["us"])


class BareDispatch(Contestant):
    """One empty dispatch through Vulkan alone. Its program takes turns with a tiny graph of its own."""

    def time(self, seconds: float) -> list[float]:
        if "bare_us" not in self.record:
            environment = os.environ | {"TOSAVK_DEVICE": self.options.device}
            command = ["bench_latency", "--json"]
            self.record |= json.loads(
                subprocess.check_output(command, env=environment, timeout=self.options.timeout)
            )
        return [self.record["bare_us"]]
