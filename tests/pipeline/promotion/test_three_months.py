"""Two colleagues keep a model for three months, with real git, DVC and MLflow."""

import shutil
from pathlib import Path

import numpy as np
from mlflow import MlflowClient
from support import Clone, load, patients

from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.provenance import provenance


def head(clone):
    return clone.sh("git", "rev-parse", "HEAD").strip()


def test_three_months_in_two_clones(tmp_path, empty_store, monkeypatch):
    first = Clone.of_working_tree(tmp_path / "first")
    first.sh("git", "config", "user.name", "First analyst")
    uri = f"sqlite:///{shutil.copy(empty_store, first.root)}"
    client = MlflowClient(uri, uri)
    start = head(first)

    # January: train, commit and promote.
    patients(600).to_csv(tmp_path / "january.csv", index=False)
    first.logitlab("use", tmp_path / "january.csv", "--target", "ill", "penalty=none")
    first.repro()
    first.commit()
    january = head(first)
    first.logitlab("promote", "--why", "The first model")
    version = client.get_model_version("logitlab", "1")
    run = client.get_run(version.run_id)
    for tags in version.tags, run.data.tags:
        assert tags["mlflow.source.git.commit"] == january
        assert tags["git.uncommitted_changes"] == "False"
        assert tags["mlflow.user"] == "First analyst"
    assert version.tags["run_name"] == run.info.run_name
    assert (
        version.tags["log_loss"] == f"{load(first.root / 'results/metrics.json')['log_loss']:.4f}"
    )

    # February: the patients are older, and more of them are ill.
    for seed, name in enumerate(["february.csv", "march.csv"], 1):
        rows = patients(900, seed).query("age > 45")
        rows.loc[np.random.default_rng(9).random(len(rows)) < 0.4, "ill"] = "yes"
        rows.to_csv(tmp_path / name, index=False)
    february = tmp_path / "february.csv"
    first.logitlab("predict", february, "--drift", tmp_path / "drift.json")
    assert load(tmp_path / "drift.json")["drifted"]
    first.logitlab("evaluate", february)
    first.logitlab("recalibrate", february, "--out", "outputs/february")
    assert "the share flagged goes from" in first.logitlab("promote", "outputs/february")

    # March: a colleague returns to the first version, and rebuilds both.
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    second = Clone(tmp_path / "second")
    first.sh("git", "clone", "--quiet", ".", second.root)
    second.sh("git", "config", "user.name", "Second analyst")
    second.logitlab("promote", "models:/logitlab/1", "--why", "Too many are flagged")
    assert len(client.search_model_versions()) == 2
    assert int(client.get_model_version_by_alias("logitlab", "champion").version) == 1
    registered, recalibrated, returned, _ = second.logitlab("history").split("\n\n")
    assert "Why: The first model" in registered
    assert f"commit {january}\n" in registered
    assert "better than the champion" in recalibrated
    assert "version 1 replaced version 2, promoted by Second analyst" in returned

    described = second.logitlab("history", "2", "--out", tmp_path / "fetched")
    assert f"Recalibrated on: {february}" in described
    assert "Recalibrated from: models:/logitlab/1" in described
    second.logitlab("recalibrate", february, "--model", "models:/logitlab/1", "--out", "again")
    model = load(first.root / "outputs/february/model.json")
    assert load(tmp_path / "fetched/model.json") == load(second.root / "again/model.json") == model

    # The diff alone leads from the commit before the run to the run's settings.
    second.logitlab("history", "1", "--out", tmp_path / "trained")
    second.sh("git", "checkout", "--quiet", start)
    second.sh("git", "apply", "--index", tmp_path / "trained/uncommitted.diff")
    assert not second.sh("git", "diff", january, "--", "conf", "src", "data.dvc")
    second.sh("git", "checkout", "--quiet", "--force", january)
    second.sh("dvc", "remote", "add", "--local", "--default", "shelf", first.root / ".dvc/cache")
    second.sh("dvc", "pull", "data.dvc")
    second.logitlab("run", "tracking.enabled=false")
    assert load(second.root / "outputs/run/model.json") == load(tmp_path / "trained/model.json")

    # A queued experiment runs in a copy, and DVC_ROOT names the repository, which has moved on.
    first.edit("conf/base.yaml", "seed", "seed ")
    first.commit()
    second.edit("conf/base.yaml", "seed", "seed  ")
    monkeypatch.setenv("DVC_ROOT", str(first.root))
    tags = provenance(Project(second.root, is_clone=True))
    assert (tags["mlflow.source.git.commit"], tags["git.uncommitted_changes"]) == (january, "True")


def test_an_edited_threshold_is_promoted_and_a_forced_promotion_is_recorded(cli, mlflow_client):
    tracked = ["tracking.enabled=true", "validation=cv", "validation.repeats=1", "penalty=none"]
    assert "has no version" in cli("history", status=2)
    cli.fit(patients(), "ill", *tracked)
    cli("promote")
    file = Path("results/model.json")
    file.write_text(file.read_text().replace('\n  "threshold": 0.5,', '\n  "threshold": 0.8,'))
    new_rows = patients(seed=3).query("dose > 0")
    risk = cli.predict(new_rows).probability_yes
    printed = cli("promote", "--on", "new.csv")
    assert "The threshold changes from 0.5 to 0.8." in printed
    assert f"from {(risk >= 0.5).mean():.1%} to {(risk >= 0.8).mean():.1%}" in printed
    assert "champion already" in cli("promote")
    champion = cli.predict(new_rows, "--model", "models:/logitlab@champion")
    assert list(champion.prediction == "yes") == list(risk >= 0.8)
    assert "from between 0% and 10% to" in cli("promote", "models:/logitlab/1")
    assert "no version 7" in cli("promote", "models:/logitlab/7", status=2)

    cli.fit(patients(seed=1), "ill", *tracked, "--out", "other")
    cli("promote", "other", "--force", "--why", "New data")
    tags = mlflow_client.get_model_version("logitlab", "3").tags
    assert (tags["forced"], tags["why"], tags["compared_with"]) == ("True", "New data", "version 1")
    mlflow_client.delete_model_version("logitlab", "2")
    assert all(text in cli("history") for text in ("with --force", "was deleted", "new.csv (md5"))
