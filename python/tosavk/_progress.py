"""What a slow conversion shows: its steps on a terminal, and otherwise nothing."""

import contextlib
import io
import logging
import sys
import warnings
from collections.abc import Iterator

_CLEAR_LINE = "\r\x1b[K"


@contextlib.contextmanager
def step(doing: str, *, mute: bool = True) -> Iterator[None]:
    """Names a step while it runs. `mute` holds back what libraries log meanwhile, short of errors."""
    terminal = sys.stderr if sys.stderr and sys.stderr.isatty() else io.StringIO()
    print(f"tosavk: {doing}...", end="", file=terminal, flush=True)
    disabled = logging.root.manager.disable
    logging.disable(max(disabled, logging.WARNING) if mute else disabled)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)
        print(_CLEAR_LINE, end="", file=terminal, flush=True)
