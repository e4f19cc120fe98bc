"""The store keeps what the user has in it, wherever the project's folder is."""

import errno
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import requests
from databases import postgres_server
from mlflow.exceptions import MlflowException
from mlflow.utils.rest_utils import verify_rest_response
from support import patients

from logitlab.analysis.evaluation.leaderboard import Entry
from logitlab.analysis.evaluation.run_record import RunRecord
from logitlab.pipeline.tracking import registry, sweeps, ui
from logitlab.pipeline.tracking import store as stores
from logitlab.pipeline.tracking.runs import DESCRIPTION, IDENTITY, PARENT
from logitlab.pipeline.tracking.store import Store, StoreError

TRACKED = ["tracking.enabled=true", "validation=holdout"]


@pytest.fixture
def store(empty_store, tmp_path):
    (tmp_path / "project").mkdir()
    shutil.copy(empty_store, tmp_path / "project")
    return Store.of(tmp_path / "project")


def logged(store, experiment, tags):
    run_id = store.client.create_run(experiment, tags=tags).info.run_id
    store.client.log_text(run_id, "kept", "note.txt")
    return run_id


def test_an_awkward_folder_name_and_no_uv_files(cli, tmp_path, monkeypatch):
    project = tmp_path / "My%20Project O'Brien? #1 é"
    project.mkdir()
    monkeypatch.chdir(project)
    Path("uv.lock").write_text("version = 1\n")
    Path("pyproject.toml").write_text('[project]\nname = "private"\n')
    cli.fit(patients(), "ill", *TRACKED)
    cli("promote")
    from_registry = cli.predict("train.csv", "--model", "models:/logitlab@champion")
    assert from_registry.equals(cli.predict("train.csv"))
    assert list(tmp_path.iterdir()) == [project]
    names = {path.name for path in Path("mlartifacts").rglob("*")}
    assert "MLmodel" in names
    assert not names & {"uv.lock", "pyproject.toml"}


@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
def test_only_our_experiments_follow_the_folder(store, tmp_path, transfer):
    our_run = logged(store, store.experiment("ours"), {IDENTITY: "a"})
    store.experiment("empty")
    shared = (tmp_path / "mlartifacts").as_uri()
    unchanged = {"foreign": shared, "chosen": shared, "unused": shared, "beside": store.artifacts}
    ids = {name: store.client.create_experiment(name, place) for name, place in unchanged.items()}
    foreign_run = logged(store, ids["foreign"], {})
    logged(store, ids["chosen"], {IDENTITY: "b"})
    logged(store, ids["beside"], {})

    transfer(tmp_path / "project", tmp_path / "new place")
    client = Store.of(tmp_path / "new place").client
    here = (tmp_path / "new place" / "mlartifacts").as_uri()
    for name, place in (unchanged | {"ours": here, "empty": here}).items():
        assert client.get_experiment_by_name(name).artifact_location == place
    assert client.get_run(our_run).info.artifact_uri.startswith(here)
    for run_id in (our_run, foreign_run):
        assert [file.path for file in client.list_artifacts(run_id)] == ["note.txt"]


def test_a_deleted_experiment_and_its_runs_stay_deleted(store):
    for _ in range(2):
        old = store.experiment("study")
        runs = [logged(store, old, {}) for _ in range(2)]
        store.client.delete_run(runs[0])
        store.client.delete_experiment(old)
        assert store.runs([store.experiment("study")], {}) == []
        assert old not in store.experiments()
        assert {store.client.get_run(run).info.lifecycle_stage for run in runs} == {"deleted"}


