"""ggml's Vulkan backend as a peer, through ctypes. TOSAVK_GGML names the prefix that holds llama.cpp."""

import ctypes
import functools
import os
from collections.abc import Callable
from ctypes import c_bool, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from bench.cases import Case
from bench.operands import BLOCK, Array, checked_part, operands
from bench.worker import Json, serve, time_calls

F32, F16, Q8_0 = 0, 1, 8
SUM_IN_F32 = 10


class InitParams(ctypes.Structure):
    _fields_ = [("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool)]


SIGNATURES: dict[str, list[Any]] = {
    "init": [c_void_p, InitParams],
    "version": [ctypes.c_char_p],
    "new_tensor_2d": [c_void_p, c_void_p, c_int, c_int64, c_int64],
    "mul_mat": [c_void_p, c_void_p, c_void_p, c_void_p],
    "mul_mat_set_prec": [None, c_void_p, c_int],
    "new_graph": [c_void_p, c_void_p],
    "build_forward_expand": [None, c_void_p, c_void_p],
    "graph_add_node": [None, c_void_p, c_void_p],
    "backend_vk_init": [c_void_p, c_size_t],
    "backend_alloc_ctx_tensors": [c_void_p, c_void_p, c_void_p],
    "backend_tensor_set": [None, c_void_p, c_void_p, c_size_t, c_size_t],
    "backend_tensor_get": [None, c_void_p, c_void_p, c_size_t, c_size_t],
    "backend_graph_compute": [c_int, c_void_p, c_void_p],
}


@functools.cache
def _library() -> ctypes.CDLL:
    prefix = Path(os.environ.get("TOSAVK_GGML", Path(__file__).resolve().parent.parent / "build/ggml"))
    if not (path := prefix / "lib/libggml-vulkan.so.0").exists():
        raise FileNotFoundError(f"no {path}; micromamba create -p {prefix} conda-forge::llama.cpp=9222")
    return ctypes.CDLL(str(path))


def ggml(name: str, *arguments: Any) -> Any:
    function = getattr(_library(), f"ggml_{name}")
    function.restype, *argument_types = SIGNATURES[name]
    function.argtypes = argument_types
    return function(*arguments)


def _q8_0(codes: Array, scales: Array) -> Array:
    blocks = np.empty(codes.shape[:2], [("scale", np.float16), ("codes", np.int8, BLOCK)])
    blocks["scale"], blocks["codes"] = scales[..., 0], codes
    return blocks


class Peer:
    def __init__(self) -> None:
        self._backend: int | None = None
        self._cases: dict[str, tuple[Callable[[], int], int, Array]] = {}

    def prepare(self, case: str, mode: str) -> Json:
        self._backend = self._backend or ggml("backend_vk_init", 0)
        parsed = Case.parse(case)
        left, right, *scales = operands(parsed)
        left_type = right_type = F16
        if scales:  # Its fastest quantized kernels take only an FP32 vector.
            left, left_type, right, right_type = left.astype(np.float32), F32, _q8_0(right, *scales), Q8_0
        context, depth = ggml("init", InitParams(1 << 20, None, True)), left.shape[1]
        weights = ggml("new_tensor_2d", context, right_type, depth, len(right))
        activations = ggml("new_tensor_2d", context, left_type, depth, len(left))
        product = ggml("mul_mat", context, weights, activations)
        ggml("mul_mat_set_prec", product, SUM_IN_F32)
        graph = ggml("new_graph", context)
        ggml("build_forward_expand", graph, product)
        for _ in range(parsed.repeats - 1):  # They share an output, so ggml puts barriers between them.
            ggml("graph_add_node", graph, product)
        if not ggml("backend_alloc_ctx_tensors", context, self._backend):
            raise MemoryError("ggml could not allocate the tensors")
        for tensor, array in (weights, right), (activations, left):
            ggml("backend_tensor_set", tensor, array.ctypes.data, 0, array.nbytes)
        compute = functools.partial(ggml, "backend_graph_compute", self._backend, graph)
        compute()  # Compiles its pipelines.
        self._cases[case] = compute, product, np.empty((len(left), len(right)), np.float32)
        return {"version": f"ggml {ggml('version').decode()}"}

    def run(self, case: str, mode: str, output: str) -> Json:
        _, product, result = self._cases[case]
        ggml("backend_tensor_get", product, result.ctypes.data, 0, result.nbytes)
        np.save(output, checked_part(Case.parse(case), result))
        return {}

    def time(self, case: str, mode: str, seconds: float) -> Json:
        return time_calls(self._cases[case][0], seconds)


if __name__ == "__main__":
    serve(Peer())
