"""Under DVC each stage is a process, which takes its settings from `params.yaml`.

DVC runs `setup` and `track` every time, and a receipt lets them skip work that is already done.
It holds the result of some work, and a hash of the state of all that the work depends on.
Imports stand inside the functions, so that a stage does not wait for what only others need.
"""

import json
import os
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple, Self

from logitlab.files import (
    changed_while_in_use,
    file_state,
    files_below,
    fingerprint,
    folder_md5,
    md5,
    read_json,
    write_json,
    write_text,
)
from logitlab.pipeline.stages import DVC_STAGES, STAGES, Build
from logitlab.pipeline.tracking import STORE_FILE
from logitlab.pipeline.workspace.project import PACKAGE, Project
from logitlab.progress import Progress

if TYPE_CHECKING:
    from logitlab.config import Settings


# An edit in these folders need not rerun every stage. `dvc.yaml` names the first three where a
# stage uses them, and the others decide no stage's output. All other code is hashed as shared.
UNSHARED_FOLDERS = (
    "model",
    "analysis",
    "report",
    "commands",
    "pipeline/promotion",
    "pipeline/sweep",
    "pipeline/tracking",
    "starter",
)


class SelectedFiles(NamedTuple):
    """`prepare` reads these files. They may lie anywhere, so DVC is given a hash of each."""

    data: str
    features: str | None  # None if no column is derived

    @classmethod
    def of(cls, settings: "Settings") -> Self:
        features = settings.features
        return cls(settings.data.path, features.file if features.derived else None)


def run_stage(name: str) -> None:
    """Run the stage of `dvc.yaml` that has this name."""
    project = Project.find()
    if name == "setup":
        _setup(project)
    elif name == "track":
        _track(project)
    else:
        with Progress("Running"):
            _build(project, name)


def _settings(project: Project) -> "Settings":
    from omegaconf import OmegaConf

    from logitlab.config import Settings

    return Settings.parse(OmegaConf.to_container(OmegaConf.load(project.root / "params.yaml")))


def _setup(project: Project) -> None:
    """Write `params.yaml`, fill `data/`, and hash the selected files and the shared code."""
    from logitlab.pipeline.workspace.data_folder import fill_data_folder, undo_rewind
    from logitlab.pipeline.workspace.template import renew_template_files

    renew_template_files(project)
    # This is written before anything can fail, because `dvc commit data.dvc` needs this file.
    write_text(project.root / "build" / "data.stamp", "data/ is filled\n")
    # `dvc exp run` has composed conf/ already, with its -S overrides. `dvc repro` never does.
    is_experiment = "DVC_EXP_BASELINE_REV" in os.environ
    if is_experiment:
        undo_rewind(project)
        settings = _settings(project)
        _require_sound(settings, project)  # before the overrides are stored in conf/
        selected = SelectedFiles.of(settings)
    else:
        selected = _compose_if_changed(project)
    fill_data_folder(project)
    write_text(project.root / "build" / "source.md5", _source_md5(project, selected.data))
    write_text(project.root / "build" / "features.md5", project.features_md5(selected.features))
    write_text(project.root / "build" / "shared_code.md5", _shared_code_md5(project))
    if is_experiment:
        _keep_overrides(project)


def _require_sound(settings: "Settings", project: Project) -> list[str]:
    """Refuse settings that cannot work together, and return notices of those with no effect."""
    from logitlab.pipeline.workspace.preflight import preflight

    return preflight(settings, project)


def _compose_if_changed(project: Project) -> SelectedFiles:
    """Bring `params.yaml` in step with `conf/`, and return the files that it selects."""
    sources = [md5(project.conf), md5(PACKAGE, "*.py")]
    params = project.root / "params.yaml"
    # An interpolation may read the environment, and so change while the files stay the same.
    has_interpolation = any(b"${" in file.read_bytes() for file in project.conf.rglob("*.yaml"))
    if params.exists() and not has_interpolation:
        paths = _read_receipt(project, "compose", [sources, md5(params)])
        if paths is not None:
            return SelectedFiles(*json.loads(paths))
    selected = SelectedFiles.of(_compose_params(project))
    _write_receipt(project, "compose", [sources, md5(params)], json.dumps(selected))
    return selected


def _compose_params(project: Project) -> "Settings":
    """Compose `conf/` into `params.yaml`, unless a setting is not valid."""
    from omegaconf import OmegaConf

    from logitlab.pipeline.workspace.settings import Request, composed

    config = composed(project, Request())
    settings = Request().settings(config)
    write_text(project.root / "params.yaml", OmegaConf.to_yaml(config, resolve=True))
    return settings


def _source_md5(project: Project, setting: str) -> str:
    """Hash the selected data, which may lie outside `data/`, where DVC would not see it change.

    It is read only if one of its files has been touched since the last time.
    """
    from logitlab.pipeline.workspace.data_folder import (
        dvc_md5,
        require_stage_runs_first,
        versioned_files,
    )

    path = Path(setting).expanduser()
    if project.is_generated(path):
        return "generated"  # Its stage may not have run yet. DVC watches that folder itself.
    require_stage_runs_first(project, path)
    source = project.data_file(setting)
    files = versioned_files(project.root, source).values() if source.is_dir() else [source]
    state = {str(file): file_state(file) for file in files}
    digest = _read_receipt(project, "source", state)
    if digest is None:
        digest = dvc_md5(project.root, source)
        _write_receipt(project, "source", state, digest)
    return digest


