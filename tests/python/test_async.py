import asyncio

import numpy as np
import pytest
import tosavk
from numpy.testing import assert_array_equal

from tests.samples.operands import A, B

BALLAST = np.zeros((1, 64, 64), "f4")
ENDLESS = 2**31 - 1, BALLAST


@pytest.fixture(scope="module")
def device():
    return tosavk.Device(limits={"max_loop_iterations": 2**40})


def test_more_runs_at_once_than_the_device_has_places(samples, device):
    model = tosavk.load(samples / "pair.tosa", device)

    async def run_all():
        return await asyncio.gather(*(model.run_async(A + i, b=B) for i in range(200)))

    for _ in range(2):  # Each time in another event loop.
        for i, (difference, _) in enumerate(asyncio.run(run_all())):
            assert_array_equal(difference, A + i - B)


def test_the_loop_goes_on_beside_a_run_and_cancelling_stops_it(samples, device):
    model = tosavk.load(samples / "countdown.tosa", device)

    async def cancel():
        task = asyncio.create_task(model.run_async(*ENDLESS))
        with pytest.raises(tosavk.BusyError):
            while True:
                await asyncio.sleep(0.01)
                model.reset()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        model.reset()
        return await model.run_async(3, BALLAST)

    assert asyncio.run(cancel())[0] == 0


def test_errors_reach_the_caller(samples, device):
    model = tosavk.load(samples / "countdown.tosa", device)
    with pytest.raises(tosavk.DeadlineError):
        asyncio.run(model.run_async(*ENDLESS, timeout=0.05))
    with pytest.raises(tosavk.InputError, match="missing"):
        asyncio.run(model.run_async(3))


def test_runs_that_wait_their_turn_time_out_and_can_be_cancelled(samples, device):
    model = tosavk.load(samples / "countdown.tosa", device)

    async def crowd():
        tasks = [asyncio.create_task(model.run_async(*ENDLESS)) for _ in range(80)]
        await asyncio.sleep(0)
        with pytest.raises(tosavk.DeadlineError):
            await model.run_async(3, BALLAST, timeout=0.05)
        assert await asyncio.to_thread(int) == 0  # The loop's own threads are free.
        for task in tasks:
            task.cancel()
        return await asyncio.gather(*tasks, return_exceptions=True)

    assert {type(error) for error in asyncio.run(crowd())} == {asyncio.CancelledError}
    model.reset()


def test_a_submission_can_be_stopped(samples, device):
    submission = tosavk.load(samples / "countdown.tosa", device).submit(*ENDLESS)
    submission.stop()
    with pytest.raises(tosavk.DeadlineError, match="stopped"):
        submission.done()
