"""The stages in one process, without DVC."""

from pathlib import Path
from tempfile import TemporaryDirectory

from logitlab.config import Settings
from logitlab.report.summary import summary
from logitlab.stages.cache import Cache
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


def run(project: Project, settings: Settings, out: Path) -> None:
    for notice in preflight(settings):
        print(notice)
    source = project.data_file(settings.data.path)
    require_publishable(out, FILES, source)
    with TemporaryDirectory() as scratch:
        with keeping_findings(out):
            draft = Cache(Path(scratch)).build(source, settings)["report"]
        if (draft / "model.json").exists():
            publish(result_files(draft), out)
            print(f"{summary(draft)}\n\nResults: {out} (open report.html)")
        print(track(project, settings, draft))
        require_model(draft)
