"""Converts a Hugging Face model to the graph of decoder.py and a file of weights, one weight at a time."""

import logging
import math
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch

import onnx

from ..._conversion.trials import Array
from ..._progress import step
from ...errors import Error, ExportError
from .._generation.decoder import Decoder
from .._model_cache import GRAPH_FILE, WEIGHTS_FILE, Facts, Recipe, find_checksums
from .._request import Request, unsupported
from .._sources import checkpoints
from .._sources.checkpoints import Checkpoint, Readers, Weight
from .._sources.revisions import is_gguf, is_local, resolve_revision
from .._tracing.stepper import Stepper
from .._tracing.trace import reads, trace
from .context import prove_context, stated_limit
from .streaming import Observer, streaming
from .verification import Sample, require_logits, require_unspoiled
from .weights import Form, Writer, choose_forms

# Real text, since quantizing moves the logits after random tokens much further.
_SAMPLE = (
    "The river rises in the hills, and flows through three towns before it reaches the sea. The first town is"
)
_MOST_CALIBRATION_TOKENS = 768
# Enough for the sample, and to observe the output matrix's inputs. All of a longer text's would be large.
_MOST_LOGITS = 160
# What the stepper's names of the model's parameters start with.
_PREFIX = "model."
# Converting patches transformers, and tracing PyTorch, for the whole process.
_ONE_AT_A_TIME = threading.Lock()


def convert(recipe: Recipe, request: Request, folder: Path) -> tuple[Facts, Callable[[Decoder], None]]:
    """Fills `folder`. Also gives the check that the loaded model must pass."""
    # Otherwise each head of queries gets its own copy of the keys that it shares with others.
    grouped = mock.patch("transformers.integrations.sdpa_attention.use_gqa_in_sdpa", lambda *_: True)
    with _ONE_AT_A_TIME, _blaming(recipe), grouped, torch.no_grad():
        with step("reading the model"):
            checkpoint = _read(recipe)
        model, tokenizer = checkpoint.model, checkpoint.tokenizer
        sample = tokenizer(_SAMPLE).input_ids
        with step("running PyTorch"):
            stepper = Stepper(model, stated_limit(model))
            proof = prove_context(stepper, checkpoint.readers, sample)
        context = request.choose_context(recipe.source, proof.longest)
        given = {_PREFIX + name: size for name, size in checkpoint.block_bytes.items()}
        request.require_room(recipe, context, stepper.state, partial(_weigh, stepper, given))
        graph, contexts = trace(stepper, proof.tried, proof.repeats)
        longest = min(proof.longest, contexts[-1])
        used = {name for node in graph.graph.node for name in reads(node)} - stepper.state.keys()
        forms = choose_forms(stepper, used, given, recipe.weights, recipe.dtype)

        # One run gives the logits after each token only if the text passes no threshold.
        thresholds = stepper.rotaries.thresholds
        sample = sample[: min([longest, *thresholds])]
        calibrates = any(form.bits and form.bits < 8 for form in forms.values())
        text = _calibration(tokenizer)[:longest] if calibrates else sample
        with step("writing the weights"):
            expected, quantized = _write(checkpoint, stepper, graph, forms, text, folder)
        if quantized:
            with step("running PyTorch"):
                exact = _logits(checkpoint, sample, checkpoint.readers) if calibrates else expected
                expected = _logits(checkpoint, sample, {**checkpoint.readers, **quantized})
    has_ties = any(node.op_type == "TopK" for node in graph.graph.node)
    trial = Sample(
        sample, expected, has_ties, partial(_state, stepper, sample, {**checkpoint.readers, **quantized})
    )
    if quantized:
        require_unspoiled(recipe, expected, exact)

    tokenizer.save_pretrained(folder)
    model.generation_config.to_json_file(folder / "generation_config.json")
    ends = model.generation_config.eos_token_id
    stop_tokens = {*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id} - {None}
    facts = Facts(
        source=recipe.source,
        revision=recipe.revision,
        dtype=recipe.dtype,
        longest_context=longest,
        least_rows=contexts[0],
        state=stepper.state,
        thresholds=thresholds,
        vocabulary=model.get_input_embeddings().num_embeddings,
        stop_tokens=sorted(stop_tokens),
        model_type=model.config.model_type,
        checksums=find_checksums(folder),
    )
    facts.write(folder)
    if is_local(recipe.source) and resolve_revision(recipe.source, None) != recipe.revision:
        raise OSError(f"{recipe.source} changed while it was converted")
    return facts, partial(require_logits, folder, facts, trial)


