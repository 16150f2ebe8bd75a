"""Exports a Hugging Face model as the two programs of _decoder.py."""

import filecmp
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from .._checking import BOUNDS, describe_difference
from .._progress import step
from .._trials import Array, Expected
from ..errors import Error, ExportError, LimitError, UnsupportedError
from ..exporting import export
from ..info import Limits
from . import _checkpoint
from ._context import choose_context
from ._decoder import BLOCK_FILE, STEP_FILE
from ._keeping import Facts, Recipe
from ._model import LanguageModel
from ._source import resolve_revision
from ._stepping import Stepper

# Real text, since quantizing moves the logits after random tokens much further.
_SAMPLE = (
    "The river rises in the hills, and flows through three towns before it reaches the sea. The first town is"
)


def convert(recipe: Recipe, folder: Path, limits: Limits) -> Callable[[LanguageModel], None]:
    """Fills `folder`, and gives the check that the loaded model must pass."""
    with step("reading the model"), _blaming(recipe):
        model, tokenizer = _checkpoint.read(recipe.source, recipe.revision)
    sample = tokenizer(_SAMPLE).input_ids

    # Otherwise each head of queries gets its own copy of the keys that it shares with others.
    grouped = mock.patch.dict(os.environ, TRANSFORMERS_SDPA_FORCE_GQA="1")
    with _blaming(recipe), grouped, torch.no_grad():
        with step("running PyTorch"):
            context = choose_context(recipe, model, sample)
            sample = sample[:context]
            # With no cache, so that it owes nothing to the stepper.
            texts = [sample[:-1], sample] if len(sample) > 1 else [sample]
            expected = [model(input_ids=torch.tensor([x]), use_cache=False).logits[0, -1] for x in texts]
            stepper = Stepper(model, context)
        for name, size in ((STEP_FILE, 1), (BLOCK_FILE, min(recipe.block, context))):
            example = torch.zeros(size + 2, dtype=torch.int32)
            options: dict[str, Any] = {"dtype": recipe.dtype, "weights": recipe.weights}
            export(stepper, example, folder / name, split=True, check=False, limits=limits, **options)
    _link_if_same(folder / f"{STEP_FILE}.safetensors", folder / f"{BLOCK_FILE}.safetensors")

    tokenizer.save_pretrained(folder)
    model.generation_config.to_json_file(folder / "generation_config.json")
    ends = model.generation_config.eos_token_id
    stop_tokens = {*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id} - {None}
    vocabulary, thresholds = model.get_input_embeddings().num_embeddings, stepper.rotaries.thresholds
    Facts(
        recipe.source,
        recipe.revision,
        context,
        thresholds,
        vocabulary,
        sorted(stop_tokens),
        model.config.model_type,
    ).write(folder)
    if Path(recipe.source).is_dir() and resolve_revision(recipe.source, None) != recipe.revision:
        raise OSError(f"{recipe.source} changed while it was converted")

    def check(loaded: LanguageModel) -> None:
        with step("checking"):
            for text, logits in zip(texts, expected, strict=True):
                _require_logits(recipe, loaded.logits(text), logits.numpy())

    return check


def _require_logits(recipe: Recipe, logits: Array, expected: Array) -> None:
    if recipe.weights:
        # Softmax ignores what all logits share. Quantizing moves that most, and in GPT-2 it hides the rest.
        logits, expected = logits - logits.mean(), expected - expected.mean()
    bounds = BOUNDS["int8" if recipe.weights else recipe.dtype]
    if difference := describe_difference(logits, Expected("", expected), bounds):
        advice = '. Four bits may be too few for it; try weights="int8"' if recipe.weights == "int4" else ""
        raise ExportError(f"{recipe.source} does not match PyTorch: its result {difference}{advice}")


@contextmanager
def _blaming(recipe: Recipe) -> Iterator[None]:
    """A model that does not fit this way of running fails in its own code, with any kind of exception."""
    try:
        yield
    except (OSError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, Error) and not isinstance(error, ExportError):
            raise
        if isinstance(error.__cause__, LimitError):
            raise error.__cause__ from None
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UnsupportedError(f"the architecture of {recipe.source} is not supported: {cause}") from error


def _link_if_same(first: Path, second: Path) -> None:
    if not (first.exists() and second.exists() and filecmp.cmp(first, second, shallow=False)):
        return
    link = second.with_suffix(".link")
    with suppress(OSError):  # A file system without links keeps both.
        link.hardlink_to(first)
        link.replace(second)
