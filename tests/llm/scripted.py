"""A language model that says what a test tells it to."""

import threading
from types import SimpleNamespace

import tosavk
from tosavk.llm._generation.decoder import Decoder

from tests.llm.tokenizing import byte_tokenizer

TEMPLATE = (
    "{% if tools %}{{ tools | tojson }}\n{% endif %}"
    "{% for m in messages %}"
    "{% if m.role == 'system' and not loop.first %}{{ raise_exception('system comes first') }}{% endif %}"
    "{{ m.role }}: {{ m.content }}"
    "{% for call in m.tool_calls %}{{ call.function.name }}({{ call.function.arguments.city }}){% endfor %}"
    "{{ '\\n' }}{% endfor %}"
    "<|im_start|>assistant\n{% if enable_thinking %}<think>{% endif %}"
)


class ScriptedDecoder:
    context, tokens_read, step = 2000, 0, SimpleNamespace(device=None)
    require_room = Decoder.require_room

    def __init__(self, tokenizer, answer):
        self.tokenizer, self.answer = tokenizer, [*tokenizer.encode(answer), tokenizer.eos_token_id]
        self.prompts = []
        self.is_running, self.may_run = threading.Event(), threading.Event()
        self.may_run.set()
        self.runs, self._tokens, self._rest = 0, None, None

    def next_token(self, tokens, choose, check):
        check()
        self.require_room(len(tokens))
        if tokens is not self._tokens:
            self._tokens, self._rest = tokens, iter(self.answer)
            self.prompts.append(self.tokenizer.decode(tokens))
        self.is_running.set()
        assert self.may_run.wait(60)
        self.runs += 1
        return next(self._rest)


def scripted(answer, model_type=""):
    tokenizer = byte_tokenizer()
    tokenizer.add_special_tokens({"eos_token": "</s>", "additional_special_tokens": ["<tool_call>"]})
    tokenizer.chat_template = TEMPLATE
    decoder = ScriptedDecoder(tokenizer, answer)
    return tosavk.llm.LanguageModel(
        decoder, tokenizer, [tokenizer.eos_token_id], len(tokenizer), {}, model_type
    )