def _read(recipe: Recipe) -> Checkpoint:
    if not is_gguf(recipe.source):
        return checkpoints.read(recipe.source, recipe.revision)
    from .._gguf import reader as gguf_reader  # Only this needs the gguf package.

    return gguf_reader.read(recipe.source, recipe.revision)


def _calibration(tokenizer: Any) -> list[int]:
    """Codes of under 8 bits are chosen by how large each matrix's inputs are on this text."""
    text = Path(__file__).with_name("calibration.txt").read_text("utf-8")
    return list(tokenizer(text).input_ids[:_MOST_CALIBRATION_TOKENS])


def _weigh(stepper: Stepper, given: Mapping[str, int], weights: str | None, dtype: str) -> int:
    forms = choose_forms(stepper, dict(stepper.named_parameters()), given, weights, dtype)
    return sum(form.nbytes for form in forms.values())


def _write(
    checkpoint: Checkpoint,
    stepper: Stepper,
    model: onnx.ModelProto,
    forms: Mapping[str, Form],
    sample: list[int],
    folder: Path,
) -> tuple[Array, Readers]:
    """Gives the logits with the checkpoint's weights, and the weights that were quantized.

    Each matrix is written as the run of the sample comes to it, so it is read once and its inputs are known.
    """
    graph, buffers = model.graph, dict(stepper.named_buffers())
    with (folder / WEIGHTS_FILE).open("wb") as file, ThreadPoolExecutor(1) as thread:
        writer, latest = Writer(file, graph, forms), thread.submit(lambda: None)

        def observe(name: str, weight: Weight, inputs: torch.Tensor) -> None:
            """The run goes on meanwhile, but by no more than one matrix."""
            nonlocal latest
            importance = inputs.reshape(-1, inputs.shape[-1]).square().mean(0).numpy()
            latest.result()
            latest = thread.submit(writer.write, _PREFIX + name, weight, importance)

        logits = _logits(checkpoint, sample, checkpoint.readers, observe)
        latest.result()
        for name in [*writer.waiting]:
            weight = buffers[name] if name in buffers else checkpoint.readers[name.removeprefix(_PREFIX)]()
            writer.write(name, weight)
    nodes = [*writer.nodes, *graph.node]
    del graph.node[:]
    graph.node.extend(nodes)
    (folder / GRAPH_FILE).write_bytes(model.SerializeToString())
    return logits, {name.removeprefix(_PREFIX): read for name, read in writer.quantized.items()}


def _logits(
    checkpoint: Checkpoint, sample: list[int], readers: Readers, observe: Observer | None = None
) -> Array:
    """After each token, or some of a long text. With no cache, so that they owe nothing to the stepper."""
    kept = torch.arange(0, len(sample), math.ceil(len(sample) / _MOST_LOGITS))
    with streaming(checkpoint.model, readers, observe):
        output = checkpoint.model(input_ids=torch.tensor([sample]), use_cache=False, logits_to_keep=kept)
    logits: Array = output.logits[0].numpy()
    return logits


def _state(stepper: Stepper, sample: list[int], readers: Readers) -> dict[str, Array]:
    state = stepper.blank_state(len(sample))
    with streaming(stepper.model, readers):
        torch.func.functional_call(stepper, state, stepper.words(sample))
    return {name: tensor.numpy() for name, tensor in state.items()}


@contextmanager
def _blaming(recipe: Recipe) -> Iterator[None]:
    """A model that does not fit this way of running fails in its own code, with any kind of exception."""
    disabled = logging.root.manager.disable
    logging.disable(max(disabled, logging.ERROR))  # PyTorch logs a traceback before it raises.
    try:
        yield
    except (OSError, MemoryError, ModuleNotFoundError):
        raise
    except Exception as error:
        if isinstance(error, Error) and not isinstance(error, ExportError):
            raise
        raise unsupported(recipe.source, error) from error
    finally:
        logging.disable(disabled)
