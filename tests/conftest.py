"""The fixtures that all tests share, and the settings of the test run itself."""

import os
import shutil
import sys

import pytest
from case_files import Case
from hypothesis import settings
from pristine import ROOT, template
from support import Clone, Terminal

import logitlab.pipeline.tracking  # noqa: F401  (switches MLflow's telemetry off before any test imports it)
from logitlab.processes import avoid_idle_work

os.environ["DVC_NO_ANALYTICS"] = "1"
os.environ.pop("MLFLOW_TRACKING_URI", None)
# The workers and their subprocesses inherit this. Each worker already keeps a core busy, so more
# BLAS threads would only spin while they wait for one.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# For the same reason, commands start no worker processes unless a test asks for them.
os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")

avoid_idle_work()  # Collecting the tests imports every library.

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# A file runs whole on one worker. These start first, so that no worker ends on a long one alone.
SLOWEST_FILES = [
    "test_upgrade.py",
    "pipeline/stages/test_dvc_two_months.py",
    "test_readme.py",
    "pipeline/stages/test_dvc_sample.py",
    "test_project.py",
    "pipeline/sweep/test_sweep.py",
    "pipeline/cluster/test_dask.py",
    "pipeline/tracking/test_models.py",
]


def pytest_collection_modifyitems(items):
    ranks = {ROOT / "tests" / name: rank for rank, name in enumerate(SLOWEST_FILES)}
    items.sort(key=lambda item: ranks.get(item.path, len(ranks)))


@pytest.fixture(scope="session", autouse=True)
def away_from_the_users_settings():
    """Outside a clone, logitlab takes the `conf/` beside its code. Make that a pristine one."""
    source = template() / "src"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("logitlab.pipeline.workspace.project.PACKAGE", source / "logitlab")
        for folder in (ROOT / "tests" / "startup", source):
            patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        # Subprocesses run temporary copies of the code, and need not compile them at every start.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        yield


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """The command line runs in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    # MLflow puts a loaded model's code first on the path, which later worker processes inherit.
    monkeypatch.setattr(sys, "path", list(sys.path))
    return Terminal(capsys)


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    from logitlab.pipeline.tracking.store import Store

    return Store.of(tmp_path_factory.mktemp("store")).file


@pytest.fixture
def mlflow_client(cli, empty_store, tmp_path):
    """This client reads the store that `cli` logs to. Copying a store is faster than making one."""
    from mlflow import MlflowClient

    shutil.copy(empty_store, tmp_path)
    uri = f"sqlite:///{tmp_path / 'mlflow.db'}"
    return MlflowClient(uri, uri)


@pytest.fixture(scope="module")
def clone(tmp_path_factory, request):
    """A module's tests share one new clone, in a folder that the module names as `FOLDER`."""
    return Clone.of_working_tree(tmp_path_factory.mktemp("clone") / request.module.FOLDER)


@pytest.fixture
def case(cli, request):
    """A test gets the case of its name: `test_hidden_penalty` gets `cases/hidden-penalty`."""
    return Case(cli, request.node.name.removeprefix("test_").replace("_", "-"))
