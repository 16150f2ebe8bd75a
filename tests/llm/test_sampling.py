"""The distribution of samples, against a sort of all the logits in FP64."""

import ml_dtypes
import numpy as np
import pytest
import tosavk
from tosavk.llm._generation.options import Options
from tosavk.llm._generation.sampling import Sampler


def sampler(config=None, prompt=(0,), **options):
    return Sampler(Options(**{"temperature": 1, "top_k": 0, "seed": 0} | options), config or {}, prompt, [])


def probabilities(logits, temperature=1, top_k=0, top_p=1, min_p=0):
    logits = logits.astype(np.float64)
    order = np.argsort(-logits, kind="stable")
    weights = np.exp((logits - logits.max()) / temperature)
    if 0 < top_k < len(logits):
        weights[logits < logits[order[top_k - 1]]] = 0
    likelier = np.cumsum(weights[order]) - weights[order]
    weights[order[likelier >= top_p * weights.sum()]] = 0
    weights[weights < min_p] = 0
    return weights / weights.sum()


def require_distribution(tokens, expected):
    """Kolmogorov's test, in the order of the tokens and in that of their probabilities."""
    found = np.bincount(tokens, minlength=len(expected)) / len(tokens)
    assert not found[expected == 0].any()
    assert found[expected > 15 / len(tokens)].all()
    for order in np.arange(len(expected)), np.argsort(expected):
        assert abs(np.cumsum((found - expected)[order])).max() < 2.2 / len(tokens) ** 0.5


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"temperature": 0.4, "top_p": 0.9},
        {"top_p": 0.05},
        {"top_k": 7},
        {"top_k": 400, "top_p": 0.5, "temperature": 2},
        {"top_k": 10**20, "min_p": 0.3},
        {"top_k": 50, "top_p": 0.8, "min_p": 0.2},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("size", "spread", "dtype"),
    [(5, 1, np.float32), (4097, 3, np.float16), (9000, 0.1, ml_dtypes.bfloat16), (300, 0, np.float16)],
)
def test_samples_have_the_distribution_that_was_asked_for(size, spread, dtype, options):
    logits = np.random.default_rng(size).normal(-2, spread, size).astype(dtype)
    logits[1] = -np.inf
    choose = sampler(**options).choose
    require_distribution([choose(logits) for _ in range(3000)], probabilities(logits, **options))


@pytest.mark.parametrize(
    "options",
    [{"temperature": 0}, {"temperature": 1e-300}, {"top_p": 1e-300}, {"top_k": 1}, {"min_p": 1}],
    ids=str,
)
def test_the_extremes_give_the_likeliest_token(options):
    random, choose = np.random.default_rng(0), sampler(**options).choose
    for size in 1, 255, 256, 257, 4096, 65_537, 151_936:
        logits = random.normal(size=size).astype(np.float32)
        assert choose(logits) == logits.argmax()


def test_every_two_neighbours_in_fp16_are_told_apart():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = np.unique(values[values < np.inf])
    choose = sampler(temperature=0).choose
    assert all(choose(values[i : i + 2]) == 1 for i in range(len(values) - 1))


def test_openais_penalties_count_only_new_tokens():
    options = {"presence_penalty": 1.5, "frequency_penalty": 0.5, "logit_bias": {3: 0.25}}
    chooser, counts = sampler(prompt=[0, 0, 1], temperature=0, **options), np.zeros(4)
    logits = np.array([4.1, 3.2, 0.4, 1.05], np.float32)
    for _ in range(20):
        token = chooser.choose(logits)
        assert token == (logits + [0, 0, 0, 0.25] - 1.5 * (counts > 0) - 0.5 * counts).argmax()
        chooser.append(token)
        counts[token] += 1


def test_banning_every_token_is_an_error():
    with pytest.raises(tosavk.InputError, match="bans every token"):
        sampler({"suppress_tokens": [0, 1]}).choose(np.zeros(2, np.float32))