def test_a_sweep_deletes_only_its_own_redone_failures(store):
    experiment = store.experiment("study")
    tags = {sweeps.PLACE: "here", sweeps.IDENTITY: "same"}
    parent = sweeps.Parent.open(store, experiment, "sweep", tags, lambda run: True)

    def child(name, status, tags):
        run = store.client.create_run(
            experiment, tags={PARENT: parent.run_id} | tags, run_name=name
        )
        store.client.update_run(run.info.run_id, status)
        return run.info.run_id

    ours = {IDENTITY: "a"}
    child("lr=1", "FAILED", ours)
    redone = child("lr=1", "FINISHED", ours)
    by_hand = child("lr=1", "RUNNING", {})
    kept = {redone, by_hand, child("lr=1", "FINISHED", ours), child("lr=2", "FAILED", ours)}
    winner = Entry({}, RunRecord("converged"), {"log_loss": 0.5}, redone)
    parent.report([], winner, {redone})
    parent.close("FINISHED")
    assert {run.info.run_id for run in store.runs([experiment], {PARENT: parent.run_id})} == kept
    assert store.client.get_run(by_hand).info.status == "RUNNING"


def test_any_tag_value_can_be_searched_for(store):
    experiment = store.experiment("study")
    values = ["plain", "O'Brien", 'say "no"', "both ' and \"", "C:\\data\\", "50%"]
    runs = {value: logged(store, experiment, {"place": value}) for value in values}
    for value, run_id in runs.items():
        assert [run.info.run_id for run in store.runs([experiment], {"place": value})] == [run_id]


def test_experiments_come_from_every_page(store, monkeypatch):
    ids = {store.experiment(name) for name in "abcde"}
    search = store.client.search_experiments
    monkeypatch.setattr(
        store.client, "search_experiments", lambda **page: search(max_results=2, **page)
    )
    assert set(store.experiments()) == ids | {"0"}


def test_mlflows_time_out_is_honoured(monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "37")

    def too_slow(url, timeout):
        assert timeout == 37
        raise requests.ReadTimeout

    monkeypatch.setattr(requests, "get", too_slow)
    with pytest.raises(StoreError, match=r"within 37 s.*MLFLOW_HTTP_REQUEST_TIMEOUT"):
        Store("http://127.0.0.1:5000")


def test_a_full_disk_is_named(cli, mlflow_client, tmp_path, monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(type(mlflow_client), "log_artifact", full)
    printed = cli.fit(patients(), "ill", *TRACKED, status=2)
    assert f"{tmp_path}: No space left on device" in printed
    assert "No results are lost" in printed


def test_new_stores_share_one_migration_and_survive_a_bad_cache(empty_store, tmp_path, monkeypatch):
    migrations = []
    content = empty_store.read_bytes()
    monkeypatch.setattr(stores, "user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setattr(stores, "_migrated_database", lambda: migrations.append(1) or content)

    def migrations_after_a_new_process():
        assert stores._empty_database.__wrapped__() == content
        return len(migrations)

    assert [migrations_after_a_new_process(), migrations_after_a_new_process()] == [1, 1]
    (kept,) = (tmp_path / "cache").iterdir()
    kept.write_bytes(kept.read_bytes()[:5000])
    assert [migrations_after_a_new_process(), migrations_after_a_new_process()] == [2, 2]
    monkeypatch.setattr("mlflow.__version__", "99")
    assert migrations_after_a_new_process() == 3
    monkeypatch.setattr(stores, "user_cache_path", lambda _: kept / "not a folder")
    assert migrations_after_a_new_process() == 4


def test_a_first_store_has_mlflows_tables_and_no_path_of_this_project(tmp_path):
    (tmp_path / "mlflow.db").write_bytes(stores._migrated_database())
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as database:
        assert database.execute("SELECT * FROM experiments").fetchall() == []
    store = Store.of(tmp_path)
    assert store.experiment("study") in store.experiments()


def test_a_relative_address_starts_at_the_project(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db?timeout=30")
    run_id = logged(store, store.experiment("study"), {})
    relative = Store.of(tmp_path / "project")
    assert relative.client.get_run(run_id).info.artifact_uri.startswith(relative.artifacts)
    assert list(tmp_path.iterdir()) == [tmp_path / "project"]


def test_postgres_keeps_artifacts_in_the_project_and_no_password_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with postgres_server() as server:
        query = f"host={server.connection.info.host}&password=secret"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"postgresql+psycopg://test@/postgres?{query}")
        store = Store.of(tmp_path / "project")
        run_id = logged(store, store.experiment("study"), {})
    assert (tmp_path / "project/mlartifacts" / run_id / "artifacts/note.txt").is_file()
    assert "secret" not in str(store)


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://me:top/secret@127.0.0.1/db",
        "postgresql://me:top?secret@127.0.0.1/db",
        "postgresql://me:top@secret@127.0.0.1/db",
        "postgresql://me:top@a:secret@127.0.0.1/db",
        "postgresql://127.0.0.1/db?password=top@secret",
        "mssql+pyodbc://127.0.0.1/db?PWD=secret",
        "http://me:top/secret@127.0.0.1",
        "http://me:top#secret@127.0.0.1",
        "http://me:secret@127.0.0.1/",
    ],
)
def test_an_error_holds_no_password(address, monkeypatch):
    def refuse(uri, _):
        raise MlflowException(f"Cannot use {uri}")

    monkeypatch.setattr("mlflow.MlflowClient", refuse)
    monkeypatch.setattr(requests, "get", lambda *_, **__: None)
    with pytest.raises(StoreError) as refusal:
        Store(address)
    assert "secret" not in str(refusal.value)


