"""Which state of a model's files a name stands for."""

import hashlib
import json
import re
from pathlib import Path

from ..errors import InputError


def resolve_revision(source: str, revision: str | None) -> str:
    """The commit of a model on the Hub, or for a folder a digest that changes when its files do."""
    if revision is not None and not (isinstance(revision, str) and revision):
        raise InputError(f"revision must name a branch, a tag or a commit, not {revision!r}")
    if (folder := Path(source)).is_dir():
        if revision is not None:
            raise InputError(f"{source} is a folder, which has no revisions")
        return _digest(folder.resolve())
    if revision and re.fullmatch("[0-9a-f]{40}", revision):
        return revision

    from transformers.utils import cached_file

    # It asks the Hub, or the Hub's cache when offline, as `from_pretrained` does.
    if not (config := cached_file(source, "config.json", revision=revision)):
        raise FileNotFoundError(f"{source} has no config.json")
    return Path(config).parent.name


def _digest(folder: Path) -> str:
    # Copying and unpacking may keep a file's size and its time of modification, but never its time of change.
    files = [(path, path.stat()) for path in sorted(folder.iterdir()) if path.is_file()]
    stamps = [(str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns) for path, status in files]
    return hashlib.sha256(json.dumps(stamps).encode()).hexdigest()
