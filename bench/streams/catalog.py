"""The streams: models with dynamic dimensions, and seeded requests that differ in size."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from bench.architectures import ARCHITECTURES, POOL, SIZE, VOCABULARY, Architecture
from bench.operands import Array
from bench.staging import PEER_PACKAGES
from bench.weights import uniform
from examples.cases import CACHE

Run = Callable[[Sequence[Array]], Sequence[Array]]  # One loaded model, with its inputs in graph order.
Draw = Callable[[Generator], list[Array]]

_BATCHES = (1, 1, 2, 4, 8)
_GENERATED_TOKENS = 100


def _run_once(models: Sequence[Run], inputs: list[Array]) -> Sequence[Array]:
    return models[0](inputs)


@dataclass(frozen=True)
class Stream:
    files: tuple[Path, ...]
    draw: Draw
    network: str = ""  # From which the files are exported, unless they are published.
    answer: Callable[[Sequence[Run], list[Array]], Sequence[Array]] = _run_once
    requests: int = 1000

    def request(self, seed: int, index: int) -> list[Array]:
        return self.draw(np.random.default_rng([seed, index]))


def _files(network: str, *stems: str) -> tuple[Path, ...]:
    return tuple(CACHE / "bench/open" / network / f"{stem}.onnx" for stem in stems)


def _exported(network: str, draw: Draw) -> Stream:
    return Stream(_files(network, "model"), draw, network)


def _published(file: str, draw: Draw) -> Stream:
    return Stream((PEER_PACKAGES / file,), draw)


def _tokens(chance: Generator, batch: int, length: int) -> list[Array]:
    """With their mask. The rows are padded to the first, which is the longest."""
    lengths = chance.integers((length + 1) // 2, length + 1, (batch, 1))
    lengths[0] = length
    mask = (np.arange(length) < lengths).astype(np.int64)
    return [chance.integers(3, VOCABULARY, mask.shape) * mask, mask]


def _sentence_length(chance: Generator) -> int:
    return int(np.clip(chance.lognormal(3.6, 0.7), 4, 256))


def _sentences(chance: Generator) -> list[Array]:
    return _tokens(chance, chance.choice(_BATCHES), _sentence_length(chance))


@functools.cache
def _print() -> Array:
    """Lines of dark strokes on white. In noise a detector finds nothing, and any zeros would pass."""
    rows, columns = np.ogrid[:500, :500]
    ink = (uniform("ink", (500, 500)) > 0.3) & (rows % 16 < 8) & (columns % 6 < 5) & (columns % 125 < 110)
    return np.where(ink, np.float32(-1), np.float32(1)).repeat(3, 0).repeat(3, 1)


def _pictures(chance: Generator, batch: int, channels: int, height: int, width: int) -> list[Array]:
    corners = chance.integers(0, np.subtract(_print().shape, (height, width)), (batch, 2))
    crops = [_print()[top : top + height, left : left + width] for top, left in corners]
    return [np.stack(crops)[:, None].repeat(channels, 1)]


def _pages(chance: Generator) -> list[Array]:
    return _pictures(chance, 1, 3, *chance.choice(range(736, 1409, 32), 2))


def _lines(chance: Generator, channels: int = 3, height: int = 48) -> list[Array]:
    return _pictures(chance, int(chance.integers(1, 7)), channels, height, int(chance.integers(320, 1201)))


def _voice(chance: Generator) -> list[Array]:
    """A buzz whose pitch and loudness waver, in frames of 576 samples, and the LSTM's first state."""
    seconds = np.arange(chance.integers(100, 1001) * 576) / 16_000
    wave = (chance.uniform(100, 220) * seconds + 4 * np.sin(5 * seconds)) % 1 - 0.5
    frames = (wave * np.sin(9 * seconds).clip(0)).astype(np.float32).reshape(-1, 576)
    return [frames, *np.zeros((2, 1, 1, 128), np.float32)]


def _text_to_translate(chance: Generator) -> list[Array]:
    text = _tokens(chance, 1, _sentence_length(chance))
    return [*text, chance.integers(3, VOCABULARY, (_GENERATED_TOKENS, 1, 1))]


def _generate(models: Sequence[Run], inputs: list[Array]) -> Sequence[Array]:
    """The decoder is given seeded tokens in place of its own, so that a near tie cannot part contestants."""
    (encode, decode), (ids, mask, tokens) = models, inputs
    encoded = encode([ids, mask])
    past, every_step = [np.ascontiguousarray(rows[:, :, :0]) for rows in encoded], []
    for token in tokens:
        logits, *past = decode([token, mask, *past, *encoded])
        every_step.append(logits)
    return [np.concatenate(every_step)]


@functools.cache
def _noise() -> Array:
    return uniform("noise", [1 << 23], 0.5)


def _any_size(architecture: Architecture, chance: Generator) -> list[Array]:
    batch = chance.choice([batch for batch in _BATCHES if batch <= architecture.largest_batch])
    if architecture.takes != "floats":
        return _tokens(chance, batch, int(2 ** chance.uniform(3, 9)))
    sizes = [architecture.size] if architecture.size_setting else architecture.sizes
    shape = [batch, *(chance.choice(sizes) if size == SIZE else size for size in architecture.shape)]
    start = chance.integers(1 << 16) * 16
    return [_noise()[start : start + np.prod(shape)].reshape(shape)]


STANDARD = {
    "sentences": _exported("minilm", _sentences),
    "pages": _published("rapidocr_onnxruntime/models/ch_PP-OCRv4_det_infer.onnx", _pages),
    "lines": _published("rapidocr_onnxruntime/models/ch_PP-OCRv4_rec_infer.onnx", _lines),
    "voice": _published("faster_whisper/assets/silero_vad_v6.onnx", _voice),
    "t5": Stream(_files("t5", "encoder", "decoder"), _text_to_translate, "t5", _generate, requests=10),
    "line_reader": _exported("line_reader", functools.partial(_lines, channels=1, height=32)),
}
FURTHER = {name: _exported(name, functools.partial(_any_size, ARCHITECTURES[name])) for name in POOL}
STREAMS = STANDARD | FURTHER
