"""The folder in which a converted model is kept."""

import hashlib
import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypeAlias

from .. import _native
from .._conversion.files import scratch_folder
from ._sources.revisions import is_local

# Of the folder's files, and of what its programs take and give.
_VERSION = 5
GRAPH_FILE, WEIGHTS_FILE, _FACTS_FILE = "model.onnx", "weights.bin", "tosavk.json"

_CHECKED_BYTES, _READ_BYTES = 256 << 20, 1 << 20  # For each checksum, and at a time.

# Of the graph's inputs that are variables, where zero stands for the context. Each has an output NAME.next.
StateShapes: TypeAlias = dict[str, list[int]]


def with_context(state: StateShapes, context: int) -> StateShapes:
    return {name: [size or context for size in shape] for name, shape in state.items()}


def is_recurrent(state: StateShapes) -> bool:
    """Whether some of it has no row for each token."""
    return any(0 not in shape for shape in state.values())


@dataclass(frozen=True)
class Recipe:
    source: str
    revision: str  # From `resolve_revision`.
    weights: str | None
    dtype: str

    def folder_name(self) -> str:
        """It changes with anything that the conversion depends on."""
        source = "" if is_local(self.source) else self.source  # A local revision covers its path.
        text = json.dumps([_VERSION, _native.__version__, asdict(self) | {"source": source}])
        return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Facts:
    """What running needs to know of the source."""

    source: str  # These two are for whoever tidies the cache.
    revision: str
    dtype: str
    longest_context: int
    least_rows: int  # Of the cache, whatever the context.
    state: StateShapes
    thresholds: list[int]  # Once a text is longer than one, all its tokens have other keys and values.
    vocabulary: int
    stop_tokens: list[int]
    model_type: str
    checksums: list[int]
    version: int = _VERSION

    def shapes(self, context: int) -> StateShapes:
        return with_context(self.state, max(context, self.least_rows))

    def write(self, folder: Path) -> None:
        (folder / _FACTS_FILE).write_text(json.dumps(asdict(self), indent=2))

    @classmethod
    def read(cls, folder: Path) -> "Facts":
        return cls(**json.loads((folder / _FACTS_FILE).read_text()))


def find_checksums(folder: Path) -> list[int]:
    """Of the graph and the weights, in pieces so that all cores can share the work."""

    def checksum(piece: tuple[Path, int]) -> int:
        path, start = piece
        with path.open("rb", buffering=0) as file:
            file.seek(start)
            total = 0
            for _ in range(_CHECKED_BYTES // _READ_BYTES):
                total = zlib.crc32(file.read(_READ_BYTES), total)
        return total

    paths = folder / GRAPH_FILE, folder / WEIGHTS_FILE
    pieces = [(path, start) for path in paths for start in range(0, path.stat().st_size, _CHECKED_BYTES)]
    with ThreadPoolExecutor() as pool:
        return [*pool.map(checksum, pieces)]


def prepare_shelf(shelf: Path) -> None:
    """Makes the folder of all conversions, or tidies it. A user's own folder of that name keeps its mode."""
    for folder in shelf.parent, shelf:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    # It may be read-only, or another user's.
    with suppress(OSError):
        with scratch_folder(shelf):
            pass  # That has removed what killed conversions left.
        kept = [facts.parent for facts in shelf.glob(f"*/{_FACTS_FILE}")]
        for folder in kept:
            make_private(folder)
        if kept and len(kept) == len([*shelf.iterdir()]):
            _close_to_others(shelf)


def make_private(folder: Path) -> None:
    for path in folder, *folder.rglob("*"):
        _close_to_others(path)


def _close_to_others(path: Path) -> None:
    if not path.is_symlink() and (mode := path.stat().st_mode) & 0o077:
        path.chmod(mode & 0o700)
