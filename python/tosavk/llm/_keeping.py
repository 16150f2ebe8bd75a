"""The folder in which a converted model is kept."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from .. import _native
from .._writing import scratch_folder

# Of the folder's files, and of what its programs take and give.
_VERSION = 4
_FACTS_FILE = "tosavk.json"


@dataclass(frozen=True)
class Recipe:
    source: str
    revision: str  # From `resolve_revision`.
    weights: str | None
    dtype: str
    context: int | None
    block: int

    def folder_name(self) -> str:
        """It changes with anything that the conversion depends on."""
        source = "" if Path(self.source).is_dir() else self.source  # A folder's revision covers its path.
        text = json.dumps([_VERSION, _native.__version__, asdict(self) | {"source": source}])
        return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Facts:
    """What running needs to know of the source."""

    source: str  # These two are for whoever tidies the cache.
    revision: str
    context: int
    thresholds: list[int]  # As in Decoder.
    vocabulary: int
    stop_tokens: list[int]
    model_type: str
    version: int = _VERSION

    def write(self, folder: Path) -> None:
        (folder / _FACTS_FILE).write_text(json.dumps(asdict(self), indent=2))

    @classmethod
    def read(cls, folder: Path) -> "Facts":
        return cls(**json.loads((folder / _FACTS_FILE).read_text()))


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
