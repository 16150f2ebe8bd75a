"""Opens a GGUF file as a Checkpoint."""

from pathlib import Path
from typing import Any

import gguf
import torch
import transformers

from ...errors import Error, InvalidModelError, UnsupportedError
from .._request import first_line
from .._sources.checkpoints import MODEL_OPTIONS, Checkpoint, hollow, require_fit
from .._sources.revisions import gguf_paths
from .blocks import TYPES
from .config import read_config
from .tensors import Tensors
from .tokenizer import read_generation_config, read_tokenizer

_VOCABULARY = {f"tokenizer.ggml.{name}" for name in ("tokens", "merges", "scores", "token_type")}


def read(source: str, revision: str) -> Checkpoint:
    paths = gguf_paths(source, revision)
    try:
        metadata, tensors = _parse(paths)
        architecture = metadata["general.architecture"]
        own = f"{architecture}."
        settings = {key.removeprefix(own): value for key, value in metadata.items() if key.startswith(own)}
        if (layers := settings.get("block_count", 0)) > len(tensors):
            raise ValueError(f"it has too few tensors for {layers} layers")
        config = read_config(paths[0], architecture, settings, tensors)
        tokenizer = read_tokenizer(paths[0], metadata)
        checkpoint = _bind(source, config, tokenizer, Tensors(architecture, config, tensors))
    except UnsupportedError as error:
        raise UnsupportedError(f"{source} is not supported: {error}") from error
    except (Error, OSError, MemoryError, ImportError):
        raise
    except Exception as error:  # The libraries raise any kind at a wrong byte.
        cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise InvalidModelError(f"{source} is damaged, or not a GGUF model: {cause}") from error
    checkpoint.model.generation_config = read_generation_config(metadata, tokenizer)
    return checkpoint


def _parse(paths: list[Path]) -> tuple[dict[str, Any], dict[str, gguf.ReaderTensor]]:
    """The first file's metadata, less the vocabulary, and the tensors of all."""
    files = [gguf.GGUFReader(path) for path in paths]
    if files[0].endianess != gguf.GGUFEndian.LITTLE:
        raise UnsupportedError("it is big-endian")
    fields = files[0].fields.items()
    metadata = {key: field.contents() for key, field in fields if key not in _VOCABULARY}
    if (count := metadata.get("split.count") or 1) != len(files):
        raise ValueError(
            f"it is one of {count} parts, but its name does not end as -00001-of-{count:05}.gguf does"
        )
    return metadata, {tensor.name: tensor for file in files for tensor in file.tensors}


def _bind(source: str, config: Any, tokenizer: Any, tensors: Tensors) -> Checkpoint:
    with torch.device("meta"):
        outline = transformers.AutoModelForCausalLM.from_config(config)
    shapes = {name: tuple(parameter.shape) for name, parameter in outline.named_parameters()}
    parts = {name: tensors.parts(name) for name in shapes}
    misshapen = []
    for name, found in parts.items():
        given = found[0].shape[::-1].tolist() if found else [*shapes[name]]
        if len(found) > 1:
            given[-2] *= len(found)
        # The file drops axes of one element.
        if [size for size in given if size > 1] != [size for size in shapes[name] if size > 1]:
            misshapen.append((found[0].name, given, shapes[name]))
    missing = [name for name, found in parts.items() if not found]
    require_fit(source, outline, missing, tensors.others(parts.values()), misshapen)

    # transformers computes the buffers, and leaves these as they are.
    weights = {name: hollow(shape) for name, shape in shapes.items()}
    model = type(outline).from_pretrained(None, config=config, state_dict=weights, **MODEL_OPTIONS)
    readers = {name: tensors.reader(name, shape) for name, shape in shapes.items()}
    in_blocks = {name: found for name, found in parts.items() if found[0].tensor_type.name in TYPES}
    sizes = {name: sum(part.n_bytes for part in found) for name, found in in_blocks.items()}
    return Checkpoint(model.requires_grad_(False), tokenizer, readers, sizes)
