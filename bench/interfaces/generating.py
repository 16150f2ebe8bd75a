"""Generating text with a seeded language model."""

import argparse
import http.client
import json
import math
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, cast

import numpy as np

from bench.interfaces.processes import COMMAND, GUEST, PYTHON, SERVER, Launcher, peak_bytes
from bench.interfaces.table import MEMORY, Cell, Table
from bench.interfaces.worker import time_words
from bench.worker import Json

INTERFACES = PYTHON, COMMAND, SERVER, GUEST

_WEIGHTS = "int8"
_CONTEXT = 4096
_WORDS = 8192  # That prompts are drawn from. Every shape of bench.decoding has as many.

# The first continues a prompt by so many tokens, as `time_words` reports it. The second gives peak bytes.
Speaker = tuple[Callable[[str, int], Json], Callable[[], int]]


def _write_source(name: str, folder: Path) -> None:
    """Each token is a word, so that a text shows its tokens. None ends a text."""
    import tokenizers
    import transformers

    from bench.decoding import SHAPES, write_source

    write_source(SHAPES[name], _CONTEXT, folder)
    words = {f"w{token}": token for token in range(SHAPES[name].vocabulary)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, unk_token="w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    transformers.GenerationConfig().save_pretrained(folder)


def _line_in_pieces(stream: IO[str]) -> Iterator[str]:
    """The chat writes each token whole, and nothing after a line until it is given another."""
    while piece := os.read(stream.fileno(), 1 << 16).decode():
        yield piece
        if piece.endswith("\n"):
            return


class Generating:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self._options, self._source = options, folder / "source"
        self._launcher = Launcher(options, folder / "cache")
        self._command = sys.executable, "-m", "tosavk.llm", self._source, "--weights", _WEIGHTS
        usual = math.ceil(100 * options.scale)
        self._counts = usual, 10 * usual  # Of new tokens. A prompt has twice as many.

    def first_start(self, table: Table) -> None:
        """It converts the model, and fills the cache for the others."""

        def cells(_: str) -> dict[str, Cell]:
            _write_source(self._options.decoder, self._source)
            done = self._launcher.finish(*self._command)
            return {"The first start": Cell({"Time, s": done.seconds, MEMORY: done.peak_bytes / 1e6})}

        if not self._source.exists():
            table.add(cells, [COMMAND])

    def generating(self, table: Table) -> None:
        self.first_start(table)
        table.add(self._cells, INTERFACES)

    def _cells(self, interface: str) -> dict[str, Cell]:
        random = np.random.default_rng(0)

        def new_prompt(tokens: int) -> str:
            return " ".join(f"w{token}" for token in random.integers(_WORDS, size=tokens))

        speakers = {COMMAND: self._chat, SERVER: self._server}
        start = time.perf_counter()
        with speakers.get(interface, partial(self._worker, interface))() as (speak, peak):
            answer = speak(new_prompt(2 * self._counts[0]), 2)  # So that both of its programs have run.
            first, second = answer["seconds"]
            figures = {"To the first token, s": time.perf_counter() - start - (second - first)}
            cells = {"A later start": Cell(figures, answer["words"])}
            for count in self._counts:
                answer = speak(new_prompt(2 * count), count)
                first, *_, last = answer["seconds"]
                figures = {
                    "To the first token, ms": first * 1e3,
                    "A later token, ms": (last - first) / (count - 1) * 1e3,
                    MEMORY: peak() / 1e6,
                }
                cells[f"{2 * count:,} tokens in, {count:,} out"] = Cell(figures, answer["words"])
        return cells

    @contextmanager
    def _worker(self, interface: str) -> Iterator[Speaker]:
        with self._launcher.worker(interface) as running:
            ask = running.worker.ask
            ask("load_decoder", source=self._source, weights=_WEIGHTS)
            yield lambda prompt, count: ask("generate", prompt=prompt, count=count), running.peak_bytes

    @contextmanager
    def _started(self, *flags: object, stderr: int | None = None) -> Iterator[subprocess.Popen[str]]:
        with self._launcher.spawn([*self._command, *flags], subprocess.PIPE, stderr) as process:
            watchdog = threading.Timer(self._options.timeout, process.kill)
            watchdog.start()
            try:
                yield process
            finally:
                watchdog.cancel()
                process.kill()

    @contextmanager
    def _chat(self) -> Iterator[Speaker]:
        """All its answers have the greatest length, and only the start of each is timed."""
        with self._started("--max-tokens", self._counts[-1]) as process:
            answer: Iterator[str] = iter(())

            def speak(prompt: str, count: int) -> Json:
                nonlocal answer
                list(answer)  # The rest of the last one.
                answer = _line_in_pieces(cast(IO[str], process.stdout))
                print(prompt, file=process.stdin, flush=True)
                return time_words(answer, count)

            yield speak, partial(peak_bytes, process.pid)

    @contextmanager
    def _server(self) -> Iterator[Speaker]:
        with self._started("--serve", "--port", 0, stderr=subprocess.PIPE) as process:
            log = ""
            while not (port := re.search(r"http://127.0.0.1:(\d+)/v1", log)):
                if not (line := cast(IO[str], process.stderr).readline()):
                    raise RuntimeError(f"the server did not start\n{log}")
                log += line

            def pieces(prompt: str, count: int) -> Iterator[str]:
                with closing(http.client.HTTPConnection("127.0.0.1", int(port[1]))) as connection:
                    body = json.dumps({"prompt": prompt, "max_tokens": count, "stream": True})
                    connection.request("POST", "/v1/completions", body, {"Content-Type": "application/json"})
                    for event in connection.getresponse():
                        if event.startswith(b"data: {"):
                            yield json.loads(event.removeprefix(b"data: "))["choices"][0]["text"]

            yield (
                lambda prompt, count: time_words(pieces(prompt, count), count),
                partial(peak_bytes, process.pid),
            )
