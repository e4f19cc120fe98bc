import os
import shlex
import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from pristine import template
from support import ROOT, load, patients

from logitlab.pipeline.stages import Stage

FILE = ["train.csv", "--target", "ill", "validation=holdout"]
UNTRACKED = [*FILE, "tracking.enabled=false"]
GRID = ["optimizer=gd", "optimizer.lr=0.001,0.5,1,1000", "optimizer.epochs=50"]


@pytest.fixture(autouse=True)
def data(cli):
    patients(1200).to_csv("train.csv", index=False)


@pytest.fixture
def stages(monkeypatch):
    """How often each stage has run."""
    counts, run = Counter(), Stage.run

    def counted(stage, *arguments):
        counts[stage.name] += 1
        run(stage, *arguments)

    monkeypatch.setattr(Stage, "run", counted)
    return counts


def board(folder="outputs/sweep"):
    return pd.read_csv(Path(folder, "leaderboard.csv"))


def family(client):
    runs = client.search_runs(["1"])
    parents = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    return parents, [run for run in runs if "mlflow.parentRunId" in run.data.tags]


def test_a_sweep_ranks_logs_and_shares_its_work(cli, mlflow_client, stages, monkeypatch):
    monkeypatch.setattr("logitlab.progress.QUIET_SECONDS_IN_LOG", float("inf"))
    printed = cli("sweep", *FILE, *GRID)
    ranked = board()
    assert list(ranked["optimizer.lr"][2:]) == [0.001, 1000]
    assert list(ranked.within_noise[:3]) == [True, True, False]
    assert (ranked.status[3], ranked["rank"].count()) == ("diverged", 3)
    assert (stages["prepare"], stages["check"], stages["tune"], stages["train"]) == (1, 1, 1, 4)
    assert load("outputs/sweep/metrics.json")["log_loss"] == ranked.log_loss[0]

    (parent,), children = family(mlflow_client)
    assert Counter(run.info.status for run in children) == {"FINISHED": 3, "FAILED": 1}
    logged = {file.path for file in mlflow_client.list_artifacts(parent.info.run_id)}
    assert {"leaderboard.csv", "loss_curves.png", "log_loss_by_optimizer.lr.png"} <= logged

    description = parent.data.tags["mlflow.note.content"]
    assert f"1. optimizer.lr={ranked['optimizer.lr'][0]:g}: log-loss" in description
    assert description.count("within noise of the best") == 1
    assert "4. optimizer.lr=1000: diverged" in description
    assert "report.html" in {file.path for file in mlflow_client.list_artifacts(ranked.run_id[0])}
    assert printed.splitlines()[-1].strip().startswith("http://127.0.0.1")

    (advice,) = (line for line in printed.splitlines() if "logitlab run" in line)
    cli(*shlex.split(advice)[1:])
    assert load("results/metrics.json")["log_loss"] == ranked.log_loss[0]

    cli("compare", parent.info.run_id[:8])
    same = ["optimizer.lr", "log_loss", "difference_se", "within_noise", "run_id"]
    pd.testing.assert_frame_equal(board("outputs/compare")[same], ranked[same])


def test_only_a_changed_file_or_changed_code_is_worked_out_again(cli, stages, monkeypatch):
    def trained():
        stages.clear()
        cli("sweep", *UNTRACKED, "seed=0,1")
        return stages["train"]

    monkeypatch.setattr("logitlab.report.figures.write_png", lambda *_: None)
    assert [trained(), trained()] == [2, 0]
    patients(1200, seed=1).to_csv("train.csv", index=False)
    assert trained() == 2
    Path("src/project").mkdir(parents=True)
    Path("src/project/limits.py").write_text("LIMIT = 1\n")
    assert trained() == 2


def test_work_on_a_file_that_changed_meanwhile_is_not_kept(cli, monkeypatch):
    run, seeds = Stage.run, iter(range(1, 100))

    def run_on_other_rows(stage, *arguments):
        patients(500, seed=next(seeds)).to_csv("train.csv", index=False)
        run(stage, *arguments)

    monkeypatch.setattr(Stage, "run", run_on_other_rows)
    assert "changed while it was in use" in cli("sweep", *UNTRACKED, "seed=0,1", status=2)
    assert not [path for path in Path().rglob("prepare-*") if not path.suffix]


@pytest.mark.parametrize("has_manifest", [True, False])
def test_an_earlier_sweeps_plots_are_removed_and_the_users_stay(cli, has_manifest):
    cli("sweep", *UNTRACKED, "penalty=none,firth")
    out = Path("outputs/sweep")
    if not has_manifest:
        (out / ".logitlab-manifest").unlink()
    copies = {"loss_curves_thesis.png", "loss_curves_2.png", "log_loss_by_hand.png"}
    for name in copies:
        shutil.copy(out / "loss_curves.png", out / name)
    cli("sweep", *UNTRACKED, "seed=0,1")
    plots = {path.name for path in out.glob("*.png")}
    assert plots == {"log_loss_by_seed.png", "loss_curves.png", *copies}


