"""Runs a copy of a module on its example, and captures it as an ONNX model."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import torch

from .._conversion.trials import Array, Expected, Trial
from ..errors import ExportError, InputError
from .dynamic_shapes import Shapes, TracedShapes
from .signature import Call, DynamicShapes, FlatModule, Inputs
from .state import StatefulModule, find_state
from .translation import translate

_ROUNDINGS = {"ceil", "floor", "floor_divide", "fmod", "frac", "remainder", "round", "sign", "trunc"}
# With which a module may well reject inputs that it was never meant to get.
_REJECTIONS = (RuntimeError, ValueError, IndexError, AssertionError, ZeroDivisionError)


class Capture:
    """`module` in evaluation mode on the CPU, for inputs that will be given to it as `floats`."""

    traced: TracedShapes  # With `dynamic_shapes`, once `to_onnx` has run.

    def __init__(
        self,
        module: torch.nn.Module,
        example_inputs: Inputs,
        floats: torch.dtype,
        dynamic_shapes: DynamicShapes | None = None,
    ) -> None:
        if not isinstance(module, torch.nn.Module):
            raise TypeError(f"the module is a {type(module).__name__}, not a torch.nn.Module")
        call = Call(module, example_inputs)
        self._floats = floats
        self._dims = None if dynamic_shapes is None else call.dims(dynamic_shapes)
        self._flat = FlatModule(_copy(module).eval().cpu().float(), call)
        self._inputs = self._prepared(call.tensors)
        with _plain_inference():
            try:
                results = self._first_results()
            except RuntimeError:
                if floats == torch.float32:
                    raise
                # A module that casts to the narrow type itself runs only with weights of that type.
                self._flat.to(floats)
                self._inputs = [t.to(floats) if t.is_floating_point() else t for t in self._inputs]
                results = self._first_results()
        self._runs = [_record(self._inputs, results)]

    def _first_results(self) -> dict[str, torch.Tensor]:
        """Also finds `state`: the buffers that the module updates, with their first values."""
        results = []
        self.state = find_state(
            self._flat.module, lambda: results.append(self._flat.named_results(self._inputs))
        )
        self._stateful = StatefulModule(self._flat, list(self.state))
        self._names = list(results[0])
        self._next_state = list(self.state.values())
        return self._next_results(self._inputs) if self.state else results[0]

    def _next_results(self, inputs: list[torch.Tensor]) -> dict[str, torch.Tensor]:
        """Each run goes on from the state that the one before it left."""
        if not self.state:
            return self._flat.named_results(inputs)
        tensors = self._stateful(*inputs, *self._next_state)
        self._next_state = list(tensors[len(self._names) :])
        return dict(zip(self._names, tensors, strict=False))

    def add_varied_run(self) -> None:
        """An example of zeros would let most wrong graphs pass, so PyTorch also gets noise in their place."""
        generator = torch.Generator().manual_seed(0)
        varied = [
            self._rounded(torch.rand(t.shape, generator=generator)).to(t.dtype) if _is_blank(t) else t
            for t in self._inputs
        ]
        # Only a second run shows whether state is kept.
        if self.state or any(map(_is_blank, self._inputs)):
            with _plain_inference(), suppress(*_REJECTIONS):
                self._runs.append(_record(varied, self._next_results(varied)))

    def batches(self, calibration: Iterable[Inputs]) -> Iterator[dict[str, Array]]:
        """The inputs of each batch, by name."""
        example, _ = self._runs[0]
        wanted, index = [[*array.shape] for array in example], -1
        for index, batch in enumerate(calibration):
            arrays = [_as_array(tensor) for tensor in self._prepared(Call(self._flat.module, batch).tensors)]
            if (given := [[*array.shape] for array in arrays]) != wanted:
                raise InputError(
                    f"calibration batch {index} has shapes {given}, but the example has {wanted}"
                )
            if not all(np.isfinite(array).all() for array in arrays):
                raise InputError(f"calibration batch {index} holds an infinity or a NaN, which INT8 cannot")
            pairs = zip(arrays, example, strict=True)
            yield dict(zip(self._flat.input_names, (a.astype(b.dtype) for a, b in pairs), strict=True))
        if index < 0:
            raise InputError("calibration holds no batch")

    def _prepared(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Copies, because the tracer takes one tensor given twice for one input."""
        copies = (t.detach().to("cpu", copy=True, memory_format=torch.contiguous_format) for t in tensors)
        return [self._rounded(t) if t.is_floating_point() else _narrow_enough(t) for t in copies]

    def _rounded(self, tensor: torch.Tensor) -> torch.Tensor:
        """PyTorch gets the values that the graph will get, but does not share in an overflow."""
        rounded = tensor.to(self._floats).float()
        return torch.where(rounded.isinf(), tensor.float(), rounded)

    def to_onnx(self) -> tuple[Any, list[Trial]]:
        """The ONNX model, and the trials that it must pass. The first is the example.

        Its last inputs and outputs are the old and the new `state`.
        """
        module = self._stateful if self.state else self._flat
        inputs, dims = (*self._inputs, *self.state.values()), self._dims and (tuple(self._dims),)
        trace = partial(torch.export.export, module, inputs, dynamic_shapes=dims, strict=False)
        with _plain_inference():
            result = translate(trace, self._flat.input_names, self._names, self.state)
        self._steps = _outputs_with_steps(result.exported_program.graph)[: len(self._names)]
        if self._dims:
            example = [tuple(tensor.shape) for tensor in self._inputs]
            self.traced = TracedShapes(result.exported_program, self._flat.input_names, self._dims, example)
        return result.model, [self._trial(*run) for run in self._runs]

    def trial_at(self, shapes: Shapes) -> Trial | None:
        """On the last run's inputs, repeated or cut to these shapes. None if the module rejects them."""
        pairs = zip(self._runs[-1][0], self._inputs, shapes, strict=True)
        inputs = [_resized(array, like, shape) for array, like, shape in pairs]
        with _plain_inference(), suppress(*_REJECTIONS):
            return self._trial(*_record(inputs, self._flat.named_results(inputs)))
        return None

    def _trial(self, inputs: list[Array], results: dict[str, Array]) -> Trial:
        pairs = zip(results.items(), self._steps, strict=True)
        return Trial(inputs, [Expected(*item, step) for item, step in pairs])


