"""Chooses the form of each weight, and writes each once to the file that the graph names."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from transformers.pytorch_utils import Conv1D

import onnx

from ..._runtime.arrays import Array, as_array
from ...errors import UnsupportedError
from .._sources.blocks import Blocks, can_quantize, quantize, quantized_bytes, restore
from .._sources.checkpoints import Weight

# A smaller weight stays FP32, and a shorter table, such as one of positions, is not quantized.
_LEAST_WEIGHTS, _LEAST_TABLE_ROWS = 4096, 8192
# A model under this width loses more to four bits, and its speed hardly depends on its bytes.
_LEAST_ROBUST_WIDTH = 2048
_ALIGNMENT = 64


@dataclass(frozen=True)
class Form:
    """How a weight is stored."""

    shape: tuple[int, ...]
    dtype: torch.dtype  # If it is not quantized.
    bits: int | None = None
    is_transposed: bool = False  # Whether it is summed along its last axis but one, and so stored transposed.
    given_bytes: int | None = None  # If the checkpoint has it in blocks already.

    @property
    def nbytes(self) -> int:
        if self.given_bytes:
            return self.given_bytes
        if not self.bits:
            return math.prod(self.shape) * int(self.dtype.itemsize)
        return quantized_bytes(_swapped(self.shape) if self.is_transposed else self.shape, self.bits)


def choose_forms(
    stepper: Any, used: Collection[str], given: Mapping[str, int], weights: str | None, dtype: str
) -> dict[str, Form]:
    """For each parameter and buffer that is `used`. The importer decides which small ones may be narrow.

    `given` has the bytes of those that the checkpoint holds in blocks.
    """
    tensors = dict(stepper.named_parameters()) | dict(stepper.named_buffers())
    names = {tensor: name for name, tensor in tensors.items() if name in used}
    forms = {name: Form(tuple(tensor.shape), tensor.dtype) for tensor, name in names.items()}
    for module in stepper.modules():
        is_table = isinstance(module, torch.nn.Embedding)
        has_matrix = is_table or isinstance(module, torch.nn.Linear | Conv1D)
        is_transposed = isinstance(module, Conv1D) or getattr(module, "is_transposed", False)
        for weight in module.parameters(recurse=False):
            # Three axes are those of experts' matrices.
            is_matrix = weight.ndim == 2 if has_matrix else weight.ndim == 3 and weight.shape[1] > 1
            if weight not in names or not is_matrix or weight.numel() < _LEAST_WEIGHTS:
                continue
            name, shape = names[weight], tuple(weight.shape)
            stored = _swapped(shape) if is_transposed else shape
            if weights and can_quantize(stored) and not (is_table and shape[0] < _LEAST_TABLE_ROWS):
                bits = 8 if weights == "int8" else _choose_few_bits(stepper.model, weight, stored)
                forms[name] = Form(shape, getattr(torch, dtype), bits, is_transposed)
            elif not forms[name].bits:
                forms[name] = Form(shape, getattr(torch, dtype))
    for name in given.keys() & forms.keys():
        forms[name] = Form(forms[name].shape, torch.int8, given_bytes=given[name])
    return forms


def _choose_few_bits(model: Any, weight: torch.Tensor, shape: tuple[int, ...]) -> int:
    """Four, and more where errors cost most. Matrices that read one input get the same, and so one kernel."""
    if weight is model.get_output_embeddings().weight:
        return 6
    rows, terms = shape[-2:]
    projects_down = terms > rows == model.get_input_embeddings().embedding_dim
    return 5 if projects_down and rows < _LEAST_ROBUST_WIDTH else 4


def _swapped(shape: tuple[int, ...]) -> tuple[int, ...]:
    return *shape[:-2], shape[-1], shape[-2]


class Writer:
    """Appends weights to `file`, and defines them in `graph`."""

    def __init__(self, file: BinaryIO, graph: onnx.GraphProto, forms: Mapping[str, Form]) -> None:
        self.waiting = dict(forms)
        self.nodes: list[onnx.NodeProto] = []  # They belong before those of the graph.
        # Gives each weight that was quantized here as the file has it.
        self.quantized: dict[str, Callable[[], Weight]] = {}
        self._file, self._graph = file, graph
        self._starts: dict[str, int] = {}

    def write(self, name: str, weight: Weight, importance: Array | None = None) -> None:
        """Does nothing for a weight that is not waiting. `importance` is as in `quantize`."""
        if not (form := self.waiting.pop(name, None)):
            return
        if isinstance(weight, Blocks):
            self.nodes += restore(name, weight, self._store)
        elif form.bits:
            self._quantize(name, weight, form, importance)
        else:
            stored = weight.detach().to(form.dtype)
            if form.dtype == torch.float16 and not all(end.isfinite() for end in stored.aminmax()):
                raise UnsupportedError(f'{name} does not fit in FP16; try dtype="float32"')
            self._store(name, as_array(stored.contiguous(), name))

    def _quantize(self, name: str, weight: torch.Tensor, form: Form, importance: Array | None) -> None:
        assert form.bits
        matrix, stored = (weight.mT, f"{name}.transposed") if form.is_transposed else (weight, name)
        try:
            blocks = quantize(matrix.contiguous(), form.bits, importance)
        except ValueError as error:
            raise UnsupportedError(f"{name} cannot be quantized: {error}") from error
        self.nodes += restore(stored, blocks, self._store)
        if form.is_transposed:
            order = _swapped(tuple(range(weight.ndim)))
            self.nodes.append(onnx.helper.make_node("Transpose", [stored], [name], perm=order))
        layout = {
            part: (x.dtype, self._starts[f"{stored}.{part}"], x.shape) for part, x in blocks.arrays.items()
        }

        def read() -> Weight:
            kept = Blocks(**{part: self._mapped(*place) for part, place in layout.items()})
            return torch.from_numpy(kept.dequantize()).mT if form.is_transposed else kept

        self.quantized[name] = read

    def _mapped(self, dtype: Any, start: int, shape: tuple[int, ...]) -> Array:
        return np.asarray(np.memmap(self._file.name, dtype, "r", start, shape))

    def _store(self, name: str, array: Array) -> None:
        self._file.write(bytes(-self._file.tell() % _ALIGNMENT))
        start = self._starts[name] = self._file.tell()
        self._file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        tensor = self._graph.initializer.add(
            name=name,
            dims=array.shape,
            data_type=onnx.helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=onnx.TensorProto.EXTERNAL,
        )
        for key, value in (
            ("location", Path(self._file.name).name),
            ("offset", start),
            ("length", array.nbytes),
        ):
            tensor.external_data.add(key=key, value=str(value))
