"""The manual's stage that makes the data, with real DVC as far as `prepare`."""

import re
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from pristine import ROOT, copy_conf
from support import QUICK, Clone, Terminal, load, patients

from logitlab.data.table import Table
from logitlab.errors import UserError
from logitlab.pipeline.stages.under_dvc import run_stage

FOLDER = "joined"
MANUAL = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
RECIPE = MANUAL.partition("## A stage that makes the data")[2].partition("\n## ")[0]
BLOCKS = dict(re.findall(r"```(\w+)\n(.*?)```", RECIPE, re.S))


def write_inputs(folder, rows):
    frame = patients(rows).rename_axis("patient")
    frame.drop(columns="ill").to_csv(folder / "visits.csv")
    frame["ill"].to_csv(folder / "outcomes.csv")


def test_it_runs_first_in_a_fresh_clone_and_again_when_an_input_changes(clone, tmp_path, capsys):
    cli = Terminal(capsys)
    (clone.root / "src/project/join.py").write_text(BLOCKS["python"])
    (clone.root / "src/project/dvc.yaml").write_text(BLOCKS["yaml"])
    (clone.root / "data").mkdir()
    write_inputs(clone.root / "data", rows=200)
    clone.repro("src/project/dvc.yaml")
    with chdir(clone.root):
        cli("use", "generated/cohort.csv", "--target", "ill")
        cli("run", *QUICK)
    assert load(clone.root / "outputs/run/run.json")["rows"] == 200
    clone.commit()
    assert clone.sh("git", "ls-files", "generated").split() == ["generated/.gitignore"]

    fresh = Clone(tmp_path / "fresh")
    clone.sh("git", "clone", "--quiet", ".", fresh.root)
    shutil.copytree(clone.root / "data", fresh.root / "data")
    with chdir(fresh.root):
        assert "dvc repro src/project/dvc.yaml" in cli("run", *QUICK, status=2)
    for rows in (200, 150):
        write_inputs(fresh.root / "data", rows)
        printed = fresh.sh("dvc", "repro", "prepare")
        ran = re.findall(r"Running stage '(?:.*:)?(\w+)'", printed)
        assert ran == ["setup", "join", "prepare"]
        assert len(Table.load(fresh.root / "build/prepare")) == rows


@pytest.mark.parametrize(
    ("file", "stage"),
    [
        ("dvc.yaml", "{cmd: query, outs: [cohort.csv]}"),
        ("src/project/dvc.yaml", "{cmd: query, wdir: ../.., outs: [cohort.csv: {cache: false}]}"),
    ],
)
def test_a_stage_that_could_run_after_training_is_refused(cli, tmp_path, file, stage):
    copy_conf(tmp_path)
    Path("src/project").mkdir(parents=True)
    Path("dvc.yaml").touch()
    Path(file).write_text(f"stages:\n  query: {stage}\n")
    patients().to_csv("cohort.csv", index=False)
    assert "write to generated/" in cli("use", "cohort.csv", "--target", "ill", status=2)
    cli("use", "data.path=cohort.csv")
    with pytest.raises(UserError, match=r'"query" writes cohort\.csv'):
        run_stage("setup")
