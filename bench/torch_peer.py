"""PyTorch as a peer: eager, as a CUDA graph, and through torch.compile with a graph."""

import functools
import time
from collections.abc import Callable

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from bench import networks
from bench.cases import Case
from bench.operands import checked_part, network_inputs, operands
from bench.worker import Json, serve, time_calls

Call = Callable[[], torch.Tensor]

# Without CUDA the times mean little, but the results are still an oracle.
CUDA = torch.cuda.is_available()
DEVICE = "cuda" if CUDA else "cpu"


def _wait() -> None:
    if CUDA:
        torch.cuda.synchronize()


def _captured(call: Call) -> Call:
    if not CUDA:
        return call
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    _wait()
    with torch.cuda.stream(stream):
        call()
    _wait()
    with torch.cuda.graph(graph, stream=stream):
        result = call()

    def replay() -> torch.Tensor:
        graph.replay()
        return result

    return replay


@functools.cache
def _network(case: Case) -> tuple[torch.nn.Module, list[torch.Tensor]]:
    """With its inputs, and with channels last wherever there is a picture."""
    network = networks.build(case).to(DEVICE, torch.float16 if case.dtype == "fp16" else torch.float32)
    inputs = [torch.from_numpy(array).to(DEVICE) for array in network_inputs(case)]
    if layout := {4: torch.channels_last, 5: torch.channels_last_3d}.get(inputs[0].ndim):
        inputs[0] = inputs[0].contiguous(memory_format=layout)
        for parameter in network.parameters():
            if parameter.ndim == inputs[0].ndim:
                parameter.data = parameter.data.to(memory_format=layout)
    return network, inputs


def _network_call(case: Case, compiled: bool) -> Call:
    network, inputs = _network(case)
    return functools.partial(torch.compile(network, dynamic=False) if compiled else network, *inputs)


def _attention_call(case: Case) -> Call:
    inputs = [torch.from_numpy(array).to(DEVICE) for array in network_inputs(case)]
    attend = networks.build(case)

    def once() -> torch.Tensor:
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            return attend(*inputs)

    return once


def _kernel_call(case: Case) -> Call:
    if case.kind == "attention":
        return _attention_call(case)
    x, *weights = (torch.from_numpy(array).to(DEVICE) for array in operands(case))
    if case.kind != "product":
        once: Call = {
            "copy": x.clone,
            "transpose": x.T.contiguous,
            "softmax": lambda: x.softmax(1),
            "layernorm": lambda: torch.nn.functional.layer_norm(x, x.shape[1:], *weights),
        }[case.work]
    elif case.dtype == "int8":
        once = functools.partial(torch._int_mm, x, weights[0].T)
    elif case.dtype == "fp16" and CUDA:
        once = functools.partial(torch.mm, x, weights[0].T, out_dtype=torch.float32)
    else:
        once = functools.partial(torch.mm, x.float(), weights[0].T.float())
    return once


def _chain(once: Call, repeats: int) -> Call:
    def chain() -> torch.Tensor:
        for _ in range(repeats - 1):
            once()
        return once()

    return chain


class Peer:
    """Its steps are apart so that those that time the GPU, such as cuDNN's search, can run alone."""

    def __init__(self) -> None:
        self._sources: dict[tuple[str, str], Call] = {}  # A graph does not keep its inputs alive.
        self._calls: dict[tuple[str, str], Call] = {}

    def prepare(self, case: str, mode: str) -> Json:
        parsed = Case.parse(case)
        call = _network_call(parsed, mode == "compile") if parsed.is_network else _kernel_call(parsed)
        self._sources[case, mode] = _chain(call, parsed.repeats)
        # Loads cuDNN and cuBLAS while other workers load too.
        warm = torch.ones(8, 8, 8, 8, device=DEVICE)
        torch.conv2d(warm, warm) @ warm[..., :1, :]
        return {
            "version": f"PyTorch {torch.__version__} on {torch.cuda.get_device_name() if CUDA else 'CPU'}"
        }

    def first_call(self, case: str, mode: str) -> Json:
        start = time.perf_counter()
        self._sources[case, mode]()
        _wait()
        return {"ms": (time.perf_counter() - start) * 1000}

    def run(self, case: str, mode: str, output: str) -> Json:
        source = self._sources[case, mode]
        self._calls[case, mode] = call = source if mode == "eager" else _captured(source)
        np.save(output, checked_part(Case.parse(case), call().cpu().numpy()))
        torch.cuda.empty_cache()  # cuDNN's search takes gigabytes.
        return {}

    def time(self, case: str, mode: str, seconds: float) -> Json:
        call = self._calls[case, mode]

        def call_and_wait() -> None:
            call()
            _wait()

        return time_calls(call_and_wait, seconds)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    serve(Peer())
