"""A sweep names each stage's folder after all that went into it, so that trials share work."""

import re
import shutil
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from logitlab.checks.finding import Stopped
from logitlab.config import Settings
from logitlab.data.formats.raw_table import CellError
from logitlab.errors import UserError
from logitlab.files import fingerprint, md5, read_json, write_json, writing_to
from logitlab.pipeline.stages import STAGES, Build, LatestResults, Stage
from logitlab.pipeline.stages.selected_files import SelectedFiles
from logitlab.pipeline.workspace.project import PACKAGE, Project

ENTRY_NAME = re.compile(r"[a-z_]+-[0-9a-f]{32}(\.\w+)?")  # a stage, its key, and perhaps an ending
LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn")  # Their versions can change a result.


def code_version() -> str:
    """Return a hash of all code that decides a result: ours, the libraries' and the project's."""
    project_code = Project.find().root / "src" / "project"
    project_version = md5(project_code, "*.py") if project_code.is_dir() else ""
    return fingerprint([_package_version(), project_version])


@cache
def _package_version() -> str:
    page_files = md5(PACKAGE / "report", "*.html"), md5(PACKAGE / "report", "*.css")
    return fingerprint([md5(PACKAGE, "*.py"), *page_files, *map(version, LIBRARIES)])


@dataclass(frozen=True)
class Cache:
    """The cache keeps every stage's results on disk, so that a sweep can resume.

    It notes the project and its code when it is made, since a worker may run in another folder.
    """

    root: Path
    attempt: str = ""  # A refusal is remembered for one attempt, and a result for good.
    project_root: Path = field(default_factory=lambda: Project.find().root)
    code: str = field(default_factory=lambda: code_version())
    latest: LatestResults = field(default_factory=LatestResults, compare=False)

    def build(self, source: Path, settings: Settings, with_page: bool = True) -> Build:
        """Run each stage whose folder is not there yet."""
        build = Build(
            source, project_root=self.project_root, with_page=with_page, latest=self.latest
        )
        features_md5 = SelectedFiles.of(settings).features_md5(self.project_root)
        # The project's other code is first run by `check`, so an edit there rereads no data.
        outside_inputs = {
            "prepare": [_package_version(), md5(source), features_md5],
            "check": [self.code],
        }
        self.root.mkdir(parents=True, exist_ok=True)
        # The cache holds a copy of the rows. This hides it from whichever repository it lies in.
        (self.root / ".gitignore").write_bytes(b"*\n")
        for stage in STAGES.values():
            inputs = [build.key(name) for name in stage.needs]
            inputs += outside_inputs.get(stage.name, [])
            makes_page = with_page and stage.name == "report"
            key = fingerprint([settings.only(stage.reads).flat(), inputs, makes_page])
            folder = self.root / f"{stage.name}-{key}"
            with FileLock(folder.with_suffix(".lock")):
                if not folder.exists():
                    self._run(stage, settings, build, folder)
            build.folders[stage.name] = folder
        return build

    def keep_only(self, names: set[str]) -> None:
        """Delete the cache's other entries. A file that the cache did not write stays."""
        for path in self.root.glob("*-*"):
            if path.name in names or not ENTRY_NAME.fullmatch(path.name):
                continue
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

    def _run(self, stage: Stage, settings: Settings, build: Build, folder: Path) -> None:
        """Run the stage in a draft folder, which gets its name only once it is whole."""
        refusal_file = folder.with_suffix(f".{self.attempt}refusal")
        if refusal_file.exists():
            raise _load_refusal(refusal_file)
        draft = folder.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        build.folders[stage.name] = draft
        try:
            with writing_to(draft):
                stage.run(settings, build)
        except UserError as error:
            _save_refusal(refusal_file, error)
            raise
        draft.rename(folder)


def _save_refusal(path: Path, error: UserError) -> None:
    if isinstance(error, Stopped):
        write_json(path, {"source": error.source, "findings": error.findings})
    elif isinstance(error, CellError):
        write_json(path, {"message": error.without_cells})
    else:
        write_json(path, {"message": str(error)})


def _load_refusal(path: Path) -> UserError:
    refusal = read_json(path)
    if "findings" in refusal:
        return Stopped(refusal["source"], refusal["findings"])
    return UserError(refusal["message"])
