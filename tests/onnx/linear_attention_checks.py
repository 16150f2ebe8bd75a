"""LinearAttention in chunks and token by token, against ONNX's reference evaluator."""

import numpy as np
import pytest
import tosavk
from onnx.reference import ReferenceEvaluator
from tosavk._runtime.info import open_model

from tests.onnx.graphs import assert_close, normal, parse, single

KEY, VALUE = 8, 6
HEADS = {
    "equal": {"q_num_heads": 2, "kv_num_heads": 2},
    "more queries": {"q_num_heads": 4, "kv_num_heads": 2},
    "more values": {"q_num_heads": 2, "kv_num_heads": 2, "v_num_heads": 4},
}


def case(tokens, rule="gated_delta", heads="equal", decays=1):
    rng, counts = np.random.default_rng(tokens), HEADS[heads]
    states = counts.get("v_num_heads", 2)
    keys = normal(rng, 2, tokens, 2, KEY)
    return single(
        "LinearAttention",
        normal(rng, 2, tokens, counts["q_num_heads"] * KEY),
        (keys / np.linalg.norm(keys, axis=-1, keepdims=True)).reshape(2, tokens, -1),
        normal(rng, 2, tokens, states * VALUE),
        normal(rng, 2, states, KEY, VALUE),
        -rng.random((2, tokens, states * decays), "f4") / 8 if "gated" in rule else None,
        rng.random((2, tokens, states), "f4") if "delta" in rule else None,
        outputs=2,
        opset=29,
        update_rule=rule,
        **counts,
    )


def check(file, inputs, device):
    model = tosavk.load(file, device)
    assert_close(model.run(**inputs), ReferenceEvaluator(file).run(None, inputs), 5e-5)
    return model


def test_a_chunk_of_tokens_takes_a_few_dispatches(device):
    short, long = (len(check(*case(tokens), device).plan.dispatches) for tokens in (150, 150 + 64))
    assert long - short <= 6


@pytest.mark.full
@pytest.mark.parametrize("heads", HEADS)
@pytest.mark.parametrize("rule", ["gated_delta", "gated", "delta", "linear"])
@pytest.mark.parametrize("tokens", [1, 11, 130])
def test_each_rule(tokens, rule, heads, device):
    check(*case(tokens, rule, heads), device)


@pytest.mark.parametrize("rule", ["gated_delta", "gated"])
def test_each_element_of_a_key_may_have_its_own_decay(rule, device):
    check(*case(70, rule, "more values", decays=KEY), device)


def test_equal_keys_and_strong_decays_lose_no_digits(device):
    file, inputs = case(150)
    inputs["x1"][:] = inputs["x1"][:, :1]
    inputs["x5"][:] = 0.95
    inputs["x4"][:, 70], inputs["x4"][:, 130] = -1e5, -np.inf
    check(file, inputs, device)


def test_a_variable_that_holds_its_state_stays_fp32(device):
    file = parse(
        """(float[1, 1, 2] x, float[1, 1, 2, 2] state, float[1, 1, 2] last) => (y, next, now) {
        y, next = LinearAttention<q_num_heads = 1, kv_num_heads = 1, update_rule = "linear">(x, x, x, state)
        now = Add(x, last) }""",
        opset=29,
    )
    parsed = open_model(file, dtype="float16", state=[("state", "next"), ("last", "now")])
    assert [str(each.dtype) for each in parsed.info.variables] == ["float32", "float16"]
