"""Writes a model and its scales so that a failure leaves what was there before."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .scales import scales_path


@contextmanager
def model_writer(path: str | os.PathLike[str]) -> Iterator[Callable[[bytes, str | None], None]]:
    """Gives `write(graph, scales)`. A folder that cannot be written to fails before any slow work."""
    with tempfile.TemporaryDirectory(dir=Path(path).parent) as staging:

        def write(graph: bytes, scales: str | None) -> None:
            Path(staging, "graph").write_bytes(graph)
            Path(staging, "scales").write_text(scales or "")
            Path(staging, "graph").replace(path)
            if scales:
                Path(staging, "scales").replace(scales_path(path))
            else:
                scales_path(path).unlink(missing_ok=True)  # An earlier export's do not fit this graph.

        yield write
