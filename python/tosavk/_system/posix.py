"""Linux and macOS."""

import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, TextIO

PLUGIN = "libtosavk_ort.dylib" if sys.platform == "darwin" else "libtosavk_ort.so"
MOVES_FOLDERS_IN_USE = True


def after_fork(in_child: Callable[[], object]) -> None:
    os.register_at_fork(after_in_child=in_child)


def unlimited(path: str | os.PathLike[str]) -> Path:
    """A form of `path` that Python can use, with a few more names after it, however long it is."""
    return Path(path)


def legible(folder: Path) -> Path:
    """A form of `folder` for libraries that keep paths in the system's own encoding."""
    return folder


def hand_over(program: Path, arguments: list[str]) -> NoReturn:
    """Runs `program` in this process's stead."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    os.execv(program, [program.name, *arguments])


def is_terminal(stream: TextIO) -> bool:
    """If so, and it is an output, it now takes escape sequences."""
    return stream.isatty()


def use_utf8_streams() -> None:
    """The locale says how text is encoded."""
