import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from bench.config.grid import load_grid
from bench.execution.worker import keep_freed_memory
from tests.support import SMALL_DEMO, run

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# As in a worker. More threads would spin against the jobs that the tests start.
torch.set_num_threads(1)
keep_freed_memory()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))
        # Tests that share a costly fixture go to one process, so that it is made once.
        shares_demo = "small_demo" in item.fixturenames
        item.add_marker(pytest.mark.xdist_group("small_demo" if shares_demo else item.path.stem))


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """No test reads or writes the user's own data folder or MLflow store."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BENCH_DATA", str(tmp_path_factory.mktemp("data")))
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        patch.chdir(tmp_path_factory.mktemp("start"))
        yield


@pytest.fixture(autouse=True)
def own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def small_demo(tmp_path_factory):
    """Every row of the demo, shortened, in a folder whose name needs quoting. Copy it before changing it."""
    out = tmp_path_factory.mktemp("runs") / "démo 100% #1"
    return run(out=out, methods=load_grid("demo").methods, tracking=None, sections=None, **SMALL_DEMO)


@pytest.fixture(scope="session")
def undisturbed_demo(tmp_path_factory):
    """The whole demo, with two workers."""
    return run(out=tmp_path_factory.mktemp("undisturbed"), seeds=None, epochs=None, workers=2)


def _folder_in(variable, what):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to the folder of {what}")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def real_data():
    return _folder_in("BENCH_TEST_DATA", "the real data bundles")


@pytest.fixture(scope="session")
def field():
    return _folder_in("BENCH_TEST_FIELD", "the published CIFAR-10 networks and the peer's values")


@pytest.fixture(scope="session")
def tables():
    return _folder_in("BENCH_TEST_TABLES", "Adult and CLINC150")


@pytest.fixture(scope="session")
def authors_weights():
    return _folder_in("BENCH_TEST_WEIGHTS", "the authors' networks")
