"""The decoder's choice of runs and slots, with a stand-in for its programs whose state is the text read."""

import random
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import numpy as np
import pytest
import tosavk
from tosavk.llm._generation import decoder as decoding
from tosavk.llm._generation.snapshots import SLOTS

CONTEXT = 200


class Programs:
    """Its logits are the tokens that the state has taken in, and then those of the rows of keys."""

    def __init__(self):
        self.reset()
        self.fault = lambda: None

    def reset(self):
        self.slots, self.rows = [None] * SLOTS, [-1] * CONTEXT

    @contextmanager
    def _running(self, words):
        *tokens, source, target, count, start, last = words.tolist()
        assert start + len(tokens) <= CONTEXT
        state, fault = (self.slots[source] if start else []) + tokens[:count], self.fault()
        self.slots[target] = None if fault else state
        self.rows[start : start + len(tokens)] = [-1] * len(tokens) if fault else tokens
        if fault in (KeyboardInterrupt, tosavk.InputError):
            raise fault("it fails")
        if fault and count == last + 1:  # Any earlier run's overflow would spread to this one.
            yield SimpleNamespace(all=lambda: [[-1]])
        elif fault:
            raise KeyboardInterrupt
        else:
            yield SimpleNamespace(all=lambda: [[0], np.array(state + self.rows[: start + last + 1])])


@pytest.fixture
def decoder(monkeypatch, request):
    programs = Programs()
    monkeypatch.setattr(decoding, "open_program", lambda *_, **__: None)
    monkeypatch.setattr(decoding.models, "load", lambda *_, **__: programs)
    facts = SimpleNamespace(state={"state": [SLOTS, 1]}, thresholds=[])
    return decoding.Decoder(None, facts, CONTEXT, getattr(request, "param", 64), SimpleNamespace(_limits=()))


def tokens_read(decoder, text):
    before = decoder.tokens_read
    assert decoder.logits(text).tolist() == text + text
    return decoder.tokens_read - before


@pytest.mark.parametrize("decoder", [1, 7, 64, CONTEXT], indirect=True)
def test_each_text_gets_its_own_state_whatever_came_before_or_failed(decoder):
    rng, text, right = random.Random(0), [0], 0
    faults = [KeyboardInterrupt, tosavk.InputError, "overflow"]
    decoder.step.fault = lambda: rng.choice(faults) if rng.random() < 0.02 else None
    for _ in range(1000):
        kept = rng.choice([len(text)] * 3 + [max(len(text) - rng.randrange(12), 0), rng.randrange(len(text))])
        text = (text[:kept] + rng.choices(range(3), k=rng.choice([0, 1, 1, 2, 9, 70])))[:CONTEXT] or [1]
        with suppress(KeyboardInterrupt, tosavk.InputError, tosavk.UnsupportedError):
            tokens_read(decoder, text)
            right += 1
    assert 400 < right < 1000


def answer(decoder, prompt):
    for count in range(1, 10):
        assert tokens_read(decoder, prompt + [9] * count) == 1


def test_a_later_turn_that_rewrites_the_end_of_the_prompt_reads_little_more_than_itself(decoder):
    prompt = [1] * 50
    assert tokens_read(decoder, prompt) == 50
    for turn in range(2, 6):
        answer(decoder, prompt)
        prompt = prompt[:-4] + [turn] * 30
        assert tokens_read(decoder, prompt) == 4 + 30


def test_asking_again_reads_little(decoder):
    prompt = [1] * 50
    tokens_read(decoder, prompt)
    assert tokens_read(decoder, prompt) <= 8
    answer(decoder, prompt)
    assert tokens_read(decoder, prompt + [9] * 9) == 1
    assert tokens_read(decoder, prompt) == 8


def test_a_start_that_two_prompts_share_is_not_read_for_a_third(decoder):
    counts = []
    for question in range(2, 6):
        counts.append(tokens_read(decoder, prompt := [1] * 100 + [question] * 20))
        answer(decoder, prompt)
    assert counts == [120, 120, 20, 20]
