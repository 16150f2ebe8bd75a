"""Tells an answer's content, reasoning and tool calls apart as it comes, with transformers' parser."""

import importlib.util
import json
import sys
import uuid
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import transformers

# The names in a response template, and those in the API.
_TEXT_FIELDS = {
    "content": "content",
    "reasoning_content": "reasoning_content",
    "thinking": "reasoning_content",
}


def _import_serving_utilities() -> ModuleType:
    """By its path, since its package imports PyTorch, which takes seconds and most of a server's memory."""
    path = Path(transformers.__file__).parent / "cli/serving/utils.py"
    spec = importlib.util.spec_from_file_location("_transformers_serving_utilities", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


_UTILITIES = _import_serving_utilities()


def response_template(tokenizer: Any, model_type: str) -> Any:
    """The tokenizer's, or the one that transformers has for the architecture, or None."""
    return _UTILITIES.get_response_template(tokenizer, SimpleNamespace(model_type=model_type))


def parse(parser: Any, pieces: Iterator[str], is_parallel: bool) -> Iterator[dict[str, Any]]:
    """Yields the deltas of a message. From a tool call that is malformed or cut short on, all is content."""
    begun: set[str] = set()
    calls = 0
    unsent = ""

    def deltas(events: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        nonlocal calls
        for event in events:
            if event["type"] == "region_close" and event["field"] == "tool_calls":
                for call in event["value"] if isinstance(event["value"], list) else [event["value"]]:
                    if is_parallel or not calls:
                        yield {"tool_calls": [_tool_call(calls, call["function"])]}
                        calls += 1
            elif event["type"] == "region_chunk" and (name := _TEXT_FIELDS.get(event["field"])):
                # The space that follows a marker is no part of the text.
                text = event["text"] if name in begun else event["text"].lstrip()
                if text:
                    begun.add(name)
                    yield {name: text}

    for piece in chain(pieces, [None]):
        unsent += piece or ""
        try:
            found = list(deltas(parser.finalize()[1] if piece is None else parser.feed(piece)))
        except (ValueError, KeyError, TypeError):
            yield {"content": unsent}
            yield from ({"content": rest} for rest in pieces)
            return
        yield from found
        if found:
            unsent = ""
        if calls and not is_parallel:
            return


def _tool_call(index: int, function: dict[str, Any]) -> dict[str, Any]:
    arguments = function["arguments"]
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return {
        "index": index,
        "id": uuid.uuid4().hex[:9],  # Mistral's templates take only nine letters and digits.
        "type": "function",
        "function": {"name": function["name"], "arguments": text},
    }
