"""A seeded Llama that was converted earlier, against the tokens that PyTorch gave for it."""

import json
from pathlib import Path

import numpy as np
import pytest
import tosavk
from tosavk.llm._decoder import Decoder
from tosavk.llm._sampling import Sampler

FOLDER = Path(__file__).with_name("small_llama")
PROMPT, GREEDY = json.loads((FOLDER / "pytorch.json").read_text()).values()
CONTEXT = 96


@pytest.fixture(scope="module")
def model():
    device = tosavk.Device(cache=False, validate=True, poison=True)
    yield tosavk.llm.LanguageModel(Decoder(FOLDER, CONTEXT, device), None, [], 256)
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


def test_it_ends_before_a_stop_token(model, monkeypatch):
    monkeypatch.setattr(model, "stop_tokens", {GREEDY[9]})
    assert list(model.generate_tokens(PROMPT)) == GREEDY[: GREEDY.index(GREEDY[9])]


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
    ],
)
def test_bad_arguments_are_refused_at_once(model, prompt, options, cause):
    with pytest.raises(tosavk.InputError, match=cause):
        model.generate_tokens(prompt, **options)


@pytest.mark.parametrize(
    ("temperature", "top_p", "expected"),
    [
        (1, 1, [0.1, 0.4, 0.2, 0.3]),
        (0.5, 1, [1 / 30, 16 / 30, 4 / 30, 9 / 30]),
        (1, 0.6, [0, 4 / 7, 0, 3 / 7]),
    ],
)
def test_samples_have_the_distribution_that_was_asked_for(temperature, top_p, expected):
    sampler, logits = Sampler(temperature, top_p, seed=0), np.log([1, 4, 2, 3])
    counts = np.bincount([sampler.choose(logits) for _ in range(4000)], minlength=4)
    np.testing.assert_allclose(counts / 4000, expected, atol=0.025)
    assert list(counts == 0) == [share == 0 for share in expected]


def test_top_p_may_need_most_of_the_vocabulary():
    sampler, logits = Sampler(1, 0.9, seed=0), np.linspace(0, -1e-6, 1000)
    assert 850 < max(sampler.choose(logits) for _ in range(300)) <= 900
