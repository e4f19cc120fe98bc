"""Stages' folders, each named after all that went into it, so that trials share what they can."""

import re
import shutil
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from logitlab.checks.stopped import Stopped
from logitlab.config import Settings
from logitlab.errors import UserError
from logitlab.files import fingerprint, md5, read_json, write_json, writing_to
from logitlab.stages import STAGES, Build, Stage
from logitlab.workspace.project import PACKAGE

ENTRY_NAME = re.compile(r"[a-z_]+-[0-9a-f]{32}(\.\w+)?")  # a stage, its key, and perhaps an ending


@cache
def code_version() -> str:
    libraries = map(version, ("numpy", "scipy", "pandas", "scikit-learn"))
    return fingerprint([md5(PACKAGE, "*.py"), md5(PACKAGE / "report", "report.*[ls]"), *libraries])


@dataclass(frozen=True)
class Cache:
    root: Path
    attempt: str = ""  # a refusal is remembered for one attempt, and a result for good

    def build(self, source: Path, settings: Settings, with_page: bool = True) -> Build:
        """Run each stage whose folder is not there yet."""
        build, origin = Build(source, with_page=with_page), [code_version(), md5(source)]
        self.root.mkdir(parents=True, exist_ok=True)
        for stage in STAGES.values():
            inputs = [build[name].name for name in stage.needs] or origin
            page = with_page and stage.name == "report"
            key = fingerprint([settings.only(stage.reads).flat(), inputs, page])
            folder = self.root / f"{stage.name}-{key}"
            with FileLock(folder.with_suffix(".lock")):
                if not folder.exists():
                    self._run(stage, settings, build, folder)
            build.folders[stage.name] = folder
        return build

    def keep_only(self, names: set[str]) -> None:
        for path in self.root.glob("*-*"):
            if ENTRY_NAME.fullmatch(path.name) and path.name not in names:
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _run(self, stage: Stage, settings: Settings, build: Build, folder: Path) -> None:
        refusal = folder.with_suffix(f".{self.attempt}refusal")
        if refusal.exists():
            said = read_json(refusal)
            raise Stopped(**said) if "findings" in said else UserError(said["message"])
        build.folders[stage.name] = draft = folder.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        try:
            with writing_to(draft):
                stage.run(settings, build)
        except UserError as error:
            write_json(
                refusal, vars(error) if isinstance(error, Stopped) else {"message": str(error)}
            )
            raise
        draft.rename(folder)
