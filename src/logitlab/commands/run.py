"""`logitlab run` takes the pipeline's stages in one process, without DVC."""

from pathlib import Path
from tempfile import TemporaryDirectory

from logitlab.config import Settings
from logitlab.pipeline.stages.track import tracker
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.results import (
    FILES,
    keeping_findings,
    publish,
    require_model,
    require_publishable,
    result_files,
)
from logitlab.pipeline.workspace.settings import Request, load_settings
from logitlab.progress import Progress


def run(project: Project, request: Request, out: Path | None) -> None:
    """Fit one model, publish its results and log them. A failed fit is logged too."""
    request.require_target()
    settings = load_settings(project, request)
    if out is None:
        # In a clone, results/ belongs to DVC.
        out = project.outputs / "run" if project.is_clone else project.results
    source = project.data_file(settings.data.path)
    require_publishable(out, FILES, source)
    with TemporaryDirectory() as scratch, tracker(project, settings) as track:
        draft = _fit_and_publish(project, settings, source, out, Path(scratch))
        with Progress("Logging to MLflow"):
            whereabouts = track(draft)
        print(whereabouts)
        require_model(draft)


def _fit_and_publish(
    project: Project, settings: Settings, source: Path, out: Path, scratch: Path
) -> Path:
    """Return the folder below `scratch` that holds the results."""
    with Progress("Running"):
        # These are slow to import, so they wait until the tracker has started to load MLflow.
        from logitlab.pipeline.stages.in_memory import run_all_stages
        from logitlab.pipeline.workspace.preflight import preflight
        from logitlab.report.summary import summary

        for notice in preflight(settings, project):
            print(notice)
        with keeping_findings(out):
            draft = run_all_stages(project, source, settings, scratch)
    if (draft / "model.json").exists():
        publish(result_files(draft), out)
        print(f"{summary(draft)}\n\nResults: {out} (open report.html)")
    return draft
