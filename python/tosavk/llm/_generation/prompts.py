"""From a text or a chat to tokens, with a tokenizer of transformers."""

import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import InputError


def text_tokens(tokenizer: Any, prompt: str) -> list[int]:
    if not isinstance(prompt, str):
        raise InputError(f"the prompt is a {type(prompt).__name__}, not a str")
    encoded = tokenizer(prompt, return_special_tokens_mask=True, verbose=False)
    tokens: list[int] = encoded.input_ids
    # The mask marks what the tokenizer added.
    has_own_start = encoded.special_tokens_mask[:2] == [1, 0] and tokens[0] == tokens[1]
    return tokens[1:] if has_own_start else tokens


def chat_tokens(
    tokenizer: Any, messages: Sequence[Mapping[str, Any]], arguments: Mapping[str, Any]
) -> list[int]:
    """`arguments` are for the chat template."""
    import jinja2

    if tokenizer.chat_template is None:
        raise InputError("the model has no chat template, and can only continue a text")
    if not messages or not all(
        isinstance(m, Mapping) and "role" in m and ("content" in m or "tool_calls" in m) for m in messages
    ):
        raise InputError('messages must be a list such as [{"role": "user", "content": "Hello"}]')
    arguments = {name: value for name, value in arguments.items() if value is not None}
    arguments["tools"] = arguments.get("tools") or None
    _require_variables(tokenizer, arguments)
    try:
        encoded = tokenizer.apply_chat_template(
            list(messages), add_generation_prompt=True, tokenizer_kwargs={"verbose": False}, **arguments
        )
    except (jinja2.TemplateError, TypeError, ValueError) as error:
        raise InputError(f"the chat template refuses the messages: {error}") from error
    return list(encoded["input_ids"])


def _require_variables(tokenizer: Any, arguments: Mapping[str, Any]) -> None:
    """A template ignores what it does not know, which would hide a misspelt option or unseen tools."""
    words = set(re.findall(r"\w+", tokenizer.get_chat_template(tools=arguments["tools"])))
    # These would steer transformers instead, and one of them replaces the template.
    own = inspect.signature(tokenizer.apply_chat_template).parameters.keys() - {"tools", "documents"}
    # A model that never thinks has no use for the switch, and callers set it for any model.
    known = (words - own - {"messages"}) | {"enable_thinking"}
    for name, value in arguments.items():
        if value is not None and name not in known:
            raise InputError(
                f"{name!r:.80} is neither an option nor an argument of this model's chat template"
            )
