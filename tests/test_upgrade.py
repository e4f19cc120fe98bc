"""A project made with an earlier release pulls today's template, by the steps in the manual."""

import os
import re
import shutil
import subprocess
from contextlib import chdir
from dataclasses import dataclass

import pandas as pd
import pytest
from pristine import ROOT, template
from support import Clone, Terminal, coefficients, load, patients

FORMAT_BY_RELEASE = {"caa059c": 1, "f057106": 2}  # the version of model.json that each one wrote
STORED_SETTINGS = [
    "optimizer=gd",
    "optimizer.lr=1",
    "optimizer.epochs=2000",
    "decision.threshold=0.3",
    "validation.repeats=1",
]


class Installed(Clone):
    """This clone's commands run its own code, as they do after `uv sync`."""

    @property
    def env(self):
        variables = super().env
        variables["PYTHONPATH"] = f"{self.root / 'src'}{os.pathsep}{variables['PYTHONPATH']}"
        return variables

    def commands(self, *lines):
        """Run several commands in one process, which loads the libraries once."""
        calls = "".join(f"assert not main({line!r})\n" for line in lines)
        self.sh("python", "-c", f"from logitlab.cli import main\n{calls}")


@dataclass
class Upgrade:
    """The upgraded project, and what the release had made in it."""

    project: Installed
    old_run_id: str
    old_coefficients: pd.DataFrame
    old_predictions: pd.DataFrame


def template_at_the_release(root, release):
    has_release = ["git", "cat-file", "-e", f"{release}^{{commit}}"]
    if subprocess.run(has_release, cwd=ROOT, capture_output=True).returncode:
        pytest.skip(f"the release {release} is not in this repository's history")
    upstream = Clone(root)
    Clone(ROOT).sh("git", "clone", "--quiet", "--shared", "--no-checkout", ".", root)
    upstream.sh("git", "checkout", "--quiet", "-B", "main", release)
    return upstream


def publish_todays_template(upstream):
    upstream.sh("git", "rm", "-r", "--quiet", ".")
    shutil.copytree(template(), upstream.root, dirs_exist_ok=True)
    upstream.commit()


def steps_in_the_manual(containing):
    manual = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    (steps,) = [
        block for block in re.findall(r"```sh\n(.*?)```", manual, re.S) if containing in block
    ]
    return steps.replace("uv run ", "")


@pytest.fixture(scope="module", params=FORMAT_BY_RELEASE)
def upgrade(tmp_path_factory, request):
    desk = tmp_path_factory.mktemp("upgrade")
    upstream = template_at_the_release(desk / "template", request.param)
    project = Installed(desk / "project")
    upstream.sh("git", "clone", "--quiet", ".", project.root)
    patients(rows=200).to_csv(desk / "patients.csv", index=False)
    patients(rows=3000, seed=1).to_csv(desk / "later.csv", index=False)

    project.sh("logitlab", "use", "../patients.csv", "--target", "ill", *STORED_SETTINGS)
    project.repro()
    project.commands(["promote"], ["predict", "../later.csv", "--output", "../old.csv"])
    project.commit()
    old_model = load(project.root / "results/model.json")
    assert old_model["format_version"] == FORMAT_BY_RELEASE[request.param]
    (old_run,) = project.runs()
    old_coefficients = coefficients(project.root / "results")

    publish_todays_template(upstream)
    # The user's dvc.lock and the template's have both changed, so the pull stops at a conflict.
    project.sh("bash", "-ec", steps_in_the_manual("git pull"), ok=False)
    conflicts = project.sh("git", "diff", "--name-only", "--diff-filter=U").split()
    assert "dvc.lock" in conflicts
    assert set(conflicts) <= {"dvc.lock", "params.yaml", "data.dvc", "headline_metrics.json"}
    project.sh("env", "GIT_EDITOR=true", "bash", "-ec", steps_in_the_manual("--ours"))
    return Upgrade(project, old_run.info.run_id, old_coefficients, pd.read_csv(desk / "old.csv"))


@pytest.fixture
def cli(upgrade, capsys):
    """The project now has today's code, so its commands can run in this process."""
    with chdir(upgrade.project.root):
        yield Terminal(capsys)


def test_it_trains_the_same_model_with_its_own_data_and_settings(upgrade):
    project = upgrade.project
    assert project.sh("git", "status", "--porcelain") == ""
    model = load(project.root / "results/model.json")
    assert (model["format_version"], model["threshold"]) == (3, 0.3)
    estimates = coefficients(project.root / "results").estimate
    assert estimates.to_dict() == pytest.approx(upgrade.old_coefficients.estimate.to_dict())
    new_run, old_run = project.runs()
    assert old_run.info.run_id == upgrade.old_run_id
    assert new_run.data.params["optimizer"] == "gd"
    assert float(new_run.data.params["optimizer.lr"]) == 1


def test_its_champion_predicts_as_it_did(upgrade, cli):
    cli("predict", "../later.csv", "--model", "models:/logitlab@champion", "--output", "../new.csv")
    columns = ["prediction", "probability_no", "probability_yes"]
    scored = pd.read_csv("../new.csv")
    pd.testing.assert_frame_equal(scored[columns], upgrade.old_predictions[columns], rtol=1e-12)


def test_its_old_run_is_compared_with_the_new_one(upgrade, cli):
    printed = cli("compare")
    for run in upgrade.project.runs():
        assert run.info.run_id[:8] in printed


def test_a_better_model_replaces_its_champion(upgrade, cli):
    patients(rows=3000, seed=2).to_csv("../more.csv", index=False)
    cli("run", "../more.csv", "--target", "ill", "validation=holdout")
    challenger = upgrade.project.runs()[0].info.run_id
    assert "version 2" in cli("promote", challenger, "--on", "../later.csv")
