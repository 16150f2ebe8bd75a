"""What a slow call shows: its steps or a bar on a terminal, and otherwise nothing."""

import contextlib
import io
import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import TextIO

from . import _system

_CLEAR_LINE = "\r\x1b[K"
_BAR_WIDTH = 30


def _terminal() -> TextIO:
    return sys.stderr if sys.stderr and _system.is_terminal(sys.stderr) else io.StringIO()


@contextlib.contextmanager
def bar(doing: str) -> Iterator[Callable[[float], None]]:
    """Gives a function that draws the share that is done."""
    terminal, shown = _terminal(), ""

    def show(done: float) -> None:
        nonlocal shown
        line = f"tosavk: {doing} [{'#' * int(_BAR_WIDTH * done):<{_BAR_WIDTH}}] {done:.0%}"
        if line != shown:
            print(_CLEAR_LINE + (shown := line), end="", file=terminal, flush=True)

    try:
        yield show
    finally:
        print(_CLEAR_LINE, end="", file=terminal, flush=True)


@contextlib.contextmanager
def step(doing: str, *, mute: bool = True) -> Iterator[None]:
    """Names a step while it runs. `mute` holds back what libraries log meanwhile, short of errors."""
    terminal = _terminal()
    print(f"tosavk: {doing}...", end="", file=terminal, flush=True)
    disabled = logging.root.manager.disable
    logging.disable(max(disabled, logging.WARNING) if mute else disabled)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)
        print(_CLEAR_LINE, end="", file=terminal, flush=True)
