"""The processes that hold the cases: tosavk's with the argument `tosavk`, and else PyTorch's."""

import importlib
import string
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from bench.operands import Array
from bench.operators.table import CASES, Case, Operand, draw
from bench.worker import Json, serve, time_calls

_OPSET = 26
_SAMPLED = 500


def _constant(value: Any) -> Array:
    array = np.asarray(draw(value) if isinstance(value, Operand) else value)
    return array.astype("f4") if array.dtype == "f8" else array


def onnx_file(case: Case) -> tuple[bytes, list[Array]]:
    """With its inputs."""
    from onnx import ValueInfoProto, helper, numpy_helper

    names = ["" if operand is None else f"x{i}" for i, operand in enumerate(case.operands)]
    given = {name: operand for name, operand in zip(names, case.operands, strict=True) if name}
    inputs = {k: draw(v) for k, v in given.items() if isinstance(v, Operand) and not v.is_weight}
    results = [f"y{i}" for i in range(case.outputs)]
    graph = helper.make_graph(
        [helper.make_node(case.name.split()[0], names, results, **case.attributes)],
        case.name,
        [
            helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
            for k, v in inputs.items()
        ],
        [ValueInfoProto(name=name) for name in results],
        [numpy_helper.from_array(_constant(v), k) for k, v in given.items() if k not in inputs],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", _OPSET)])
    return model.SerializeToString(), [*inputs.values()]


def _sample(flat: Any) -> Json:
    return {"sample": flat[:: len(flat) // _SAMPLED | 1].tolist()}


class Contestant:
    def __init__(self) -> None:
        self.calls: dict[str, Callable[[], Any]] = {}  # Each waits for the device.

    def time(self, name: str, seconds: float) -> Json:
        return time_calls(self.calls[name], seconds)


class Tosavk(Contestant):
    def __init__(self) -> None:
        import tosavk

        super().__init__()
        self._device, self._load = tosavk.Device(), tosavk.load

    def prepare(self, name: str) -> Json:
        file, arrays = onnx_file(CASES[name])
        model = self._load(file, self._device)
        inputs = [self._device.tensor(x, "int64" if x.dtype == "i8" else None) for x in arrays]
        self.calls[name] = lambda: model.submit(*inputs).wait()
        return _sample(self.calls[name]()[0].numpy().ravel()) | {"dispatches": len(model.plan.dispatches)}


class PyTorch(Contestant):
    def __init__(self) -> None:
        import torch

        super().__init__()
        warnings.simplefilter("ignore")
        torch.set_grad_enabled(False)
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        self._names = {
            "torch": torch,
            "real": torch.view_as_real,
            "F": torch.nn.functional,
            "vision": importlib.import_module("torchvision.ops"),
        }

    def prepare(self, name: str) -> Json:
        case, torch = CASES[name], self._names["torch"]
        # Without CUDA the times mean little, but the results are still an oracle.
        device = "cuda" if torch.cuda.is_available() else "cpu"
        wait = getattr(torch, device).synchronize
        tensors = [
            torch.from_numpy(draw(each)).to(device) for each in case.operands if isinstance(each, Operand)
        ]
        function = eval(
            f"lambda {', '.join(string.ascii_lowercase[: len(tensors)])}: {case.peer}", self._names
        )
        self.calls[name] = lambda: (function(*tensors), wait())
        results = function(*tensors)
        return _sample((results if torch.is_tensor(results) else results[0]).flatten())


if __name__ == "__main__":
    serve(Tosavk() if sys.argv[1] == "tosavk" else PyTorch())
