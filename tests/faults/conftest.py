import sys

import pytest


@pytest.fixture(autouse=True)
def linux_only():
    if sys.platform != "linux":
        pytest.skip("these faults are made with Linux's signals, /proc and namespaces")
