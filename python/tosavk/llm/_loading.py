"""Finds a converted model, or converts one and keeps it."""

import gc
import json
import operator
import os
from pathlib import Path

from .. import _system
from .._conversion.files import scratch_folder
from .._progress import step
from .._runtime.device import Device, resolve_options
from .._runtime.info import Limits, require_weights
from ..errors import Error, InputError, InvalidModelError, LimitError, UnsupportedError
from ._generation.decoder import Decoder
from ._model import LanguageModel
from ._model_cache import Facts, Recipe, find_checksums, make_private, prepare_shelf
from ._request import Request, first_line, unsupported
from ._sources.revisions import is_gguf, resolve_revision

_DTYPES = ("float32", "float16", "bfloat16")


def load(
    name_or_folder: str | os.PathLike[str],
    *,
    gguf_file: str | None = None,
    revision: str | None = None,
    weights: str | None = None,
    dtype: str | None = None,
    context: int | None = None,
    block: int = 256,
    device: Device | str | int | None = None,
    cache: bool | str | os.PathLike[str] = True,
    limits: Limits | None = None,
) -> LanguageModel:
    """Loads a causal language model from the Hugging Face Hub, a folder in its format, or a GGUF file.

    `gguf_file` names such a file in the repository or folder. Its quantized weights stay as they are.
    `revision` is a branch, a tag or a commit on the Hub; by default the main branch as it is now.

    `weights` "int8" or "int4" quantizes it. It computes in `dtype`: by default "float16" if it is quantized
    or from GGUF, and otherwise "float32". `context` is the most tokens in one text: by default 4096, or the
    model's limit if that is less. A prompt is read `block` tokens at a time.

    The first load needs PyTorch, and keeps its conversion in `cache`. That and `limits` are as in Device.
    """
    require_weights(weights)
    source = os.fspath(name_or_folder)
    if gguf_file is not None and not is_gguf(source := f"{source}/{gguf_file}"):
        raise InputError(f"gguf_file must name a .gguf file, not {gguf_file!r}")
    dtype = dtype or ("float16" if weights or is_gguf(source) else "float32")
    if dtype not in _DTYPES:
        raise InputError(f"dtype must be one of {', '.join(_DTYPES)}, not {dtype!r}")
    for name, count in (("context", context), ("block", block)):
        if count is not None and operator.index(count) < 1:
            raise InputError(f"{name} must be at least 1, not {count}")
    if not isinstance(device, Device):
        device = Device(device, cache=cache, limits=limits)
    elif limits:
        raise InputError("`limits` cannot change an open Device; give them when opening it")
    root = os.fsdecode(resolve_options(None, None, cache)[2])
    try:
        revision = resolve_revision(source, revision)
        recipe, request = (
            Recipe(source, revision, weights, dtype),
            Request(context and int(context), int(block), device),
        )
        return _load(recipe, request, _system.unlimited(root) / "models" if root else None)
    except ModuleNotFoundError as missing:
        raise ImportError(
            f"tosavk.llm needs {missing.name}: install tosavk with its [llm] extra"
        ) from missing


def _load(recipe: Recipe, request: Request, shelf: Path | None) -> LanguageModel:
    if shelf:
        prepare_shelf(shelf)
    if shelf and (kept := shelf / recipe.folder_name()).exists():
        try:
            facts = Facts.read(kept)
            if facts.checksums != find_checksums(kept):
                raise ValueError("its graph or its weights have changed")
            return _open(kept, facts, request)
        except (OSError, ValueError, TypeError) as error:
            if isinstance(error, Error) and not isinstance(error, InvalidModelError):
                raise
            raise InvalidModelError(f"the conversion in {kept} is damaged; delete it: {error}") from error

    from ._conversion.convert import convert  # Only this needs PyTorch.

    # It gets its name only when it is whole and has passed the check.
    with scratch_folder(shelf) as staging:
        folder = staging / "model"
        folder.mkdir()
        facts, check = convert(recipe, request, folder)
        make_private(folder)
        model = _open(folder, facts, request)
        check(model._decoder)
        if shelf and not _system.MOVES_FOLDERS_IN_USE:
            del model
            gc.collect()
            _keep(folder, kept)
            return _open(kept, facts, request)
        if shelf:
            _keep(folder, kept)
    return model


def _keep(folder: Path, kept: Path) -> None:
    try:
        folder.rename(kept)
    except OSError:
        if not kept.is_dir():  # Or another process was first.
            raise


def _open(folder: Path, facts: Facts, request: Request) -> LanguageModel:
    import transformers

    context = request.choose_context(facts.source, facts.longest_context)
    with step("loading", mute=False):
        try:
            decoder = Decoder(folder, facts, context, request.block, request.device)
        except LimitError as error:
            advice = 'a shorter `context`, a smaller `block` or weights="int4" takes less memory'
            raise request.too_large(facts.source, f"{first_line(error)}; {advice}") from error
        except UnsupportedError as error:
            raise unsupported(facts.source, error) from error
        tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    generation_config = json.loads((folder / "generation_config.json").read_bytes())
    return LanguageModel(
        decoder, tokenizer, facts.stop_tokens, facts.vocabulary, generation_config, facts.model_type
    )
