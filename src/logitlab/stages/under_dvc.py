"""Under DVC each stage is a process, which takes its settings from `params.yaml`.

Imports stand inside the functions, so that a stage does not wait for what only others need.
"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from omegaconf import OmegaConf

from logitlab.config import Settings
from logitlab.files import write_text
from logitlab.stages import STAGES, Build
from logitlab.workspace.project import Project
from logitlab.workspace.results import keeping_findings, publish, require_model, result_files


def run_stage(name: str) -> None:
    """Run the stage of `dvc.yaml` that has this name."""
    project = Project.find()
    if name == "setup":
        _setup(project)
    elif name == "track":
        _track(project)
    else:
        _build(project, name)


def _settings(project: Project) -> Settings:
    return Settings.parse(OmegaConf.to_container(OmegaConf.load(project.root / "params.yaml")))


def _setup(project: Project) -> None:
    """Write `params.yaml`, fill `data/`, and hash the data file that the settings select."""
    from logitlab.workspace.data_folder import fill_data_folder, undo_rewind
    from logitlab.workspace.dvc_hashes import dvc_md5
    from logitlab.workspace.preflight import preflight

    # `dvc exp run` has composed conf/ already, with its -S overrides. `dvc repro` never does.
    is_experiment = "DVC_EXP_BASELINE_REV" in os.environ
    if is_experiment:
        undo_rewind(project)
    else:
        _compose_params(project)
    # This is written before anything can fail, because `dvc commit data.dvc` needs this file.
    write_text(project.root / "build" / "data.stamp", "data/ is filled\n")
    settings = _settings(project)
    for notice in preflight(settings, project):
        print(notice)
    fill_data_folder(project)
    # The file may lie outside data/, where DVC would not see it change.
    source = project.data_file(settings.data.path)
    write_text(project.root / "build" / "source.md5", dvc_md5(project.root, source))
    if is_experiment:
        _keep_overrides(project)


def _compose_params(project: Project) -> None:
    """Compose `conf/` into `params.yaml`, unless a setting is not valid."""
    from logitlab.workspace.settings import Request, composed

    config = composed(project, Request())
    Request().settings(config)
    write_text(project.root / "params.yaml", OmegaConf.to_yaml(config, resolve=True))


def _keep_overrides(project: Project) -> None:
    """Store an experiment's overrides in `conf/`, or the next `dvc repro` would undo them."""
    from logitlab.workspace.experiment_settings import read_values, store_experiment

    if keys := store_experiment(project, read_values(project.root / "params.yaml")):
        print(
            f"This experiment's settings are now in conf/: {', '.join(keys)}.\n"
            "Once it is applied to your workspace, they hold for later runs too."
        )
    # `dvc repro` must later write the same bytes, down to the order of the keys.
    _compose_params(project)


def _build(project: Project, name: str) -> None:
    """Run a stage in `build/`. The report goes to `results/` only once it is whole."""
    settings = _settings(project)
    folders = {stage: project.root / "build" / stage for stage in STAGES}
    with TemporaryDirectory() as scratch, keeping_findings(project.results):
        folders["report"] = Path(scratch)
        source = project.data_file(settings.data.path)
        STAGES[name].run(settings, Build(source, folders, project_root=project.root))
        if name == "report":
            require_model(folders["report"])
            publish(result_files(folders["report"]), project.results)


def _track(project: Project) -> None:
    from logitlab.report.summary import summary
    from logitlab.stages.track import track

    print(f"\n{summary(project.results)}\n\nResults: {project.results}")
    print(track(project, _settings(project), project.results))
