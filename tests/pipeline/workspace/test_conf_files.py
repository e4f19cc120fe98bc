"""After an experiment, `conf/` alone composes to what DVC composed with the overrides."""

import shutil

import pytest
from dvc.utils.hydra import compose_and_dump
from pristine import template

from logitlab.pipeline.workspace.conf_files import (
    chosen_files,
    read_values,
    store_experiment,
    store_settings,
)
from logitlab.pipeline.workspace.project import Project


@pytest.fixture
def project(tmp_path):
    shutil.copytree(template() / "conf", tmp_path / "conf")
    return Project(tmp_path, is_clone=True)


def composed_by_dvc(project, *overrides):
    params = project.root / "params.yaml"
    compose_and_dump(params, str(project.conf), None, "config", str(project.root), list(overrides))
    return read_values(params)


def test_one_experiment_after_another(project):
    for overrides in (
        ["optimizer=gd", "optimizer.lr=0.1", "seed=3"],
        ["data=penguins", "data.exclude=[island]", "optimizer=newton"],
        ["features.splines=[body_mass_g]", "evaluation.by=[sex]"],
        ["data=digits"],
        ["data=penguins", "preset=diagnosis"],
    ):
        wanted = composed_by_dvc(project, *overrides)
        assert store_experiment(project, wanted)
        assert composed_by_dvc(project) == wanted
    assert chosen_files(project.conf)["data"] == "penguins"
    assert wanted["features"]["splines"] == ["body_mass_g"]
    assert store_experiment(project, wanted) == []


def test_an_override_wins_over_the_chosen_preset(project):
    store_settings(project.conf, {"preset": "diagnosis"}, {})
    wanted = composed_by_dvc(project, "decision.recall=0.8")
    assert store_experiment(project, wanted) == ["decision.recall"]
    assert composed_by_dvc(project) == wanted
