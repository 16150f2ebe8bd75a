"""Finds the layers that repeat an earlier one with other weights, so that only one of a kind need be traced.

A step is run on fake tensors, and its operators are recorded. Two layers are of a kind if they apply the same
operators, with the same numbers, to their input, to tensors that only they use, and to the very same tensors
from outside. A layer from which anything but its output escapes is a kind of its own.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from .stepper import Stepper

EXAMPLE_TOKENS = 5

# Gets a layer's name, the layer as a function of its input alone, and that input. Gives the layer's output.
Wrapper: TypeAlias = Callable[[str, Callable[[torch.Tensor], Any], torch.Tensor], Any]


@dataclass(frozen=True)
class Repeat:
    original: str  # The first layer of its kind.
    names: dict[str, str]  # Its parameters, buffers and state, by those that the original has in their place.
    further_results: int | None  # How many follow its output in a tuple, all unused. None for no tuple.

    def result(self, output: torch.Tensor) -> Any:
        return output if self.further_results is None else (output, *[None] * self.further_results)


Repeats: TypeAlias = Mapping[str, Repeat]


def own_names(repeats: Repeats) -> set[str]:
    return {name for repeat in repeats.values() for name in repeat.names.values()}


def map_output(function: Callable[[torch.Tensor], torch.Tensor], result: Any) -> Any:
    return (function(result[0]), *result[1:]) if isinstance(result, tuple) else function(result)


@contextmanager
def wrapping(stepper: Stepper, layers: Iterable[str], wrapper: Wrapper) -> Iterator[None]:
    def call(name: str, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if args:
            return wrapper(name, lambda x: forward(x, *args[1:], **kwargs), args[0])
        if (hidden := kwargs.pop("hidden_states", None)) is None:
            return forward(**kwargs)
        return wrapper(name, lambda x: forward(hidden_states=x, **kwargs), hidden)

    with ExitStack() as stack:
        for name in layers:
            layer = stepper.get_submodule(name)
            stack.enter_context(mock.patch.object(layer, "forward", partial(call, name, layer.forward)))
        yield


def find_repeats(stepper: Stepper, context: int) -> Repeats:
    recorder = _Recorder()
    with stepper.faked():
        state, words = stepper.blank_state(context), stepper.words([0] * EXAMPLE_TOKENS)
        with wrapping(stepper, _listed(stepper.model, "model"), recorder.run_layer), recorder:
            torch.func.functional_call(stepper, state, words)

    named = dict(stepper.named_parameters()) | dict(stepper.named_buffers()) | state
    names = {id(tensor): name for name, tensor in named.items()}
    # A mask that the model has built may be all that tells a layer with a window from one without.
    built = named.keys() - stepper.state_dict().keys()

    def describe(tensor: torch.Tensor) -> Hashable:
        name = names[id(tensor)]
        return tensor.shape, tensor.dtype, name in state, name in built and hash(tensor.numpy().tobytes())

    originals: dict[Hashable, tuple[str, list[str]]] = {}
    repeats = {}
    for layer, (further, operators, tensors) in recorder.signatures(names).items():
        own = [names[id(tensor)] for tensor in tensors]
        original, theirs = originals.setdefault((further, operators, *map(describe, tensors)), (layer, own))
        if original != layer:
            repeats[layer] = Repeat(original, dict(zip(theirs, own, strict=True)), further)
    return repeats


def _listed(module: torch.nn.Module, path: str) -> Iterator[str]:
    """The members of its outermost lists."""
    for name, child in module.named_children():
        if isinstance(module, torch.nn.ModuleList):
            yield f"{path}.{name}"
        else:
            yield from _listed(child, f"{path}.{name}")


class _Signature(NamedTuple):
    further_results: int | None  # As in Repeat.
    operators: Hashable
    own_tensors: list[torch.Tensor]  # In the order of their first use.


class _Use(NamedTuple):
    tensor: torch.Tensor
    version: int  # Which counts the writes to it.


class _Recorder(TorchDispatchMode):
    """It keeps every tensor that it sees, so that no two have one id."""

    def __init__(self) -> None:
        super().__init__()
        self._layer: str | None = ""  # Empty outside all layers, and None while nothing is recorded.
        self._operators: dict[str, list[Any]] = defaultdict(list)  # Each is followed by its arguments.
        self._made: dict[str, list[torch.Tensor]] = defaultdict(list)
        self._results: dict[str, Any] = {}
        self._calls = Counter[str]()

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if self._layer is not None and func.namespace != "prim":
            leaves = [*tree_leaves((args, kwargs)), *(kwargs or ())]
            if func is torch.ops.aten.lift_fresh.default:  # The model wrote `torch.tensor`.
                with _disable_current_modes():
                    leaves = [args[0].dtype, args[0].tolist()]
            uses = (_Use(x, x._version) if isinstance(x, torch.Tensor) else repr(x) for x in leaves)
            self._operators[self._layer] += [func, *uses]
            if not func._schema.is_mutable:
                self._made[self._layer] += [x for x in tree_leaves(result) if isinstance(x, torch.Tensor)]
        return result

    def run_layer(self, layer: str, forward: Callable[[torch.Tensor], Any], hidden: Any) -> Any:
        """Copies its input and its output, since the model may use those elsewhere too."""
        if self._layer or not isinstance(hidden, torch.Tensor):
            return forward(hidden)
        self._calls[layer] += 1
        self._layer = None
        self._made[layer].append(hidden := hidden.clone())
        self._layer = layer
        result = forward(hidden)
        self._layer = None
        output = result[0] if isinstance(result, tuple) else result
        if isinstance(output, torch.Tensor) and (output.shape, output.dtype) == (hidden.shape, hidden.dtype):
            self._operators[layer].append(_Use(output, output._version))
            self._results[layer], result = result, map_output(torch.clone, result)
        self._layer = ""
        return result

    def signatures(self, named: Mapping[int, str]) -> dict[str, _Signature]:
        """For each layer that could be repeated."""
        users = defaultdict(set)
        for layer, items in self._operators.items():
            for use in (item for item in items if isinstance(item, _Use)):
                users[id(use.tensor)].add(layer)
        found: dict[str, _Signature] = {}
        for layer, result in self._results.items():
            made = {id(tensor): index for index, tensor in enumerate(self._made[layer])}
            further = result[1:] if isinstance(result, tuple) else ()
            escapes = any(users[key] - {layer} for key in made)
            if self._calls[layer] > 1 or escapes or any(x is not None and id(x) not in made for x in further):
                continue
            own: dict[int, tuple[int, torch.Tensor]] = {}
            signature: list[Hashable] = [self._made[layer][0].shape]
            for item in self._operators[layer]:
                if not isinstance(item, _Use):
                    signature.append(item)
                elif (key := id(item.tensor)) in made:
                    signature.append(("made", made[key]))
                elif key in named and users[key] == {layer}:
                    signature.append(("own", own.setdefault(key, (len(own), item.tensor))[0]))
                else:
                    signature.append(("outside", key, item.version))
            count = len(further) if isinstance(result, tuple) else None
            found[layer] = _Signature(count, tuple(signature), [tensor for _, tensor in own.values()])
        return found
