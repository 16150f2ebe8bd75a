"""Exports a Hugging Face model as the two programs of _decoder.py."""

import filecmp
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers

from .._checking import BOUNDS, describe_difference
from .._progress import step
from .._trials import Array, Expected
from ..errors import Error, ExportError, InputError, LimitError, UnsupportedError
from ..exporting import export
from ..info import Limits
from ._decoder import BLOCK_FILE, STEP_FILE
from ._keeping import Facts, Recipe
from ._model import LanguageModel
from ._stepping import Stepper

_USUAL_CONTEXT = 4096
# Real text, since quantizing moves the logits after random tokens much further.
_SAMPLE = (
    "The river rises in the hills, and flows through three towns before it reaches the sea. The first town is"
)


def convert(recipe: Recipe, folder: Path, limits: Limits) -> Callable[[LanguageModel], None]:
    """Fills `folder`, and gives the check that the loaded model must pass."""
    with step("reading the model"), _blaming(recipe):
        model = transformers.AutoModelForCausalLM.from_pretrained(
            recipe.source, dtype=torch.float32, trust_remote_code=False
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(recipe.source, trust_remote_code=False)
        if not tokenizer.is_fast:
            raise ValueError("its tokenizer is not one of the `tokenizers` library")
    context = _context(recipe, model.config.get_text_config())
    sample = tokenizer(_SAMPLE).input_ids[:context]

    # Otherwise each head of queries gets its own copy of the keys that it shares with others.
    grouped = mock.patch.dict(os.environ, TRANSFORMERS_SDPA_FORCE_GQA="1")
    with _blaming(recipe), grouped, torch.no_grad():
        with step("running PyTorch"):
            # With no cache, so that it owes nothing to the stepper.
            expected = model(input_ids=torch.tensor([sample]), use_cache=False).logits[0, -2:].numpy()
            _require_stepping(Stepper(model, context), sample, expected[-1])
            stepper = Stepper(model, context)
        for name, size in ((STEP_FILE, 1), (BLOCK_FILE, min(recipe.block, context))):
            example = torch.zeros(size + 2, dtype=torch.int32)
            options: dict[str, Any] = {"dtype": recipe.dtype, "weights": recipe.weights}
            export(stepper, example, folder / name, split=True, check=False, limits=limits, **options)
    _link_if_same(folder / f"{STEP_FILE}.safetensors", folder / f"{BLOCK_FILE}.safetensors")

    tokenizer.save_pretrained(folder)
    ends = model.generation_config.eos_token_id
    stop_tokens = {*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id} - {None}
    Facts(recipe.source, context, model.get_input_embeddings().num_embeddings, sorted(stop_tokens)).write(
        folder
    )

    def check(loaded: LanguageModel) -> None:
        with step("checking"):
            for length, logits in enumerate(expected, len(sample) + 1 - len(expected)):
                _require_logits(recipe, loaded.logits(sample[:length]), logits)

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


def _context(recipe: Recipe, config: Any) -> int:
    limit = getattr(config, "max_position_embeddings", None)
    if recipe.context is None:
        return min(_USUAL_CONTEXT, limit or _USUAL_CONTEXT)
    if limit and recipe.context > limit:
        raise InputError(f"context must be at most {limit} for {recipe.source}, not {recipe.context}")
    return recipe.context


def _require_stepping(stepper: Stepper, sample: list[int], expected: Array) -> None:
    """State that the model keeps anywhere but in the cache shows here, before quantizing could hide it."""
    if len(sample) > 1:
        stepper(torch.tensor([*sample[:-1], 0, 0]))
    logits = stepper(torch.tensor([sample[-1], len(sample) - 1, 0]))["logits"].numpy()
    if describe_difference(logits, Expected("logits", expected), BOUNDS["float32"]):
        raise ValueError("with a cache of keys and values it gives other results than without")


def _link_if_same(first: Path, second: Path) -> None:
    if not (first.exists() and second.exists() and filecmp.cmp(first, second, shallow=False)):
        return
    link = second.with_suffix(".link")
    with suppress(OSError):  # A file system without links keeps both.
        link.hardlink_to(first)
        link.replace(second)
