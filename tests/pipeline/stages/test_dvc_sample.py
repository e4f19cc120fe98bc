"""One clone with real DVC, taken through a first day's work. The tests run in order."""

import json
import platform

import pytest
from pristine import is_as_shipped
from support import load

from logitlab.pipeline.stages import DVC_STAGES

FOLDER = "my project"  # DVC itself cannot run a temporary experiment below an accented folder


def test_first_run_trains_fills_mlflow_and_leaves_git_clean(clone):
    assert clone.repro() == list(DVC_STAGES)
    stale = "dvc.lock is stale: run `uv run dvc repro` and commit it"
    if is_as_shipped():
        assert clone.sh("git", "status", "--porcelain") == "", stale
    (run,) = clone.runs()
    assert (
        run.data.metrics["log_loss"] == load(clone.root / "results/metrics.json")["log_loss"] < 0.1
    )
    assert run.data.tags["mlflow.source.git.commit"] == clone.sh("git", "rev-parse", "HEAD").strip()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names kernels of that processor")
def test_an_older_processor_writes_the_same_results(clone, tmp_path):
    older = ["env", "OPENBLAS_CORETYPE=Nehalem", "NPY_DISABLE_CPU_FEATURES=X86_V3"]
    clone.sh(*older, "logitlab", "run", "tracking.enabled=false", "--out", tmp_path)
    for name in (
        "model.json",
        "coefficients.csv",
        "odds_ratios.csv",
        "checks.json",
        "metrics.json",
        "curves.csv",
        "gains.csv",
        "calibration.csv",
        "decision_curve.csv",
    ):
        assert (tmp_path / name).read_text() == (clone.root / "results" / name).read_text()


def test_second_run_trains_nothing_and_restores_a_deleted_store(clone):
    (clone.root / "mlflow.db").unlink()
    assert clone.repro() == []
    assert "is already in" in clone.sh("python", "src/stage.py", "track")


@pytest.mark.parametrize("stage", ["setup", "track"])
def test_a_stage_with_nothing_to_do_loads_no_large_library(clone, stage):
    program = (
        "import sys; from logitlab.pipeline.stages.under_dvc import run_stage; "
        f"run_stage('{stage}'); print(*sys.modules)"
    )
    modules = set(clone.sh("python", "-c", program).split())
    assert "logitlab.files" in modules
    assert not modules & {"numpy", "pandas", "scipy", "mlflow", "hydra", "pydantic"}


def test_the_report_refuses_data_that_are_not_those_of_the_setup(clone):
    record = clone.root / "build" / "source.md5"
    md5_at_setup = record.read_text()
    record.write_text("0" * 32)
    assert "changed while it was in use" in clone.sh("python", "src/stage.py", "report", ok=False)
    record.write_text(md5_at_setup)


def test_a_threshold_reruns_only_the_report(clone):
    clone.edit("conf/config.yaml", "threshold: 0.5", "threshold: 0.2")
    assert clone.repro() == ["report"]
    assert load(clone.root / "results/model.json")["threshold"] == 0.2
    changes = json.loads(clone.sh("dvc", "metrics", "diff", "--json"))
    assert list(changes) == ["headline_metrics.json"]
    assert list(changes["headline_metrics.json"]) == ["accuracy"]
    clone.sh("dvc", "plots", "show")
    assert "val_log_loss" in (clone.root / "dvc_plots/index.html").read_text()
    clone.commit()


def test_an_experiment_takes_effect_in_the_code_that_was_queued(clone):
    clone.edit(
        "src/logitlab/pipeline/tracking/runs.py", '"status": record.status', '"code": "queued"'
    )
    overrides = ["optimizer=gd", "optimizer.lr=0.1", "optimizer.epochs=20", "validation=holdout"]
    clone.sh("dvc", "exp", "run", "--temp", *(f"--set-param={word}" for word in overrides))
    run = clone.runs()[0]
    assert (run.data.params["optimizer"], run.data.params["optimizer.lr"]) == ("gd", "0.1")
    assert run.data.tags["code"] == "queued"
    assert "optimizer.lr" in clone.sh("dvc", "exp", "show", "--csv")


def test_an_edit_of_the_shared_code_reruns_the_first_stage(clone):
    clone.edit("src/logitlab/files.py", "NOISE_DECIMALS = 12", "NOISE_DECIMALS = 11")
    assert clone.repro("prepare") == ["prepare"]


def test_a_misspelt_key_fails_at_once(clone):
    clone.edit("conf/config.yaml", "threshold:", "treshold:")
    printed = clone.sh("dvc", "repro", ok=False)
    assert 'Did you mean "decision.threshold"?' in printed
    assert "Traceback" not in printed
