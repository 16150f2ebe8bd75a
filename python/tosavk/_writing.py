"""Writes the files of a model so that a failure leaves what was there before."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .scales import scales_path


@contextmanager
def model_writer(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a path to write the model to, whose files are moved to `path` at the end.

    A folder that cannot be written to fails before any slow work.
    """
    with tempfile.TemporaryDirectory(dir=Path(path).parent) as staging:
        staged = Path(staging, "model.tosa")
        yield staged
        staged.replace(path)
        if not scales_path(staged).exists():
            scales_path(path).unlink(missing_ok=True)  # An earlier export's do not fit this graph.
        for beside in list(staged.parent.glob(f"{staged.name}.*")):
            beside.replace(os.fspath(path) + beside.name.removeprefix(staged.name))
