"""A new project works outside the checkout, with logitlab installed from a wheel or from git."""

import os
import shutil
import site
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
from pristine import STARTER, is_as_shipped, notebook_sources
from support import Clone, load, patients

STAGES = ["prepare", "check", "train", "report"]


@dataclass
class Installed(Clone):
    """Commands run in an environment with its own logitlab, which borrows our other libraries."""

    venv: Path

    @property
    def env(self):
        variables = super().env
        variables.pop("PYTHONPATH", None)
        return variables | {"PATH": f"{self.venv / 'bin'}{os.pathsep}{variables['PATH']}"}

    def install(self, source):
        uv = os.environ.get("UV") or shutil.which("uv")
        options = ["--offline", "--no-deps", "--no-build-isolation", "--reinstall", "--no-config"]
        self.sh(uv, "pip", "install", "--python", self.venv / "bin" / "python", *options, source)

    def dvc(self, *words):
        return self.sh("python", "-m", "dvc", *words)

    def stages_run(self):
        printed = self.dvc("repro")
        return [stage for stage in STAGES if f"Running stage '{stage}'" in printed]


def environment_in(folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    (packages,) = folder.glob("venv/lib/*/site-packages")
    (packages / "libraries.pth").write_text("\n".join(site.getsitepackages()))
    return Installed(folder, folder / "venv")


def packaged(source, kind):
    """Return what to install, and the URL by which a project must then name it."""
    if kind == "git":
        commit = source.sh("git", "rev-parse", "HEAD").strip()
        return f"git+{source.root.as_uri()}", f"git+{source.root.as_uri()}@{commit}"
    source.sh(sys.executable, "-m", "hatchling", "build", "-t", "wheel")
    wheel = max(source.root.glob("dist/*.whl"))
    return wheel, wheel.as_uri()


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_a_team_works_in_a_new_project(tmp_path, kind):
    source = Clone.of_working_tree(tmp_path / "source")
    outside = environment_in(tmp_path)
    package, url = packaged(source, kind)
    outside.install(package)
    outside.sh("logitlab", "new", "Wards 2027")
    project = Installed(tmp_path / "Wards 2027", outside.venv)
    pyproject = tomllib.loads((project.root / "pyproject.toml").read_text())["project"]
    assert (pyproject["name"], pyproject["dependencies"]) == ("wards-2027", [f"logitlab @ {url}"])

    patients().to_csv(tmp_path / "patients.csv", index=False)
    project.sh("logitlab", "use", tmp_path / "patients.csv", "--target", "ill")
    assert project.stages_run() == STAGES
    project.dvc("remote", "add", "-d", "team", tmp_path / "remote")
    project.dvc("push")
    project.commit()
    tracked = project.sh("git", "ls-files").splitlines()
    assert len(tracked) < 70
    assert not [name for name in tracked if "logitlab" in name or name.endswith(".csv")]
    project.sh("logitlab", "sweep", "penalty=none,ridge")
    assert len(pd.read_csv(project.root / "outputs/sweep/leaderboard.csv")) == 2
    assert "the champion" in project.sh("logitlab", "promote")
    assert "3 passed" in project.sh("python", "-m", "pytest")
    assert project.sh("git", "status", "--porcelain") == ""

    outside.sh("git", "clone", project.root, "colleague")
    colleague = Installed(tmp_path / "colleague", outside.venv)
    colleague.dvc("pull")
    assert load(colleague.root / "results/model.json") == load(project.root / "results/model.json")
    if kind == "wheel":
        assert colleague.stages_run() == []
        return

    # A later version changes a default, the pipeline and the code.
    source.edit("conf/base.yaml", "folds: 5", "folds: 4")
    source.edit("dvc.yaml", "Check the model's assumptions.", "Check the assumptions.")
    source.edit("src/logitlab/model/losses.py", "import numpy as np\n", "import numpy as np  # 2\n")
    source.commit()
    outside.install(packaged(source, kind)[1])
    colleague.edit("dvc.yaml", "# Each stage lists", "# Each of our stages lists")
    assert colleague.stages_run() == STAGES
    assert "4-fold" in load(colleague.root / "results/run.json")["validation"]
    assert "Each of our stages" in (colleague.root / "dvc.yaml").read_text()
    project.sh("logitlab", "use", "seed=1")
    assert "Check the assumptions." in (project.root / "dvc.yaml").read_text()


def test_a_used_clone_gives_a_new_project_nothing_of_its_study(tmp_path, monkeypatch):
    clone = Clone.of_working_tree(tmp_path / "clone")
    monkeypatch.setenv("PYTHONPATH", str(clone.root / "src"))  # as an editable install does

    def new_project(name):
        folder = tmp_path / name / "project"
        clone.sh("python", "-m", "logitlab", "new", folder, "--from", "logitlab==0.2.0")
        files = [path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts]
        return {path.relative_to(folder): path.read_bytes() for path in files}

    before = new_project("before")
    clone.edit("conf/config.yaml", "splines: []", "splines: [secret]")
    clone.edit("notebooks/2_assumptions.ipynb", '"source": [', '"source": ["secret",')
    added = ["conf/preset/secret.yaml", "conf/columns/secret.yaml", "src/project/features.py"]
    for name in [*added, "src/project/secret.py", "notebooks/secret.txt", "data.dvc"]:
        (clone.root / name).parent.mkdir(exist_ok=True)
        (clone.root / name).write_text("# secret\n")
    clone.commit()
    assert new_project("after") == before


def test_the_starter_has_the_notebooks_of_the_template():
    if not is_as_shipped():
        pytest.skip("the notebooks of a used clone are its own")
    shipped = {path.name: path.read_text("utf-8") for path in (STARTER / "notebooks").iterdir()}
    assert shipped == notebook_sources(), "To change the template, run: python tests/pristine.py"


def test_a_folder_that_is_not_empty_is_left_alone(cli):
    Path("mine").mkdir()
    Path("mine/.notes").write_text("keep")
    assert "not an empty folder" in cli("new", "mine", status=2)
    assert [path.name for path in Path("mine").iterdir()] == [".notes"]


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("logitlab==0.2.0", "logitlab==0.2.0"),
        ("git+https://example.invalid/a@v1", "logitlab @ git+https://example.invalid/a@v1"),
    ],
)
def test_the_requirement_can_be_given(cli, given, written):
    cli("new", "logitlab", "--from", given)
    project = tomllib.loads(Path("logitlab/pyproject.toml").read_text())["project"]
    assert (project["name"], project["dependencies"]) == ("model", [written])
    notebooks = [path.read_text("utf-8") for path in Path("logitlab/notebooks").iterdir()]
    assert notebooks
    assert not any("output_type" in notebook for notebook in notebooks)
    assert "--from" in cli("new", "other", "--from", "missing.whl", status=2)
    assert not Path("other").exists()
