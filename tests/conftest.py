import os
import shutil

import pytest
from hypothesis import settings
from support import Clone, Terminal

import logitlab.tracking  # noqa: F401  (switches MLflow's telemetry off before any test imports it)

os.environ["DVC_NO_ANALYTICS"] = "1"
os.environ.pop("MLFLOW_TRACKING_URI", None)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """The command line, run in this process in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return Terminal(capsys)


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    from logitlab.tracking.store import Store

    return Store.of(tmp_path_factory.mktemp("store")).file


@pytest.fixture
def mlflow_client(cli, empty_store, tmp_path):
    """A client of the store that `cli` logs to. Copying a new store is faster than making one."""
    from mlflow import MlflowClient

    shutil.copy(empty_store, tmp_path)
    uri = f"sqlite:///{tmp_path / 'mlflow.db'}"
    return MlflowClient(uri, uri)


@pytest.fixture(scope="module")
def clone(tmp_path_factory, request):
    return Clone.of_working_tree(tmp_path_factory.mktemp("clone") / request.module.FOLDER)
