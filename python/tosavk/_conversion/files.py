"""Checks where a model is to be written, and gives folders for temporary files."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import _native, _system


def check_output(path: str | os.PathLike[str], split: bool, *sources: str | os.PathLike[str]) -> None:
    """Raises what saving a model there would, so that it comes before any slow work."""
    _system.unlimited(path).parent.stat()  # A missing folder is not made.
    _native.check_output(os.fsencode(path), bool(split), [*map(os.fsencode, sources)])


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A private temporary folder. If the process is killed, the next one made in `parent` removes it."""
    folder = _native.ScratchFolder.make(os.fsencode(parent or tempfile.gettempdir()))
    try:
        yield _system.unlimited(os.fsdecode(folder.path()))
    finally:
        folder.remove()
