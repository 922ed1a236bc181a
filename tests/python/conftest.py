"""Fixtures that all the tests share."""

import time

import pytest

from ranks import FORK


@pytest.fixture
def meet():
    """meet(size) is a barrier for that many ranks, which does not use plait."""
    arrived = FORK.Value("i", 0)

    def wait(size):
        with arrived.get_lock():
            arrived.value += 1
        deadline = time.monotonic() + 60
        while arrived.value < size:
            assert time.monotonic() < deadline
            time.sleep(0.005)

    return wait
