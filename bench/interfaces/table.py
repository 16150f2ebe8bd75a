"""Markdown tables with a column for each interface, which are printed as they are measured."""

import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.operands import relative_error

_MOST_ERROR = 1e-4  # A class of shapes may sum in another order than a fixed shape does.

MEMORY = "Peak memory, MB"


@dataclass(frozen=True)
class Cell:
    """What one interface did with one piece of work."""

    figures: dict[str, float]
    result: Any = None  # With none, nothing is compared.


def _agree(result: Any, expected: Any) -> bool:
    if isinstance(result, np.ndarray):
        return result.shape == expected.shape and relative_error(result, expected) <= _MOST_ERROR
    return result is None or bool(result == expected)


def _format(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


class Table:
    def __init__(self, interfaces: Sequence[str]) -> None:
        self.has_failed = False
        self._interfaces = interfaces
        print(
            f"\n| Work | Figure | {' | '.join(interfaces)} |\n|---|---|{'--:|' * len(interfaces)}", flush=True
        )

    def add(self, measure: Callable[[str], dict[str, Cell]], interfaces: Sequence[str]) -> None:
        """`measure` gives an interface's cell for each piece of work. Results must be those of the first."""
        texts: dict[str, dict[str, dict[str, str]]] = {}  # By work, figure and interface.
        expected: dict[str, Any] = {}
        failed = set()
        for interface in interfaces:
            try:
                cells = measure(interface)
            except Exception:
                print(f"{interface} failed: {traceback.format_exc()}", file=sys.stderr)
                failed.add(interface)
                self.has_failed = True
                continue
            for work, cell in cells.items():
                is_right = _agree(cell.result, expected.setdefault(work, cell.result))
                self.has_failed |= not is_right
                for figure, value in cell.figures.items():
                    text = _format(value) + ("" if is_right else " (wrong)")
                    texts.setdefault(work, {}).setdefault(figure, {})[interface] = text
        for work, figures in texts.items():
            for index, (figure, row) in enumerate(figures.items()):
                columns = (row.get(name, "failed" if name in failed else "") for name in self._interfaces)
                print(f"| {'' if index else work} | {figure} | {' | '.join(columns)} |", flush=True)
