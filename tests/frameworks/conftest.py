"""These tests run on every rank at once: plait-run -n 3 python -m pytest -x FILE."""

import pytest

import plait


@pytest.fixture(scope="session")
def world():
    with plait.Communicator(timeout=60) as comm:
        assert comm.size == 3, "start pytest on three ranks"
        yield comm


@pytest.fixture
def comm(world):
    """A communicator of all ranks that the test may break."""
    with world.split(0) as group:
        yield group
