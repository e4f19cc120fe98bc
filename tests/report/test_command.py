"""The command under "To reproduce" is run in the project's folder, and must give the same files."""

import html
import re
import shlex
import shutil
from pathlib import Path

import pytest
from pristine import template
from support import patients

from logitlab.report import plots

QUICK = ["tracking.enabled=false", "validation=holdout"]


@pytest.fixture(autouse=True)
def without_plots(monkeypatch):
    monkeypatch.setattr(plots, "as_uri", lambda _: "")


def make_clone():
    shutil.copytree(template() / "conf", "conf")
    shutil.copy(template() / "dvc.yaml", ".")


def assert_reproduces(cli, folder, program):
    page = Path(folder, "report.html").read_text(encoding="utf-8")
    command = html.unescape(re.search("<pre>(.*)</pre>", page)[1])
    assert command.startswith(f"{program} run ")
    assert str(Path.cwd()) not in command
    cli(*shlex.split(command.removeprefix(program)), "tracking.enabled=false", "--out", "again")
    for name in ("model.json", "metrics.json", "report.html"):
        assert Path("again", name).read_bytes() == Path(folder, name).read_bytes()


def test_of_a_file_in_another_folder(cli):
    Path("my data").mkdir()
    frame = patients().rename(columns={"ward": "côté", "ill": "-ill?"})
    frame.to_csv("my data/a=b.csv", index=False)
    settings = ['data.reference=["côté=west"]', "optimizer=gd", "optimizer.epochs=9", "seed=4"]
    cli("run", "my data/a=b.csv", "--target=-ill?", *QUICK, *settings)
    assert_reproduces(cli, "results", "logitlab")
    assert "côté=east" in Path("again/report.html").read_text(encoding="utf-8")


def test_of_a_sample_after_the_projects_settings_have_changed(cli):
    make_clone()
    cli("run", "data=penguins", "data.features=[bill_length_mm]", *QUICK)
    config = Path("conf/config.yaml")
    changed = config.read_text(encoding="utf-8").replace("splines: []", "splines: [bill_length_mm]")
    config.write_text(changed.replace("r2: null", "r2: 0.1"), encoding="utf-8")
    assert_reproduces(cli, "outputs/run", "uv run logitlab")


def test_of_a_sweeps_winner(cli):
    make_clone()
    Path("data").mkdir()
    patients().to_csv("data/patients.csv", index=False)
    cli("sweep", "data/patients.csv", "--target", "ill", *QUICK, "penalty.strength=0.01,1")
    assert_reproduces(cli, "outputs/sweep", "uv run logitlab")
