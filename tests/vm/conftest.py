import pytest
import tosavk

from examples.vm.daemon import Daemon
from tests.vm.test_guest import PATIENT


@pytest.fixture(scope="module")
def daemon():
    with Daemon(PATIENT) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def device(daemon):
    return tosavk.Device(daemon.device)
