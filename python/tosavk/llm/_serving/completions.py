"""From a request's body to a generation, and from that to the objects that the API gives."""

import time
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from .._generation.prompts import chat_tokens, text_tokens
from .._model import LanguageModel
from .parsing import parse, response_template
from .requests import Body, ChatBody, TextBody

Object = dict[str, Any]


class Completion:
    """Making one refuses what is wrong with the request. The model runs only as `deltas` is read."""

    deltas: Iterator[Object]
    opening: tuple[Object, ...] = ()  # The deltas that start a stream.
    _has_called = False
    _prefix: str
    _kinds: tuple[str, str]  # Of the whole, and of a chunk.

    def __init__(
        self, model: LanguageModel, name: str, defaults: Mapping[str, Any], body: Body, prompt: list[int]
    ) -> None:
        self.generation = model._prepare(prompt, {**defaults, **body.options()}, fills=True)
        self._head = {"id": f"{self._prefix}-{uuid.uuid4().hex}", "created": int(time.time()), "model": name}

    def whole(self, deltas: list[Object]) -> Object:
        choices = [self._choice(self._joined(deltas), self._finish_reason())]
        return self._head | {"object": self._kinds[0], "choices": choices, "usage": self._usage()}

    def chunk(self, delta: Object, finish_reason: str | None = None) -> Object:
        return self._head | {
            "object": self._kinds[1],
            "choices": [self._choice(self._part(delta), finish_reason)],
        }

    def last_chunks(self, with_usage: bool) -> Iterator[Object]:
        last = self.chunk({}, self._finish_reason())
        yield last
        if with_usage:
            yield last | {"choices": [], "usage": self._usage()}

    def _part(self, delta: Object) -> Object:
        raise NotImplementedError

    def _joined(self, deltas: list[Object]) -> Object:
        raise NotImplementedError

    def _choice(self, content: Object, finish_reason: str | None) -> Object:
        return {"index": 0, **content, "logprobs": None, "finish_reason": finish_reason}

    def _finish_reason(self) -> str:
        return "length" if self.generation.is_cut_short else "tool_calls" if self._has_called else "stop"

    def _usage(self) -> Object:
        prompt, new = len(self.generation.prompt), self.generation.count
        return {
            "prompt_tokens": prompt,
            "completion_tokens": new,
            "total_tokens": prompt + new,
            "prompt_tokens_details": {"cached_tokens": max(prompt - self.generation.speed.prompt_tokens, 0)},
        }


class TextCompletion(Completion):
    _prefix, _kinds = "cmpl", ("text_completion", "text_completion")

    def __init__(self, model: LanguageModel, name: str, defaults: Mapping[str, Any], body: TextBody) -> None:
        prompt = body.only_prompt()
        tokens = text_tokens(model.tokenizer, prompt) if isinstance(prompt, str) else prompt
        super().__init__(model, name, defaults, body, tokens)
        self.deltas = ({"text": text} for text in self.generation.text(model.tokenizer, continues=True))

    def _part(self, delta: Object) -> Object:
        return delta or {"text": ""}

    def _joined(self, deltas: list[Object]) -> Object:
        return {"text": _text("text", deltas)}


class ChatCompletion(Completion):
    opening = ({"role": "assistant", "content": ""},)
    _prefix, _kinds = "chatcmpl", ("chat.completion", "chat.completion.chunk")

    def __init__(self, model: LanguageModel, name: str, defaults: Mapping[str, Any], body: ChatBody) -> None:
        tokenizer, messages = model.tokenizer, [message.for_template() for message in body.messages]
        prompt = chat_tokens(tokenizer, messages, body.template_arguments())
        super().__init__(model, name, defaults, body, prompt)
        template = response_template(tokenizer, model._model_type)
        pieces = self.generation.text(tokenizer, continues=False, keeps_special=template is not None)
        if template is None:
            self.deltas = ({"content": text} for text in pieces)
        else:
            # The prompt may have opened a part of the answer, such as its reasoning.
            prefix = tokenizer.decode(prompt)
            parser = tokenizer.get_response_parser(template, prefix=prefix, tools=body.offered_tools())
            self.deltas = self._noting_calls(parse(parser, pieces, body.parallel_tool_calls))

    def _noting_calls(self, deltas: Iterator[Object]) -> Iterator[Object]:
        for delta in deltas:
            self._has_called |= "tool_calls" in delta
            yield delta

    def _part(self, delta: Object) -> Object:
        return {"delta": delta}

    def _joined(self, deltas: list[Object]) -> Object:
        message: Object = {"role": "assistant", "content": _text("content", deltas)}
        if reasoning := _text("reasoning_content", deltas):
            message["reasoning_content"] = reasoning
        if calls := [call for delta in deltas for call in delta.get("tool_calls", ())]:
            message["tool_calls"] = [{key: call[key] for key in ("id", "type", "function")} for call in calls]
            message["content"] = message["content"] or None
        return {"message": message}


def _text(name: str, deltas: list[Object]) -> str:
    return "".join(delta.get(name, "") for delta in deltas)
