"""These tests cover the docs, the notebooks, the wheel, and the ways to extend the template."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

import nbformat
import pytest
from nbclient import NotebookClient
from pristine import RELEASED_CONF, copy_conf, template
from support import ROOT, findings, load, patients, settings_for

from logitlab import checks
from logitlab.config import setting_keys
from logitlab.model import optimizers

EXTENDING = re.findall(
    r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text("utf-8"), re.S
)


def test_the_configuration_reference_is_complete_and_no_more():
    text = (ROOT / "docs/configuration.md").read_text(encoding="utf-8")
    rows = dict(re.findall(r"^\| `([\w./]+)` \|(.*)", text, re.M))
    assert rows.keys() == {*setting_keys(), "data", "sweep", "preset", "hydra/launcher"}
    for path in RELEASED_CONF.glob("*/*.yaml"):
        assert path.parent.name == "data" or f"`{path.stem}`" in rows[path.parent.name]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
        for name, anchor in links:
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            assert not anchor or anchor in anchors_of(target), f"{page.name}: {name}#{anchor}"


@pytest.mark.parametrize("name", ["1_how_it_works", "2_assumptions", "3_comparing_a_sweep"])
def test_a_notebook_runs_and_is_stored_with_its_output(name, tmp_path):
    def pictures(notebook):
        outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
        return sum("image/png" in output.get("data", {}) for output in outputs)

    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)
    stored = pictures(notebook)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert pictures(notebook) == stored > 0


def test_the_wheel_does_the_whole_job_in_an_empty_folder(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=template(), check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    (tmp_path / "empty").mkdir()
    code = "import logitlab.cli as c; print(c.__file__); c.main(['run', 'tracking.enabled=false'])"
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path / "empty", env=env)
    assert printed.startswith(bytes(tmp_path / "site"))
    assert (tmp_path / "empty/results/report.html").stat().st_size > 10_000
    assert (tmp_path / "site/hydra_plugins/logitlab_dask.py").exists()


def test_help_loads_no_library():
    command = [sys.executable, "-X", "importtime", "-m", "logitlab", "--help"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "promote" in done.stdout
    assert not re.search("numpy|pandas|hydra|pydantic|mlflow", done.stderr)


def test_a_download_with_no_git_history_is_told_what_to_do(cli, tmp_path):
    copy_conf(tmp_path)
    shutil.copy(ROOT / "dvc.yaml", tmp_path)
    assert "git init" in cli("use", "penalty=ridge")


@pytest.mark.parametrize(
    ("preset", "data", "key", "value"),
    [
        ("diagnosis", "breast_cancer", "recall", 0.95),
        ("spam", "spambase", "threshold", 0.9),
        ("images", "digits", "accuracy", 0.96),
    ],
)
def test_each_preset_does_its_job(cli, preset, data, key, value):
    quick = ["validation.resamples=5", "penalty.strength=1e-4", "tracking.enabled=false"]
    cli("run", f"preset={preset}", f"data={data}", *quick)
    assert load("results/metrics.json")[key] == pytest.approx(value, abs=0.035)


def test_the_documented_optimiser_takes_one_file(cli, tmp_path, monkeypatch):
    (tmp_path / "nesterov.py").write_text(EXTENDING[0])
    monkeypatch.setattr(optimizers, "__path__", [*optimizers.__path__, str(tmp_path)])
    optimizers.optimizers.cache_clear()
    cli.fit(patients(), "ill", "optimizer=gd", "optimizer.name=nesterov")
    optimizers.optimizers.cache_clear()
    assert load("results/run.json")["reference"]["verdict"] == "agrees"


def test_the_documented_check_takes_one_file_and_a_line(cli, tmp_path, monkeypatch):
    (tmp_path / "sparsity.py").write_text(EXTENDING[1])
    monkeypatch.setattr(checks, "__path__", [*checks.__path__, str(tmp_path)])
    monkeypatch.setattr(checks, "CHECKS", (*checks.CHECKS, "sparsity"))
    cli.fit(patients().assign(dose=lambda frame: frame.dose[:100]), "ill")
    assert findings("sparsity", "warning")[0]["columns"] == ["dose"]


def test_every_choice_in_conf_composes():
    for path in RELEASED_CONF.glob("*/*.yaml"):
        if path.parent.name not in ("data", "sweep", "preset"):
            flat = settings_for(f"{path.parent.name}={path.stem}").flat()
            assert flat[path.parent.name] == path.stem
