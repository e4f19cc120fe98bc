"""The stages in one process, without DVC."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from logitlab.config import Settings
from logitlab.files import fingerprint
from logitlab.pipeline.preflight import preflight
from logitlab.pipeline.project import Project
from logitlab.pipeline.results import keeping_findings, publish, require_model, result_files
from logitlab.pipeline.stages import STAGES, Build
from logitlab.pipeline.summary import summary
from logitlab.pipeline.track import track


def run(project: Project, settings: Settings, out: Path) -> None:
    for notice in preflight(settings):
        print(notice)
    with TemporaryDirectory() as scratch:
        with keeping_findings(out):
            draft = build_all(project, settings, Path(scratch))["report"]
        if (draft / "model.json").exists():
            publish(result_files(draft), out)
            print(f"{summary(draft)}\n\nResults: {out}")
        print(track(project, settings, draft))
        require_model(draft)


def build_all(project: Project, settings: Settings, cache: Path) -> Build:
    """Run each stage whose folder is not in `cache` yet.

    A folder is named after all that its stage reads, so a sweep's trials share what they can.
    """
    build = Build(project.data_file(settings.data.path))
    for stage in STAGES.values():
        inputs = [build[name].name for name in stage.needs]
        key = fingerprint([settings.only(stage.reads).flat(), inputs])
        folder = cache / f"{stage.name}-{key}"
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                build.folders[stage.name] = draft = folder.with_suffix(".draft")
                shutil.rmtree(draft, ignore_errors=True)
                stage.run(settings, build)
                draft.rename(folder)
        build.folders[stage.name] = folder
    return build
