"""Keeping a conversion and chatting with it, with no PyTorch: small_llama/ stands for what is converted."""

import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import tosavk
from tosavk.llm._model_cache import Facts

from tests.llm.test_decoding import FOLDER, GREEDY, PROMPT
from tests.llm.tokenizing import byte_tokenizer

NAME, REVISION = "seeded/llama", "0" * 40


def convert(recipe, request, folder):
    shutil.copytree(FOLDER, folder, dirs_exist_ok=True)
    byte_tokenizer().save_pretrained(folder)
    (folder / "generation_config.json").write_text("{}")
    return Facts.read(folder), lambda decoder: decoder.logits(PROMPT)


@pytest.fixture
def model(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "tosavk.llm._conversion.convert", SimpleNamespace(convert=convert))
    monkeypatch.setenv("TOSAVK_CACHE", str(tmp_path / "кэш"))
    return tosavk.llm.load(NAME, revision=REVISION)


def test_a_conversion_is_kept_while_its_model_runs(model, tmp_path):
    (kept,) = Path(tmp_path, "кэш/models").iterdir()
    assert Facts.read(kept) == Facts.read(FOLDER)
    assert list(model.generate_tokens(PROMPT, max_tokens=8)) == GREEDY[:8]


def test_the_chat_reads_and_writes_utf8(model):
    question = "Привет, 世界 🙂"
    expected = "".join(model.chat([{"role": "user", "content": question}], max_tokens=40))
    assert max(expected) > "\xff"
    command = [sys.executable, "-m", "tosavk.llm", NAME, "--revision", REVISION, "--weights", "float"]
    printed = subprocess.check_output([*command, "--max-tokens", "40"], input=f"{question}\n".encode())
    assert printed.decode().replace("\r", "") == expected.replace("\r", "") + "\n"
