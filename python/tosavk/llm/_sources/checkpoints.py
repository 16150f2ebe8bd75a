"""Opens a model and its tokenizer from one revision, and refuses tensors that do not fit the architecture.

transformers does the loading, with all its renaming, joining and checking, but on tensors that have only
shapes. Each parameter is left hollow, beside a function that reads its values.
"""

import copy
import threading
import traceback
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias
from unittest import mock

import torch
import transformers
from safetensors import SafetensorError
from transformers import core_model_loading as loading

from ...errors import InvalidModelError
from .blocks import Blocks
from .prequantized import widening

Weight: TypeAlias = torch.Tensor | Blocks
Readers: TypeAlias = Mapping[str, Callable[[], Weight]]

# The eager implementation reads one expert at a time.
MODEL_OPTIONS = {"dtype": torch.float32, "experts_implementation": "eager"}
_MOST_NAMES = 5


@dataclass(frozen=True)
class Checkpoint:
    model: Any  # Its parameters are hollow, and its buffers real.
    tokenizer: Any
    readers: Readers  # For each of `model.named_parameters()`.
    block_bytes: Mapping[str, int] = field(default_factory=dict)  # For those that are read as Blocks.


def hollow(shape: Sequence[int], dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """A tensor that takes no memory. One on the meta device would draw the model's own constants there."""
    return torch.zeros((), dtype=dtype).expand(tuple(shape))


def read(source: str, revision: str) -> Checkpoint:
    """`revision` is from `resolve_revision`. transformers ignores that of a folder."""
    options = {"revision": revision, "trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(source, **options)
    readers: dict[str, Callable[[], torch.Tensor]] = {}
    thread = threading.current_thread()

    def load(*args: Any, **kwargs: Any) -> Any:
        """Another thread may be loading a model of its own."""
        if threading.current_thread() is thread:
            return _load_hollow(readers, *args, **kwargs)
        return loading.convert_and_load_state_dict_in_model(*args, **kwargs)

    try:
        with (
            mock.patch("transformers.modeling_utils.convert_and_load_state_dict_in_model", load),
            widening(source, config) as widened,
        ):
            # transformers would fill the gaps with random numbers, and only log that.
            model, report = transformers.AutoModelForCausalLM.from_pretrained(
                source,
                config=widened,
                output_loading_info=True,
                ignore_mismatched_sizes=True,
                **MODEL_OPTIONS,
                **options,
            )
    except SafetensorError as error:
        raise InvalidModelError(f"the weights of {source} are damaged: {error}") from error
    except RuntimeError as error:
        # When it cannot join tensors, as those of experts, the names are only in the frame that raised this.
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if not (unjoined := getattr(frame.f_locals.get("loading_info"), "conversion_errors", None)):
            raise
        cause = f"the parts of {_some(unjoined)} are missing or do not fit"
        raise InvalidModelError(f"in the checkpoint of {source}, {cause}") from error
    unknown = [name for name in report["unexpected_keys"] if not _is_harmless(name, model, config)]
    require_fit(source, model, report["missing_keys"], unknown, report["mismatched_keys"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, **options)
    if not tokenizer.is_fast:
        raise ValueError("its tokenizer is not one of the `tokenizers` library")
    return Checkpoint(model, tokenizer, _resolve_ties(model, readers))


def require_fit(
    source: str, model: Any, missing: Collection[str], unknown: Collection[str], mismatched: Iterable[Any]
) -> None:
    """Each of `mismatched` is a name, the shape that is given and the one that is wanted."""
    misshapen = [f"{name} as {list(given)} for {list(wanted)}" for name, given, wanted in mismatched]
    faults = {"lacks": missing, "has the unknown": unknown, "has": misshapen}
    if any(faults.values()):
        listed = "; it ".join(f"{verb} {_some(names)}" for verb, names in faults.items() if names)
        raise InvalidModelError(
            f"the checkpoint of {source} does not fit {type(model).__name__}: it {listed}"
        )


def _load_hollow(
    readers: dict[str, Any], model: Any, state_dict: dict[str, Any], load_config: Any, **options: Any
) -> Any:
    """Stands in for the function of transformers that fills a model, and fills `readers` too."""
    tensors = {key: stored[...] for key, stored in state_dict.items()}  # Views of the mapped files.
    shapes = {key: tensor.to("meta") for key, tensor in tensors.items()}
    on_meta = copy.copy(load_config)
    vars(on_meta)["device_map"] = {"": "meta"}
    with mock.patch.object(loading, "tqdm", lambda items, **_: items):  # No weight is loaded yet.
        result = loading.convert_and_load_state_dict_in_model(model, shapes, on_meta, **options)
    if result[0].conversion_errors:
        return result

    readers |= _find_readers(model, tensors, load_config)
    for name, reader in readers.items():
        path, _, attribute = name.rpartition(".")
        module = model.get_submodule(path)
        old = getattr(module, attribute)
        is_parameter = isinstance(old, torch.nn.Parameter)
        new = _parameter(old) if is_parameter else reader().to(old.dtype, copy=True)
        new._is_hf_initialized = True
        setattr(module, attribute, new)
    return result


def _find_readers(model: Any, tensors: dict[str, torch.Tensor], load_config: Any) -> dict[str, Any]:
    """By the model's own names. Several tensors may be joined into one, and one may be split."""
    rules, wanted = load_config.weight_mapping or [], model.state_dict()
    renamings = [rule for rule in rules if isinstance(rule, loading.WeightRenaming)]
    converters = [rule for rule in rules if isinstance(rule, loading.WeightConverter)]
    readers: dict[str, Any] = {}
    parts = defaultdict(list)
    for key in sorted(tensors, key=loading.dot_natural_key):
        name, pattern = loading.rename_source_key(key, renamings, converters, model.base_model_prefix, wanted)
        if name not in wanted and key in wanted:
            name, pattern = key, None
        if name in wanted and pattern is None:
            readers[name] = partial(tensors.get, key)
        elif name in wanted:
            parts[name].append((key, pattern))

    def convert(first: str, device: str) -> dict[str, torch.Tensor]:
        converter = copy.deepcopy(next(c for c in converters if parts[first][0][1] in c.source_patterns))
        for key, pattern in parts[first]:
            converter.add_tensor(first, key, pattern, partial(tensors[key].to, device))
        made = converter.convert(
            first, model=model, config=model.config, hf_quantizer=load_config.hf_quantizer
        )
        return {name: each[0] if isinstance(each, list) else each for name, each in made.items()}

    for first in parts:
        for name in convert(first, "meta"):
            readers[name] = partial(lambda first, name: convert(first, "cpu")[name], first, name)
    return readers


def _resolve_ties(model: Any, readers: Mapping[str, Callable[[], torch.Tensor]]) -> Readers:
    """A checkpoint may have either of two tied parameters, or both. Those that differ are no longer tied."""
    first: dict[torch.Tensor, Callable[[], torch.Tensor]] = {}
    for name, parameter in [*model.named_parameters(remove_duplicate=False)]:
        if not (reader := readers.get(name)):
            continue
        if parameter in first and not torch.equal(reader(), first[parameter]()):
            path, _, attribute = name.rpartition(".")
            setattr(model.get_submodule(path), attribute, _parameter(parameter))
        first.setdefault(model.get_parameter(name), reader)
    # What the architecture lets a checkpoint lack, transformers has filled.
    return {name: first.get(parameter, parameter.detach) for name, parameter in model.named_parameters()}


def _parameter(like: torch.Tensor) -> torch.nn.Parameter:
    return torch.nn.Parameter(hollow(like.shape, like.dtype), requires_grad=False)


def _is_harmless(name: str, model: Any, config: Any) -> bool:
    """Whether it is a constant that older releases saved, or belongs to a part that is not for text."""
    buffers = {buffer for buffer, _ in model.named_buffers()}
    if name.endswith(".masked_bias") or {name, f"{model.base_model_prefix}.{name}"} & buffers:
        return True
    is_only_a_part = type(config) is not type(model.config)
    return is_only_a_part and name.partition(".")[0] not in {*dict(model.named_children()), "language_model"}


def _some(names: Iterable[str]) -> str:
    ordered = sorted(ascii(name)[1:-1] for name in names)
    more = f" and {len(ordered) - _MOST_NAMES} more" if len(ordered) > _MOST_NAMES else ""
    return ", ".join(ordered[:_MOST_NAMES]) + more
