"""The stages in one process, without DVC."""

from pathlib import Path
from tempfile import TemporaryDirectory

from logitlab.config import Settings
from logitlab.pipeline.cache import Cache
from logitlab.pipeline.preflight import preflight
from logitlab.pipeline.project import Project
from logitlab.pipeline.results import (
    FILES,
    keeping_findings,
    publish,
    require_model,
    require_publishable,
    result_files,
)
from logitlab.pipeline.summary import summary
from logitlab.pipeline.track import track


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
