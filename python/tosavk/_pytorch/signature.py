"""Between a module's nested arguments and results, and the flat, named tensors of a graph."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import torch

from ..errors import ExportError, InputError

Inputs: TypeAlias = torch.Tensor | Sequence[Any] | Mapping[str, Any]
DynamicShapes: TypeAlias = Mapping[str, Any] | Sequence[Any]

_Setting: TypeAlias = bool | int | float | str


class Call:
    """One call of a module: its tensors by name, in the order of `forward`'s parameters."""

    def __init__(self, module: torch.nn.Module, inputs: Inputs) -> None:
        positional: Sequence[Any] = ()
        keywords: Mapping[str, Any] = {}
        if isinstance(inputs, Mapping):
            keywords = inputs
        else:
            positional = (inputs,) if isinstance(inputs, torch.Tensor) else tuple(inputs)
        for index, value in enumerate(positional):
            _require_tensors(value, f"input {index}", settings=False)
        for name, value in keywords.items():
            _require_tensors(value, f"input {name!r}", settings=True)

        self._signature = inspect.signature(module.forward)
        self._bound = self._signature.bind(*positional, **keywords)
        self._arguments, self._by_keyword = self._spread(self._bound.arguments), bool(keywords)
        found = [
            (name, leaf) for name, leaf in _leaves(self._arguments, "") if isinstance(leaf, torch.Tensor)
        ]
        self.names = _distinct([name for name, _ in found], taken=[])
        self.tensors = [tensor for _, tensor in found]

    def _spread(self, by_parameter: Mapping[str, Any]) -> dict[str, Any]:
        """With an entry for each item of `*args` and `**kwargs`."""
        in_order: dict[str, Any] = {}
        for name, value in by_parameter.items():
            kind = self._signature.parameters[name].kind if name in self._signature.parameters else None
            if kind is inspect.Parameter.VAR_POSITIONAL:
                in_order |= {f"{name}_{index}": item for index, item in enumerate(value or ())}
            else:
                in_order |= (value or {}) if kind is inspect.Parameter.VAR_KEYWORD else {name: value}
        return in_order

    def dims(self, dynamic_shapes: DynamicShapes) -> list[Any]:
        """For each tensor, what `dynamic_shapes`, as torch.export takes it, says of its axes."""
        if isinstance(dynamic_shapes, Mapping):
            by_name = self._spread(dynamic_shapes)
        elif not isinstance(dynamic_shapes, list | tuple):
            raise TypeError(f"dynamic_shapes is a {type(dynamic_shapes).__name__}, not a dict or a tuple")
        elif len(dynamic_shapes) == len(self._bound.arguments):
            by_name = self._spread(dict(zip(self._bound.arguments, dynamic_shapes, strict=True)))
        else:
            raise InputError(f"dynamic_shapes needs an entry for each of {[*self._bound.arguments]}")
        return list(_dims(self._arguments, by_name, "dynamic_shapes"))

    def make(self, module: torch.nn.Module, tensors: Sequence[torch.Tensor]) -> Any:
        """Calls `module` with other tensors in the same places."""
        arguments = _refilled(self._arguments, iter(tensors))
        return module(**arguments) if self._by_keyword else module(*arguments.values())


class FlatModule(torch.nn.Module):
    """Takes the tensors of `call` by position, and returns a tuple of tensors, with floats in FP32."""

    def __init__(self, module: torch.nn.Module, call: Call) -> None:
        super().__init__()
        self.module = module
        self.input_names = call.names
        self._call = call

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.named_results(tensors).values())

    def named_results(self, tensors: Sequence[torch.Tensor]) -> dict[str, torch.Tensor]:
        # Copies, because a module may change its inputs in place.
        result = self._call.make(self.module, [tensor.clone() for tensor in tensors])
        top = result if _items(result) is not None else (result,)
        found = [
            (f"output_{name}" if name[0].isdigit() and _is_plain_sequence(top) else name, _output(name, leaf))
            for name, leaf in _leaves(top, "")
            if leaf is not None and not _is_cache(leaf)
        ]
        if not found:
            raise ExportError("the module returns no tensor")
        names = _distinct([name for name, _ in found], taken=self.input_names)
        return dict(zip(names, (tensor for _, tensor in found), strict=True))


def _is_plain_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) and not hasattr(value, "_fields")


def _items(value: Any) -> list[tuple[Any, Any]] | None:
    """The keys and values of a container, or None for anything else."""
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    if dataclasses.is_dataclass(value) and not _is_cache(value):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    return None


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if (items := _items(value)) is None:
        yield path or "_", value
    for key, item in items or ():
        yield from _leaves(item, f"{path}.{key}" if path else str(key))


def _dims(value: Any, dims: Any, path: str) -> Iterator[Any]:
    """`dims` is nested as `value` is. What it leaves out is fixed."""
    if isinstance(value, torch.Tensor):
        yield dims
    elif (items := _items(value)) is not None:
        keys = [key for key, _ in items]
        given = [] if dims is None else _items(dims)
        if isinstance(dims, list | tuple) and len(dims) == len(keys):
            given = list(zip(keys, dims, strict=True))
        if given is None or any(key not in keys for key, _ in given):
            raise InputError(f"{path} must have entries for {keys}, but is {dims!r}")
        for key, item in items:
            yield from _dims(item, dict(given).get(key), f"{path}[{key!r}]")


def _refilled(value: Any, tensors: Iterator[torch.Tensor]) -> Any:
    if (items := _items(value)) is None:
        return next(tensors) if isinstance(value, torch.Tensor) else value
    filled = {key: _refilled(item, tensors) for key, item in items}
    container: Callable[..., Any] = type(value)
    if _is_plain_sequence(value):
        return container(filled.values())
    return (
        filled if isinstance(value, Mapping) and not dataclasses.is_dataclass(value) else container(**filled)
    )


def _require_tensors(value: Any, what: str, *, settings: bool) -> None:
    for _, leaf in _leaves(value, ""):
        if not (leaf is None or isinstance(leaf, torch.Tensor) or (settings and isinstance(leaf, _Setting))):
            verb = "is" if leaf is value else "holds"
            raise TypeError(f"{what} {verb} a {type(leaf).__name__}, not a torch.Tensor")


def _is_cache(value: Any) -> bool:
    """Hugging Face's caches have no common base, but all are named so."""
    return any(base.__name__.endswith("Cache") for base in type(value).__mro__)


def _output(name: str, value: Any) -> torch.Tensor:
    if isinstance(value, bool | int | float | torch.SymInt | torch.SymFloat | torch.SymBool):
        value = torch.tensor(value)
    if not isinstance(value, torch.Tensor):
        raise ExportError(f"result {name} is a {type(value).__name__}, not a tensor or a container of them")
    if value.is_complex():
        value = torch.view_as_real(value.resolve_conj())
    return value.float() if value.is_floating_point() else value


def _distinct(names: list[str], *, taken: list[str]) -> list[str]:
    """A graph cannot have one name for two tensors."""
    used = list(taken)
    for name in names:
        while name in used:
            name += "_"
        used.append(name)
    return used[len(taken) :]