def test_odd_characters_in_the_project_and_the_temporary_folder(cli, monkeypatch, tmp_path):
    project = tmp_path / "My%20Project of O'Brien"
    shutil.copytree(template() / "conf", project / "conf")
    shutil.copy(ROOT / "dvc.yaml", project)
    shutil.copy("train.csv", project)
    monkeypatch.chdir(project)
    monkeypatch.setattr("tempfile.tempdir", str(project))
    cli("sweep", *UNTRACKED, "seed=0,1")
    assert board().log_loss.count() == 2


def test_a_swept_folder_of_data_does_not_get_the_results(cli):
    Path("parts").mkdir()
    shutil.copy("train.csv", "parts")
    words = ["data=blank", "data.target=ill", "data.path=parts,train.csv", *UNTRACKED[3:]]
    assert "read it as data" in cli("sweep", *words, "--out", "parts/sweep", status=2)
    assert not list(Path("parts/sweep").glob("*.csv"))


def test_a_failed_trial_stops_no_other(cli):
    printed = cli("sweep", *UNTRACKED, "optimizer=gd,auto", "optimizer.lr=0.1", "penalty=lasso")
    assert list(board().status) == ["converged", "failed"]
    assert "optimizer=auto has no learning rate" in printed
    assert "optimizer=gd cannot fit penalty=lasso" in printed


def test_a_check_that_stops_every_trial_runs_once(cli, stages):
    patients().assign(leak=lambda frame: frame.ill).to_csv("train.csv", index=False)
    assert '"leak" gives "ill" away' in cli("sweep", *UNTRACKED, "optimizer=gd,auto", status=2)
    assert stages["check"] == 1
    assert Path("outputs/sweep/checks.json").exists()


def test_runs_on_different_data_are_not_ranked_together(cli):
    cli.fit("train.csv", "ill", "--out", "outputs/sweep")
    patients(seed=1).to_csv("other.csv", index=False)
    words = ["data=blank", "data.target=ill", "data.path=train.csv,other.csv", *UNTRACKED[3:]]
    assert "not ranked together" in cli("sweep", *words)
    assert list(board()["rank"]) == [1, 1]
    assert not Path("outputs/sweep/model.json").exists()


@pytest.mark.parametrize(
    "preset", sorted(path.stem for path in (template() / "conf/sweep").iterdir())
)
def test_each_preset_runs_on_the_selected_data(cli, preset):
    cli("sweep", *UNTRACKED, f"sweep={preset}", "optimizer.epochs=20", "search.trials=3")
    assert board().log_loss.count() == len(board()) >= 3
    first_keys = {"learning_rate": "optimizer.lr", "search": "penalty.strength"}
    assert board().columns[1] == first_keys.get(preset, preset)


def test_a_killed_sweep_resumes(cli, mlflow_client, stages):
    words = ["sweep", *FILE, "seed=0,1,2,3"]
    command = [sys.executable, "-m", "logitlab", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as sweep:
        next(line for line in sweep.stdout if line.startswith("seed=1"))
        os.kill(sweep.pid, signal.SIGKILL)
    assert family(mlflow_client)[0][0].info.status == "RUNNING"
    cli(*words)
    parents, children = family(mlflow_client)
    assert [run.info.status for run in parents + children] == ["FINISHED"] * 5
    assert stages["train"] <= 2


@pytest.mark.parametrize("launcher", ["joblib", "dask"])
def test_a_parallel_launcher_as_the_first_use_of_a_store(cli, launcher, tmp_path):
    from mlflow import MlflowClient

    workers = f"hydra.launcher.{'n_jobs' if launcher == 'joblib' else 'workers'}=2"
    cli("sweep", *FILE, "seed=0,1,2", f"hydra/launcher={launcher}", workers)
    parents, children = family(MlflowClient(f"sqlite:///{tmp_path / 'mlflow.db'}"))
    assert [run.info.status for run in parents + children] == ["FINISHED"] * 4
    assert set(board().run_id) == {run.info.run_id for run in children}


def test_an_edit_of_the_features_file_starts_a_new_sweep(cli, mlflow_client, monkeypatch):
    def parents_after_sweep(formula):
        Path("columns.py").write_text(f"def made(rows):\n    return {formula}\n")
        cli("sweep", *FILE, "features.file=columns.py", "features.derived=[made]")
        return len(family(mlflow_client)[0])

    monkeypatch.setattr("logitlab.report.figures.write_png", lambda *_: None)
    monkeypatch.setattr("logitlab.pipeline.stages.report.write_report", lambda *_: None)
    formulas = ["rows.age**2", "rows.age**2", "rows.dose**2"]
    assert [parents_after_sweep(formula) for formula in formulas] == [1, 1, 2]


def test_curves_are_drawn_when_the_final_fit_takes_most_steps(cli):
    words = ["data=breast_cancer,penguins", "validation=holdout", "tracking.enabled=false"]
    cli("sweep", *words)
    assert len(list(Path("outputs/sweep").glob("loss_curves*.png"))) == 2
