"""A kept conversion is private, and a killed one does not stay."""

import signal
import subprocess
import sys

import tosavk

from tests.cli.conftest import mode
from tests.llm.seeded import write_model

# Its check comes when all files are written.
KILLED = """
import os, signal, sys, tosavk.llm
tosavk.llm._generation.decoder.Decoder.logits = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
tosavk.llm.load(sys.argv[1], cache=sys.argv[2], context=32, block=4)
"""


def assert_private(folder):
    for path in folder, *folder.rglob("*"):
        assert mode(path) == (0o700 if path.is_dir() else 0o600), path


def test_the_cache_holds_one_private_conversion(tmp_path):
    source, cache = tmp_path / "source", tmp_path / "cache"
    write_model("llama", source)
    assert subprocess.run([sys.executable, "-c", KILLED, source, cache]).returncode == -signal.SIGKILL
    assert len([*cache.rglob("model.onnx")]) == 1
    tosavk.llm.load(source, cache=cache, context=32, block=4)
    (kept,) = (cache / "models").iterdir()
    assert (kept / "model.onnx").exists()
    assert_private(cache)

    # As earlier releases left it, in a folder that may be the user's own.
    for path in cache, *cache.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
    tosavk.llm.load(source, cache=cache, context=32, block=4)
    assert_private(cache / "models")
    assert mode(cache) == 0o755
