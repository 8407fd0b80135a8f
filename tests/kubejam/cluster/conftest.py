import logging
import threading

import pytest

import kubejam


@pytest.fixture(autouse=True)
def nothing_left(caplog):
    yield
    assert not [thread for thread in threading.enumerate() if thread.name == "kubejam"]
    assert not [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR]


@pytest.fixture
def cluster():
    with kubejam.Cluster() as running:
        yield running
