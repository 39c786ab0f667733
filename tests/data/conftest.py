import threading

import pytest

from tests.data.server import Server


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server() as running:
        thread = threading.Thread(target=running.serve_forever, kwargs={"poll_interval": 0.002})
        thread.start()
        yield running
        running.closing.set()
        running.shutdown()
        thread.join()


@pytest.fixture
def drive(server, monkeypatch):
    """The server, in the place of OpenOOD's Google Drive."""
    monkeypatch.setattr("bench.data.openood.DRIVE", server.url)
    return server


@pytest.fixture(autouse=True)
def one_attempt(monkeypatch):
    monkeypatch.setattr("bench.data.download.RETRIES", 0)