def _resized(array: Array, like: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """Values that the module has taken already, since others may be no valid tokens or masks."""
    tensor = torch.from_numpy(array)
    tensor = (torch.view_as_complex(tensor) if like.is_complex() else tensor).to(like.dtype)
    for axis, size in enumerate(shape):
        if size != tensor.shape[axis]:
            tensor = tensor.index_select(axis, torch.arange(size) % tensor.shape[axis])
    return tensor


def _record(
    inputs: list[torch.Tensor], results: dict[str, torch.Tensor]
) -> tuple[list[Array], dict[str, Array]]:
    return [*map(_as_array, inputs)], {name: tensor.numpy().copy() for name, tensor in results.items()}


def _is_blank(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_floating_point() and tensor.numel() > 1 and tensor.min() == tensor.max())


def _as_array(tensor: torch.Tensor) -> Array:
    real = torch.view_as_real(tensor).float() if tensor.is_complex() else tensor
    array: Array = (real.float() if real.is_floating_point() else real).numpy()
    return array


def _copy(module: torch.nn.Module) -> torch.nn.Module:
    # PyTorch refuses to copy a computed tensor, such as `weight_norm` leaves in a module.
    attributes = (value for part in module.modules() for value in vars(part).values())
    computed = {
        id(t): t.detach().clone() for t in attributes if isinstance(t, torch.Tensor) and not t.is_leaf
    }
    return copy.deepcopy(module, computed)


def _narrow_enough(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype == torch.int64 and not torch.equal(tensor.int().long(), tensor):
        raise ExportError("an int64 input holds a value past 32 bits, and the graph takes it as int32")
    return tensor


@contextmanager
def _plain_inference() -> Iterator[None]:
    """Without gradients, PyTorch's transformer layers would become one operator that nothing translates."""
    fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fast_path)


def _outputs_with_steps(graph: torch.fx.Graph) -> list[bool]:
    """For each output, whether a float's last bit can change it by much, as it can an argmax."""

    def holds_floats(node: torch.fx.Node) -> bool:
        value = node.meta.get("val")
        values = value if isinstance(value, list | tuple) else [value]
        return any(isinstance(item, torch.Tensor) and item.is_floating_point() for item in values)

    stepped: set[torch.fx.Node] = set()
    for node in graph.nodes:
        name = getattr(node.target, "__name__", "").partition(".")[0]
        is_step = name in _ROUNDINGS or node.kwargs.get("rounding_mode") or not holds_floats(node)
        if any(source in stepped or (is_step and holds_floats(source)) for source in node.all_input_nodes):
            stepped.add(node)
    return [node in stepped for node in graph.output_node().args[0]]
