"""Recurrent layers and loops: both directions in one step of two dispatches, however many steps there are."""

from collections import Counter

import numpy as np
import pytest
import tosavk

from tests.onnx.graphs import Constant, assert_close, normal, oracle, parse, single
from tests.os.system import VALIDATE

LAYERS = {
    "lstm": ("LSTM", {}),
    "lstm with lengths": ("LSTM", {"lengths": True}),
    "lstm with peepholes": ("LSTM", {"peepholes": True, "clip": 0.8}),
    "lstm of two kinds": (
        "LSTM",
        {"activations": ["Sigmoid", "Tanh", "Tanh", "Sigmoid", "Softsign", "Relu"]},
    ),
    "gru": ("GRU", {}),
    "gru with lengths": ("GRU", {"lengths": True}),
    "gru that resets late": ("GRU", {"linear_before_reset": 1}),
    "gru that resets late, with lengths": ("GRU", {"linear_before_reset": 1, "lengths": True}),
    "rnn of two kinds": ("RNN", {"activations": ["Tanh", "Softsign"]}),
}


def layer(name, steps, batch, hidden=16):
    op, attributes = LAYERS[name][0], dict(LAYERS[name][1])
    gates, states = {"LSTM": (4, 2), "GRU": (3, 1), "RNN": (1, 1)}[op]
    rng = np.random.default_rng(steps)
    width = gates * hidden
    operands = [normal(rng, steps, batch, 8)]
    operands += [
        Constant(normal(rng, 2, *shape) / 8) for shape in [(width, 8), (width, hidden), (2 * width,)]
    ]
    operands += [rng.integers(1, steps + 1, batch, "i4") if attributes.pop("lengths", False) else None]
    operands += [normal(rng, 2, batch, hidden) for _ in range(states)]
    if attributes.pop("peepholes", False):
        operands.append(Constant(normal(rng, 2, 3 * hidden) / 8))
    return single(
        op, *operands, outputs=1 + states, hidden_size=hidden, direction="bidirectional", **attributes
    )


def dispatches(model, inputs):
    return len(model.profile(**inputs))


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("name", LAYERS)
def test_a_step_takes_two_dispatches_at_most(name, batch, agrees):
    for steps, more in (3, 2), (70, 21):
        cases = [layer(name, count, batch) for count in (steps, steps + more)]
        short, long = (dispatches(agrees(*case), case[1]) for case in cases)
        assert long - short <= 2 * more


@pytest.mark.parametrize("name", ["lstm", "gru", "gru that resets late"])
def test_a_narrow_step_takes_no_more(name, agrees):
    cases = [layer(name, steps, 3) for steps in (70, 91)]
    short, long = (dispatches(agrees(*case, tolerance=1e-2, dtype="float16"), case[1]) for case in cases)
    assert long - short <= 2 * 21


@pytest.mark.parametrize("name", ["lstm with lengths", "gru"])
@pytest.mark.parametrize("without", ["all", "fusion", "addresses,narrow-types"])
def test_without_features(name, without):
    device = tosavk.Device(without=without, cache=False, validate=VALIDATE, poison=True)
    file, inputs = layer(name, 67, 3, hidden=5)
    assert_close(tosavk.load(file, device).run(**inputs), oracle(file, inputs))
    assert device.validation_messages == []


def test_a_loop_of_several_submissions_is_right_and_keeps_its_deadline(agrees):
    file, inputs = layer("lstm", 2501, 1)
    model = agrees(file, inputs)
    with pytest.raises(tosavk.DeadlineError):
        model.run(**inputs, timeout=1e-6)
    assert_close(model.run(**inputs), oracle(file, inputs))


def test_a_scan_writes_rows_of_any_type_in_place(agrees):
    def work(steps):
        file = parse(f"""(float[{steps}, 3] x, float[3] start) => (last, sums, signs, floors) {{
            last, sums, signs, floors = Scan<num_scan_inputs = 1, body = b (float[3] v, float[3] e)
                => (float[3] w, float[3] sum, bool[3] sign, int64[3] floor) {{
                w = Add(v, e)  sum = Identity(w)  sign = Less(v, e)
                floor = Cast<to = 7>(e) }}>(start, x) }}""")
        rng = np.random.default_rng(steps)
        inputs = {"x": normal(rng, steps, 3) * 4, "start": normal(rng, 3)}
        model = agrees(file, inputs)
        # A label has the number of elements that its kernel handles.
        labels = Counter(time.label for time in model.profile(**inputs))
        return [label for label, runs in labels.items() if runs >= steps]

    assert work(70) == work(700) != []


@pytest.mark.parametrize("steps", [3, 70])
def test_the_batch_may_come_first(steps, device):
    rng = np.random.default_rng(steps)
    x, h, c = normal(rng, steps, 3, 4), normal(rng, 2, 3, 5), normal(rng, 2, 3, 5)
    weights = [Constant(normal(rng, 2, 20, size) / 3) for size in (4, 5)]

    def lstm(x, h, c, layout):
        options = {"outputs": 3, "hidden_size": 5, "direction": "bidirectional", "input_forget": 1}
        return single("LSTM", x, *weights, None, None, h, c, layout=layout, **options)

    # ONNX Runtime has only the other layout.
    expected = [np.moveaxis(result, -2, 0) for result in oracle(*lstm(x, h, c, 0))]
    file, inputs = lstm(*(array.swapaxes(0, 1).copy() for array in (x, h, c)), 1)
    assert_close(tosavk.load(file, device).run(**inputs), expected)


def test_a_step_of_an_lstm_at_batch_1_takes_one_dispatch(agrees):
    cases = [layer("lstm", steps, 1) for steps in (70, 91)]
    short, long = (dispatches(agrees(*case), case[1]) for case in cases)
    assert long - short == 21


def test_a_wide_step_is_not_split(agrees):
    cases = [layer("lstm", steps, 3, hidden=256) for steps in (66, 68)]
    short, long = (dispatches(agrees(*case), case[1]) for case in cases)
    assert long - short <= 2 * 2
