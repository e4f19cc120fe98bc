"""`logitlab run` takes the pipeline's stages in one process, without DVC."""

from pathlib import Path
from tempfile import TemporaryDirectory

from logitlab.report.summary import summary
from logitlab.stages.in_memory import run_all_stages
from logitlab.stages.track import track
from logitlab.workspace.preflight import preflight
from logitlab.workspace.project import Project
from logitlab.workspace.results import (
    FILES,
    keeping_findings,
    publish,
    require_model,
    require_publishable,
    result_files,
)
from logitlab.workspace.settings import Request, load_settings


def run(project: Project, request: Request, out: Path | None) -> None:
    """Fit one model, publish its results and log them. A failed fit is logged too."""
    request.require_target()
    settings = load_settings(project, request)
    if out is None:
        # In a clone, results/ belongs to DVC.
        out = project.outputs / "run" if project.is_clone else project.results
    for notice in preflight(settings, project):
        print(notice)
    source = project.data_file(settings.data.path)
    require_publishable(out, FILES, source)
    with TemporaryDirectory() as scratch:
        with keeping_findings(out):
            draft = run_all_stages(project, source, settings, Path(scratch))
        if (draft / "model.json").exists():
            publish(result_files(draft), out)
            print(f"{summary(draft)}\n\nResults: {out} (open report.html)")
        print(track(project, settings, draft))
        require_model(draft)