def test_a_model_that_is_gone_does_not_become_champion(cli, mlflow_client):
    cli.fit(patients(), "ill", *TRACKED)
    shutil.rmtree("mlartifacts")
    assert "cannot be loaded" in cli("promote", "--force", status=2)
    assert mlflow_client.search_registered_models() == []


def test_a_sweep_renews_its_description_until_the_user_writes_in_it(store):
    tags = {sweeps.PLACE: "here", sweeps.IDENTITY: "same"}

    def description_after(summary):
        parent = sweeps.Parent.open(store, store.experiment("study"), "sweep", tags, bool)
        parent.report([], None, set(), summary)
        return parent.run_id, store.client.get_run(parent.run_id).data.tags[DESCRIPTION]

    description_after("first")
    run_id, description = description_after("second")
    assert description.endswith("second")
    store.client.set_tag(run_id, DESCRIPTION, f"{description} For the board.")
    assert description_after("third") == (run_id, f"{description} For the board.")


def answering(status):
    """Make a call that fails as it does when a server with logins answers with this status."""

    def call(*_, **__):
        response = requests.Response()
        response.status_code = status
        verify_rest_response(response, "/api")

    return call


@pytest.mark.parametrize(("status", "advice"), [(401, "_PASSWORD"), (403, "administrator")])
def test_a_refusal_names_its_remedy(cli, mlflow_client, monkeypatch, status, advice):
    monkeypatch.setattr(type(mlflow_client), "create_run", answering(status))
    printed = cli.fit(patients(), "ill", *TRACKED, status=2)
    assert advice in printed
    assert "Run again" not in printed


def test_a_reader_gets_the_page_of_runs(store, monkeypatch, capsys):
    experiment = store.experiment("study")
    store.is_server = True
    monkeypatch.setattr(store.client, "set_experiment_tag", answering(403))
    ui.serve(store, "study", 5000)
    assert f"#/experiments/{experiment}/runs" in capsys.readouterr().out


def test_a_champion_outlives_a_run_that_the_server_denies(store, monkeypatch):
    store.client.create_registered_model("risk")
    run_id = logged(store, store.experiment("study"), {})
    store.client.create_model_version("risk", "model", run_id)
    store.client.set_registered_model_alias("risk", registry.CHAMPION, "1")
    monkeypatch.setattr(store.client, "get_run", answering(403))
    champion = registry.champion(store, "risk")
    assert (champion.version, champion.entry, champion.is_foreign) == ("1", None, False)
