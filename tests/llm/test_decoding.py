"""A seeded Llama that was converted earlier, against the tokens that PyTorch gave for it."""

import json
from pathlib import Path
from unittest import mock

import pytest
import tosavk
from tosavk.llm._generation.decoder import Decoder
from tosavk.llm._model_cache import Facts

from tests.os.system import VALIDATE

FOLDER = Path(__file__).with_name("small_llama")
PROMPT, GREEDY = json.loads((FOLDER / "pytorch.json").read_text()).values()
CONTEXT = 96


@pytest.fixture(scope="module")
def model():
    device = tosavk.Device(cache=False, validate=VALIDATE, poison=True)
    yield tosavk.llm.LanguageModel(Decoder(FOLDER, Facts.read(FOLDER), CONTEXT, 16, device), None, [], 256)
    assert device.validation_messages == []


def test_it_gives_pytorchs_greedy_tokens(model):
    assert len(set(GREEDY)) > 20
    assert list(model.generate_tokens(PROMPT, max_tokens=64)) == GREEDY[:64]
    assert model.speed.later_tokens == 63


def test_a_later_call_reads_only_what_is_new(model):
    model.logits([0])
    assert list(model.generate_tokens(PROMPT, max_tokens=3)) == GREEDY[:3]
    assert model.speed.prompt_tokens == len(PROMPT)
    assert list(model.generate_tokens(PROMPT + GREEDY[:7], max_tokens=3)) == GREEDY[7:10]
    assert model.speed.prompt_tokens == 5


def test_a_block_at_the_end_of_the_context_stays_inside_it(model):
    model.logits([0])
    model.logits(PROMPT + GREEDY[:65])
    assert model.logits(PROMPT + GREEDY[:74]).argmax() == GREEDY[74]


def test_a_full_context_is_an_error_after_all_that_fits(model):
    tokens = []
    with pytest.raises(tosavk.LimitError, match="the context is full: it holds 96 tokens"):
        tokens.extend(model.generate_tokens(PROMPT + GREEDY[:70]))
    assert tokens[:5] == GREEDY[70:]
    assert len(PROMPT) + 70 + len(tokens) == CONTEXT + 1
    with pytest.raises(tosavk.LimitError, match="97 are needed"):
        model.generate_tokens([1] * 97)


def test_two_generations_may_take_turns(model):
    pairs = zip(model.generate_tokens(PROMPT, max_tokens=4), model.generate_tokens([5, 6, 7]), strict=False)
    assert [token for token, _ in pairs] == GREEDY[:4]


def test_ctrl_c_during_a_run_leaves_the_model_usable(model, monkeypatch):
    def interrupt(*arguments, running=tosavk.Model._running):
        with running(*arguments):
            raise KeyboardInterrupt

    model.logits(PROMPT)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tosavk.Model, "_running", interrupt)
        model.logits([*PROMPT[:2], *range(30)])
    assert list(model.generate_tokens(PROMPT, max_tokens=8)) == GREEDY[:8]


def test_a_generation_can_be_given_up_between_the_blocks_of_its_prompt(model):
    model.logits([0])
    generation, read = model._prepare(PROMPT + GREEDY[:40], {}), model._decoder.tokens_read
    generation.check = mock.Mock(side_effect=[None, TimeoutError])
    with pytest.raises(TimeoutError):
        next(generation.tokens())
    assert model._decoder.tokens_read - read == 16
    assert list(model.generate_tokens(PROMPT, max_tokens=3)) == GREEDY[:3]


def test_it_ends_before_a_stop_token(model, monkeypatch):
    monkeypatch.setattr(model, "stop_tokens", {GREEDY[9]})
    assert list(model.generate_tokens(PROMPT)) == GREEDY[: GREEDY.index(GREEDY[9])]


def test_the_models_configuration_gives_defaults_and_the_caller_wins(model, monkeypatch):
    def tokens(**options):
        return list(model.generate_tokens(PROMPT, seed=0, **options))

    sample = tokens(max_tokens=8, temperature=3, top_k=9)
    config = {"do_sample": True, "temperature": 3, "top_k": 9, "max_new_tokens": 8}
    monkeypatch.setattr(model, "generation_config", config)
    assert tokens() == sample != GREEDY[:8]
    assert tokens(temperature=0) == tokens(top_k=1) == GREEDY[:8]
    config |= {"do_sample": False, "max_new_tokens": None, "max_length": len(PROMPT) + 5}
    assert tokens() == GREEDY[:5]


def test_a_setting_that_is_lacking_is_refused_where_it_would_apply(model, monkeypatch):
    monkeypatch.setattr(model, "generation_config", {"typical_p": 0.5, "num_beams": 1})
    assert list(model.generate_tokens(PROMPT, max_tokens=2)) == GREEDY[:2]
    with pytest.raises(tosavk.UnsupportedError, match="sets typical_p"):
        model.generate_tokens(PROMPT, temperature=1)


def test_a_seed_repeats_a_sample(model):
    def sample(seed):
        return list(model.generate_tokens(PROMPT, max_tokens=8, temperature=1, seed=seed))

    assert sample(1) == sample(1) != sample(2)


@pytest.mark.parametrize(
    ("prompt", "options", "cause"),
    [
        ([], {}, "no token"),
        ([256], {}, "outside the model's 256"),
        ([1], {"max_tokens": -1}, "max_tokens"),
        ([1], {"temperature": -1}, "temperature"),
        ([1], {"top_p": 0}, "top_p"),
        ([1], {"seed": -1}, "seed"),
        ([1], {"top_k": -1}, "top_k"),
        ([1], {"min_p": 1.5}, "min_p"),
        ([1], {"repetition_penalty": 0}, "repetition_penalty"),
        ([1], {"presence_penalty": float("nan")}, "presence_penalty"),
        ([1], {"logit_bias": {256: 1}}, "logit_bias has a token outside"),
        ([1], {"stop": "."}, "is for text"),
    ],
)
def test_bad_arguments_are_refused_at_once(model, prompt, options, cause):
    with pytest.raises(tosavk.InputError, match=cause):
        model.generate_tokens(prompt, **options)
