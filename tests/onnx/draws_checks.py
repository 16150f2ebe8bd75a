"""The random operators: their distributions, and when their numbers repeat."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tosavk

from tests.onnx.graphs import parse

COUNT = 20_000
# Chance passes each of these bounds less than once in a million times.
MOST_DISTANCE, MOST_DEVIATIONS = 2.8 / math.sqrt(COUNT), 5.5
NOISE = "(float[{0}] x) => (float[{0}] y) {{ y = RandomUniformLike{1}(x) }}"
X = np.zeros(64, "f4")


def distance(samples, cdf):
    """Kolmogorov and Smirnov's."""
    return np.abs(cdf(np.sort(samples.astype("f8"))) - np.linspace(0, 1, len(samples))).max()


def assert_frequency(hits, chance):
    assert abs(hits.mean() - chance) <= MOST_DEVIATIONS * math.sqrt(chance * (1 - chance) / hits.size)


def test_distributions_and_independence(device):
    file = parse(f"""(float[N] x) => (u, again, n) {{
        u = RandomUniformLike<low = -1.0, high = 3.0>(x)
        again = RandomUniformLike<low = -1.0, high = 3.0>(x)
        n = RandomNormal<mean = 2.0, scale = 3.0, shape = [{COUNT}]>() }}""")
    model = tosavk.load(file, device, seed=0)
    (u, again, n), (next_run, _, _) = (model.run(np.zeros(COUNT, "f4")) for _ in range(2))
    assert distance(u, lambda v: (v + 1) / 4) < MOST_DISTANCE
    assert distance(n, np.vectorize(lambda v: (1 + math.erf((v - 2) / 3 / 2**0.5)) / 2)) < MOST_DISTANCE
    correlations = np.corrcoef([u, again, n, next_run, np.roll(u, 1)]) - np.eye(5)
    assert np.abs(correlations).max() < MOST_DEVIATIONS / math.sqrt(COUNT)


def test_choices(device):
    text = f"""(float[{COUNT}] p, float[1, 4] logits, bool trains) => (coin, die, y, kept) {{
        coin = Bernoulli(p)
        die = Multinomial<sample_size = {COUNT}>(logits)
        y, kept = Dropout(p, ratio, trains) }}"""
    model = tosavk.load(parse(text, ratio=np.float32(0.25)), device, seed=1)
    inputs = np.full(COUNT, 0.3, "f4"), np.array([[0, math.log(3), -np.inf, math.log(6)]], "f4")
    coin, die, y, kept = model.run(*inputs, np.array(True))
    assert_frequency(coin, 0.3)
    for side, chance in enumerate([0.1, 0.3, 0, 0.6]):
        assert_frequency(die == side, chance)
    assert_frequency(kept, 0.75)
    np.testing.assert_allclose(y, kept * 0.4, rtol=1e-6)
    _, _, y, kept = model.run(*inputs, np.array(False))
    assert kept.all() and (y == inputs[0]).all()


def series(model, runs=2):
    return [model.run(X)[0].tobytes() for _ in range(runs)]


def test_only_a_seed_repeats_the_series(device, tmp_path):
    fixed, own = parse(NOISE.format(64, "")), parse(NOISE.format(64, "<seed = 5.0>"))
    (tmp_path / "m.onnx").write_bytes(fixed)
    tosavk.convert(tmp_path / "m.onnx", tmp_path / "m.tosa")
    first = series(tosavk.load(fixed, device, seed=7))
    for file in fixed, parse(NOISE.format("N", "")), tmp_path / "m.tosa":
        model = tosavk.load(file, device, seed=7)
        assert [each.name for each in model.inputs] == ["x"]
        assert series(model) == first
    seeded = series(tosavk.load(own, device))
    assert series(tosavk.load(own, device)) == seeded
    others = [
        run for seed in (None, None, 7 + 2**32) for run in series(tosavk.load(fixed, device, seed=seed))
    ]
    assert len({*first, *seeded, *others}) == 10


def test_concurrent_runs_share_out_the_series(device):
    first, second = (tosavk.load(parse(NOISE.format("N", "")), device, seed=3) for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        drawn = [run for runs in pool.map(series, [first] * 4, [4] * 4) for run in runs]
    assert sorted(drawn) == sorted(set(series(second, 16)))


@pytest.mark.parametrize("outer, inner", [(2, 3), (66, 2), (65, 65)])
def test_each_iteration_draws_anew(device, outer, inner):
    text = """(float[1] x) => (y) {
        rows = Loop(outer, "") <body = a (int64 i, bool go) => (bool on, float[?, 4] row) {
            on = Identity(go)
            row = Loop(inner, "") <body = b (int64 j, bool more) => (bool still, float[4] noise) {
                still = Identity(more)  noise = RandomUniform<shape = [4]>() }> }>
        y = Add(rows, x) }"""
    (y,) = tosavk.load(parse(text, outer=outer, inner=inner), device, seed=0).run(X[:1])
    assert len(np.unique(y.reshape(-1, 4), axis=0)) == outer * inner
