import pytest

from tests.os.system import VALIDATE


@pytest.fixture(scope="session")
def device():
    import tosavk

    device = tosavk.Device(cache=False, validate=VALIDATE, poison=True)
    yield device
    assert device.validation_messages == []


@pytest.fixture
def agrees(device):
    """Runs a model here and in ONNX Runtime, compares them, and gives the loaded model."""
    import tosavk

    from tests.onnx.graphs import assert_close, oracle

    def check(file, inputs, tolerance=1e-5, **options):
        model = tosavk.load(file, device, **options)
        assert_close(model.run(**inputs), oracle(file, inputs), tolerance)
        return model

    return check
