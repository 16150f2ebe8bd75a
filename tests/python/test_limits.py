import numpy as np
import pytest
import tosavk
from numpy.testing import assert_array_equal

from tests.samples.operands import X

RAISED = {"max_operators": 30_000}


def test_a_deep_model_runs_once_its_limit_is_raised(samples, tmp_path):
    deep = samples / "deep.tosa"
    with pytest.raises(tosavk.LimitError, match='raise it with limits={"max_operators": N}'):
        tosavk.load(deep)
    assert tosavk.inspect(deep, limits=RAISED).operators == {"REVERSE": 26_001}
    tosavk.convert(deep, tmp_path / "split.tosa", split=True, limits=RAISED)
    on_its_own_device = tosavk.load(tmp_path / "split.tosa", tosavk.Device(limits=RAISED))
    for model in tosavk.load(deep, limits=RAISED), on_its_own_device:
        assert_array_equal(model.run(X.astype("f4"))[0], X[..., ::-1])


def test_a_loop_at_its_limit(samples):
    model = tosavk.load(samples / "countdown.tosa", limits={"max_loop_iterations": 5})
    ballast = np.zeros((1, 64, 64), "f4")
    assert model.run(5, ballast)[0] == 0
    with pytest.raises(tosavk.LimitError, match="max_loop_iterations"):
        model.run(100, ballast)


@pytest.mark.parametrize(
    "limits", [{"max_luck": 1}, {"max_work": 0}, {"max_work": 2**64}, {"max_work": 1.5}, 7]
)
def test_wrong_limits(samples, limits):
    with pytest.raises(tosavk.InputError, match="limit"):
        tosavk.load(samples / "pair.tosa", limits=limits)


def test_an_open_device_keeps_its_limits(samples):
    with pytest.raises(tosavk.InputError, match="when opening it"):
        tosavk.load(samples / "pair.tosa", tosavk.Device(), limits=RAISED)
