"""Which files a model's name stands for, and which state of them."""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path

from ... import _native
from ...errors import InputError


def is_gguf(source: str) -> bool:
    """Such a source is a path, or OWNER/REPOSITORY/FILE on the Hub."""
    return source.lower().endswith(".gguf") and not Path(source).is_dir()


def is_local(source: str) -> bool:
    path = Path(source)
    if is_gguf(source):
        return len(path.parts) < 3 or path.is_absolute() or path.parent.is_dir()
    return path.is_dir()


def resolve_revision(source: str, revision: str | None) -> str:
    """The commit of a model on the Hub, or for a local one a digest that changes when its files do."""
    if revision is not None and not (isinstance(revision, str) and revision):
        raise InputError(f"revision must name a branch, a tag or a commit, not {revision!r}")
    if is_local(source):
        if revision is not None:
            raise InputError(
                f"{source} is a {'file' if is_gguf(source) else 'folder'}, which has no revisions"
            )
        if is_gguf(source):
            return _digest(path.resolve() for path in gguf_paths(source, None))
        return _digest(path for path in sorted(Path(source).resolve().iterdir()) if path.is_file())
    if revision and re.fullmatch("[0-9a-f]{40}", revision):
        return revision
    repository, file = _split(source) if is_gguf(source) else (source, "config.json")
    return _fetch(repository, file, revision).parents[file.count("/")].name


def gguf_paths(source: str, revision: str | None) -> list[Path]:
    """The file, or in order all the parts of a split one."""
    names = [source]
    if split := re.fullmatch(r"(.*)-\d{5}-of-(\d{5})\.gguf", source):
        stem, count = split.groups()
        names = [f"{stem}-{part:05}-of-{count}.gguf" for part in range(1, int(count) + 1)] or names
    return [Path(name) if is_local(source) else _fetch(*_split(name), revision) for name in names]


def _split(source: str) -> tuple[str, str]:
    owner, repository, *file = Path(source).parts
    return f"{owner}/{repository}", "/".join(file)


def _fetch(repository: str, file: str, revision: str | None) -> Path:
    from transformers.utils import cached_file

    # It asks the Hub, or the Hub's cache when offline, as `from_pretrained` does.
    if not (path := cached_file(repository, file, revision=revision)):
        raise FileNotFoundError(f"{repository} has no {file}")
    return Path(path)


def _digest(paths: Iterable[Path]) -> str:
    # Copying and unpacking may keep a file's size and its time of modification, but never its time of change.
    files = [(path, path.stat()) for path in paths]
    stamps = [
        (str(path), status.st_size, status.st_mtime_ns, _native.last_change(bytes(path)))
        for path, status in files
    ]
    return hashlib.sha256(json.dumps(stamps).encode()).hexdigest()
