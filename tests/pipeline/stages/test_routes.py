"""Results are the same whether stages hand them on in memory or through their folders."""

from pathlib import Path

import pytest
from support import patients, settings_for

from logitlab.data.table import Table
from logitlab.pipeline.stages import STAGES, Build, Stage
from logitlab.pipeline.stages.in_memory import run_all_stages
from logitlab.pipeline.sweep.trial import Cache, code_version
from logitlab.pipeline.workspace.project import Project

DATA = ["data.target=ill", "data.positive=yes"]


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = patients(200)
    frame.loc[::7, "dose"] = None
    frame.to_csv("train.csv", index=False)
    return tmp_path / "train.csv"


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_every_route_gives_the_same_files(source, tmp_path):
    settings = settings_for(*DATA, "validation=cv", "validation.folds=3")
    folders = {name: tmp_path / "build" / name for name in STAGES}
    for stage in STAGES.values():  # As under DVC, no stage has an earlier one's memory.
        stage.run(settings, Build(source, folders))
    expected = files_in(folders["report"])
    assert {"model.json", "metrics.json", "report.html"} <= expected.keys()

    scratch = tmp_path / "scratch"
    report = run_all_stages(Project.find(), source, settings, scratch)
    assert files_in(report) == expected
    assert {file.parent for file in scratch.glob("*/*")} == {report}


def test_trials_share_the_table_and_can_resume_from_disk(source, tmp_path, monkeypatch):
    loads = []
    load = Table.load
    monkeypatch.setattr(Table, "load", lambda folder: loads.append(folder) or load(folder))

    def metrics(cache, strength):
        words = [*DATA, "validation=holdout", f"penalty.strength={strength}"]
        build = cache.build(source, settings_for(*words), with_page=False)
        return (build["report"] / "metrics.json").read_text()

    cache = Cache(tmp_path / "trials")
    strong = metrics(cache, 1)
    weak = metrics(cache, 0.01)
    assert strong != weak
    assert loads == []

    metrics(Cache(tmp_path / "resumed"), 1)
    assert metrics(Cache(tmp_path / "resumed"), 0.01) == weak
    assert len(loads) == 1


def test_the_projects_code_is_part_of_the_version(source):
    checks = Path("src/project/checks.py")
    checks.parent.mkdir(parents=True)
    checks.write_text("LIMIT = 1\n")
    before = code_version()
    checks.write_text("LIMIT = 2\n")
    assert code_version() != before


def test_an_edit_reruns_the_stages_from_the_first_that_reads_it(source, tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr(Stage, "run", lambda stage, _, build: start(stage.name, build))

    def start(name, build):
        started.append(name)
        build[name].mkdir()

    def stages_after_editing(name, *overrides):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        with Path(name).open("a") as file:
            file.write("# edited\n")
        started.clear()
        settings = settings_for(*DATA, "features.file=mine/columns.py", *overrides)
        Cache(tmp_path / "trials").build(source, settings)
        return started

    derived = "features.derived=[ratio]"
    assert stages_after_editing("mine/columns.py") == list(STAGES)
    assert stages_after_editing("mine/columns.py") == []  # no column is derived from it yet
    assert stages_after_editing("mine/columns.py", derived) == list(STAGES)
    assert stages_after_editing("mine/columns.py", derived) == list(STAGES)
    assert stages_after_editing("src/project/checks.py", derived) == list(STAGES)[2:]
