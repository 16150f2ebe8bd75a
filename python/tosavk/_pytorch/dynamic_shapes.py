"""The shapes for which a module that was traced with `dynamic_shapes` is right.

Tracing follows one path through the module, and notes the conditions on sizes that it relied on. They are
lost on the way to ONNX, so each call is held to them here. Tracing also assumes, and does not note, that no
dynamic size is 0 or 1. Only a comparison with PyTorch shows whether those work.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeAlias

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils._sympy.printers import PythonPrinter

from ..errors import ExportError, InputError

Shapes: TypeAlias = list[tuple[int, ...]]  # Of all inputs, in order.
Sizes: TypeAlias = dict[str, int]  # By the names of tracing's symbols.
Small: TypeAlias = frozenset[tuple[str, int]]  # Those of them that are 0 or 1.

_SEARCHED = 128  # How far from the example a second size may be.


def _compiled(expression: sympy.Basic) -> Callable[[Sizes], Any]:
    """SymPy's own evaluation takes longer than a small model's run."""
    code = compile(PythonPrinter().doprint(expression), "<size>", "eval")
    scope = dict(SYMPY_INTERP)
    return lambda sizes: eval(code, scope, sizes)


def _expression(size: int | torch.SymInt) -> sympy.Expr:
    return sympy.Integer(size) if isinstance(size, int) else size.node.expr


@dataclass
class _Axis:
    place: tuple[int, int]  # The input, and its axis.
    name: str
    size: sympy.Expr
    least: int = 0
    most: float = float("inf")

    def of(self, shapes: Shapes) -> int:
        return shapes[self.place[0]][self.place[1]]


class TracedShapes:
    def __init__(
        self, program: torch.export.ExportedProgram, names: list[str], dims: Sequence[Any], example: Shapes
    ) -> None:
        """`dims` has, for each input, what `dynamic_shapes` says of it."""
        nodes = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
        tensors = [nodes[name].meta["val"] for name in program.graph_signature.user_inputs]
        self._ranks = [tensor.ndim for tensor in tensors]
        self._axes = [
            _Axis((index, axis), f"{names[index]}.shape[{axis}]", _expression(size))
            for index, tensor in enumerate(tensors)
            for axis, size in enumerate(tensor.shape)
        ]
        self._sizes = [_compiled(axis.size) for axis in self._axes]
        for axis in self._axes:
            _limit(axis, dims[axis.place[0]], program.range_constraints.get(axis.size))

        # Each symbol is read off an axis that is a multiple of it, plus a constant.
        self._sources: dict[str, tuple[_Axis, int, int]] = {}
        for axis in self._axes:
            offset, term = axis.size.as_coeff_Add()
            factor, symbol = term.as_coeff_Mul()
            if symbol.is_Symbol:
                self._sources.setdefault(symbol.name, (axis, int(factor), int(offset)))
        if unknown := [axis.name for axis in self._axes if not self._knows(axis.size)]:
            raise ExportError(f"tracing gave {unknown[0]} a size that does not follow from any one axis")

        conditions = []
        if env := tensors[0].fake_mode.shape_env:
            asserts = [each for some in env.deferred_runtime_asserts.values() for each in some]
            conditions = [env.replace(each.expr) for each in (*env.guards, *asserts)]
        self._guards = {each: _compiled(each) for each in dict.fromkeys(conditions) if self._knows(each)}
        self._failures: dict[Small, str] | None = None  # Empty text for one that passed.
        self._example = self._symbols(example)

    def _knows(self, expression: sympy.Basic) -> bool:
        return all(symbol.name in self._sources for symbol in expression.free_symbols)

    def _text(self, expression: sympy.Basic) -> str:
        spelled = {}
        for symbol in expression.free_symbols:
            axis, factor, offset = self._sources[symbol.name]
            spelled[symbol] = (sympy.Symbol(axis.name) - offset) / factor
        with sympy.evaluate(False):
            return str(PythonPrinter().doprint(expression.xreplace(spelled)))

    def _symbols(self, shapes: Shapes) -> Sizes:
        return {
            symbol: (axis.of(shapes) - offset) // factor
            for symbol, (axis, factor, offset) in self._sources.items()
        }

    def _shapes(self, sizes: Sizes) -> Shapes:
        flat = (size(sizes) for size in self._sizes)
        return [tuple(next(flat) for _ in range(rank)) for rank in self._ranks]

    def _objection(self, shapes: Shapes) -> str | None:
        sizes = self._symbols(shapes)
        for axis, size in zip(self._axes, self._sizes, strict=True):
            given = axis.of(shapes)
            if given != size(sizes):
                return f"{axis.name} is {given}, but the module was traced with it as {self._relation(axis)}"
            if not axis.least <= given <= axis.most:
                return f"{axis.name} is {given}, outside its range of {axis.least} to {axis.most}"
        for guard, holds in self._guards.items():
            try:
                if holds(sizes):
                    continue
            except ZeroDivisionError:
                pass
            return f"the shapes are {shapes}, but the module was traced for those where {self._text(guard)}"
        return None

    def _relation(self, axis: _Axis) -> str:
        for source, factor, offset in self._sources.values():
            if source is axis:
                return f"a multiple of {factor}" + (f", plus {offset}" if offset else "")
        return self._text(axis.size)

    def _admits(self, sizes: Sizes) -> bool:
        return min(sizes.values(), default=0) >= 0 and not self._objection(self._shapes(sizes))

    def require(self, shapes: Shapes) -> None:
        """A wrong rank is left for the run to report."""
        if [*map(len, shapes)] == self._ranks and (
            objection := self._objection(shapes) or self._small_objection(shapes)
        ):
            raise InputError(objection)

    def _groups(self) -> list[tuple[str, ...]]:
        """The symbols of each size in the example, which may have to change together, and then each alone."""
        example = self._example
        alike = [tuple(other for other in example if example[other] == size) for size in example.values()]
        return list(dict.fromkeys([*alike, *((symbol,) for symbol in example)]))

    def others(self) -> Iterator[Shapes]:
        """Shapes with another size wherever the guards allow one: larger, and then smaller."""
        for sign in 1, -1:
            sizes = self._example
            for group in self._groups():
                if (size := sizes[group[0]]) == self._example[group[0]]:
                    nearby = (size + sign * step for step in (*range(1, _SEARCHED), size))
                    tries = (sizes | dict.fromkeys(group, other) for other in nearby if other > 1)
                    sizes = next(filter(self._admits, tries), sizes)
            if sizes != self._example:
                yield self._shapes(sizes)

    def try_small_sizes(self, failure: Callable[[Shapes], str]) -> None:
        """From now on, takes sizes of 0 and 1 only as far as they have been seen to have no `failure`."""
        failures: dict[Small, str] = {}

        def attempt(small: Small) -> None:
            if small and small not in failures and self._admits(sizes := self._example | dict(small)):
                failures[small] = failure(self._shapes(sizes))

        for group, size in product(self._groups(), (0, 1)):
            attempt(frozenset((symbol, size) for symbol in group))
        attempt(
            frozenset(item for small, cause in failures.items() for item in small if item[1] and not cause)
        )
        self._failures = failures

    def _small_objection(self, shapes: Shapes) -> str | None:
        if self._failures is None:
            return None
        small = frozenset(item for item in self._symbols(shapes).items() if item[1] < 2)
        tried = {some: cause for some, cause in self._failures.items() if some <= small}
        doubted = small if tried.get(small) else small.difference(*(s for s in tried if not tried[s]))
        if not doubted:
            return None
        axes = [self._sources[symbol][0] for symbol, _ in sorted(doubted)]
        which = " and ".join(f"{axis.name} is {axis.of(shapes)}" for axis in axes)
        cause = next((tried[some] for some in tried if some & doubted), "the example cannot be cut to that")
        return f"the trace was not found to hold where {which}: {cause}"


def _limit(axis: _Axis, dims: Any, traced: Any) -> None:
    """To the range that its Dim states, and that which tracing found."""
    index = axis.place[1]
    dim = dims.get(index) if isinstance(dims, dict) else dims and dims[index]
    lower, upper = [getattr(dim, "min", None)], [getattr(dim, "max", None)]
    if traced:
        # Tracing starts every symbol at 2.
        assumed = axis.size.xreplace(dict.fromkeys(axis.size.free_symbols, sympy.Integer(2)))
        lower.append(traced.lower if traced.lower > assumed else None)
        upper.append(traced.upper)
    axis.least = max([0, *(int(end) for end in lower if isinstance(end, int | sympy.Integer))])
    axis.most = min([axis.most, *(int(end) for end in upper if isinstance(end, int | sympy.Integer))])