def shared_code() -> dict[str, Path]:
    """Return the source files on which every stage depends, by their names within the package."""
    unshared = tuple(f"{folder}/" for folder in UNSHARED_FOLDERS)
    files = files_below(PACKAGE, "*.py")
    return {name: file for name, file in files if not name.startswith(unshared)}


def _shared_code_md5(project: Project) -> str:
    if not project.has_our_source:  # Its stages name none of our folders, so this stands for all.
        files = [md5(PACKAGE, pattern) for pattern in ("*.py", "*.html", "*.css")]
        return fingerprint([version("logitlab"), *files])
    return folder_md5({name: md5(file) for name, file in shared_code().items()})


def _keep_overrides(project: Project) -> None:
    """Store an experiment's overrides in `conf/`, or the next `dvc repro` would undo them."""
    from logitlab.pipeline.workspace.conf_files import read_values, store_experiment

    if keys := store_experiment(project, read_values(project.root / "params.yaml")):
        print(
            f"This experiment's settings are now in conf/: {', '.join(keys)}.\n"
            "Once it is applied to your workspace, they hold for later runs too."
        )
    # `dvc repro` must later write the same bytes, down to the order of the keys.
    _compose_params(project)


def _build(project: Project, name: str) -> None:
    """Run a stage in `build/`. The report goes to `results/` only once it is whole."""
    from logitlab.pipeline.cluster.session import one_cluster
    from logitlab.pipeline.workspace.results import (
        keeping_findings,
        publish,
        require_model,
        result_files,
    )

    settings = _settings(project)
    _require_sound(settings, project)  # here and not in `setup`, which then needs no SciPy
    folders = {}
    for stage, steps in DVC_STAGES.items():
        # The groups are an output apart from the table, so that other groups retrain nothing.
        parent = project.root / "build" / stage if stage == "train" else project.root / "build"
        for step in steps:
            folders[step] = parent / step
    with TemporaryDirectory() as scratch, keeping_findings(project.results):
        folders["report"] = Path(scratch)
        build = Build(project.data_file(settings.data.path), folders, project_root=project.root)
        with one_cluster():
            for step in DVC_STAGES[name]:
                STAGES[step].run(settings, build)
        if name == "report":
            md5_at_setup = (project.root / "build" / "source.md5").read_text(encoding="utf-8")
            if _source_md5(project, settings.data.path) != md5_at_setup:
                raise changed_while_in_use(build.source)
            require_model(folders["report"])
            publish(result_files(folders["report"]), project.results)
            _write_headline(project)
            # This process has loaded all that the summary needs, which spares `track` the wait.
            _overview(project, _state_of_results(project))


def _write_headline(project: Project) -> None:
    from logitlab.report.headline import write_headline

    write_headline(project.results, project.root / "headline_metrics.json")


def _state_of_results(project: Project) -> list[str]:
    return [md5(project.results), md5(project.root / "params.yaml"), md5(PACKAGE, "*.py")]


def _overview(project: Project, sources: list[str]) -> str:
    """Return the notices and the summary, from a receipt as long as the results are the same."""
    state = [sources, str(project.results)]
    overview = _read_receipt(project, "overview", state)
    if overview is None:
        from logitlab.report.summary import summary

        notices = _require_sound(_settings(project), project)
        lines = [*notices, "", summary(project.results), "", f"Results: {project.results}"]
        overview = "\n".join(lines)
        _write_receipt(project, "overview", state, overview)
    return overview


def _track(project: Project) -> None:
    """Print the summary and log the results. MLflow is asked only if its answer may be new."""
    sources = _state_of_results(project)
    print(_overview(project, sources), flush=True)
    # Nothing on this machine shows whether a store elsewhere has changed.
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        whereabouts = _read_receipt(project, "track", [sources, _store_state(project)])
        if whereabouts is not None:
            print(whereabouts)
            return

    from logitlab.pipeline.stages.track import track

    settings = _settings(project)
    with Progress("Logging to MLflow"):
        whereabouts = track(project, settings, project.results)
    print(whereabouts)
    next_time = whereabouts.replace(" is now in ", " is already in ", 1)
    _write_receipt(project, "track", [sources, _store_state(project)], next_time)


def _store_state(project: Project) -> object:
    """Describe the store so that any write to it shows, such as the deletion of a run."""
    files = [project.home / STORE_FILE, project.home / f"{STORE_FILE}-wal"]
    states = {str(file): file_state(file) for file in files if file.exists()}
    return [os.environ.get("MLFLOW_TRACKING_URI"), states]


def _read_receipt(project: Project, work: str, state: object) -> str | None:
    """Return the result that the work gave in this state, or None if it must be done again."""
    file = _receipt_file(project, work)
    if not file.exists():
        return None
    receipt = read_json(file)
    return receipt["result"] if receipt["state"] == fingerprint(state) else None


def _write_receipt(project: Project, work: str, state: object, result: str) -> None:
    write_json(_receipt_file(project, work), {"state": fingerprint(state), "result": result})


def _receipt_file(project: Project, work: str) -> Path:
    return project.root / "build" / "receipts" / f"{work}.json"
