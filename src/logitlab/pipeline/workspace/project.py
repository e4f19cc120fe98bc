"""Locate the project's folder, its settings, its data and its results."""

import os
from dataclasses import dataclass
from pathlib import Path

from logitlab.errors import UserError
from logitlab.files import md5

PACKAGE = Path(__file__).parents[2]
SAMPLES = PACKAGE / "samples"
# A wheel has a copy of the repository's files from which a project is made.
TEMPLATE = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]
# A clone's own settings, code and notebooks belong to its study. These are as they were shipped.
STARTER = PACKAGE / "starter"
USER_STAGES = "src/project/dvc.yaml"


def is_in_git_repository(folder: Path) -> bool:
    return any((place / ".git").exists() for place in (folder, *folder.parents))


@dataclass(frozen=True)
class Project:
    """A project is a clone of the template, one of `logitlab new`, or just the current folder."""

    root: Path
    is_clone: bool  # whether it has a pipeline and settings of its own

    @classmethod
    def find(cls) -> "Project":
        """Look for a clone in the current folder and in those above it."""
        for folder in (Path.cwd(), *Path.cwd().parents):
            if (folder / "dvc.yaml").is_file() and (folder / "conf" / "base.yaml").is_file():
                return cls(folder, is_clone=True)
        return cls(Path.cwd(), is_clone=False)

    @property
    def home(self) -> Path:
        """Give the real repository, even while a queued experiment runs in a temporary copy."""
        return Path(os.environ.get("DVC_ROOT", self.root)) if self.is_clone else self.root

    @property
    def has_git(self) -> bool:
        return is_in_git_repository(self.root)

    @property
    def conf(self) -> Path:
        """Give the clone's own settings, or else those that were installed with logitlab."""
        return (self.root if self.is_clone else TEMPLATE) / "conf"

    @property
    def has_our_source(self) -> bool:
        """Say whether the project holds logitlab's code, which one of `logitlab new` does not."""
        return (self.root / "src" / "logitlab").is_dir()

    @property
    def results(self) -> Path:
        return self.root / "results"

    @property
    def outputs(self) -> Path:
        """Give the folder for whatever is made outside DVC."""
        return self.root / "outputs"

    @property
    def generated(self) -> Path:
        """Give the folder to which the user's own stages write their data."""
        return self.root / "generated"

    def is_generated(self, path: Path) -> bool:
        """Tell whether a path lies where the user's stages write. It need not exist yet."""
        place = (self.root / path).resolve()
        return self.is_clone and place.is_relative_to(self.generated.resolve())

    def features_md5(self, setting: str | None) -> str:
        """Hash the file that `features.file` names, given None if no column is derived from it.

        It is for `prepare` to report a missing file.
        """
        if setting is None:
            return "unused"
        file = self.root / Path(setting).expanduser()
        return md5(file) if file.is_file() else "missing"

    def data_file(self, setting: str) -> Path:
        """Find what `data.path` names, and keep it out of git.

        The samples can be read before `data/` is filled.
        """
        from logitlab.pipeline.workspace.privacy import keep_out_of_git  # which imports this module

        path = Path(setting).expanduser()
        places = [self.root / path, self.home / path]
        if path.parent == Path("data"):
            places.append(SAMPLES / path.name)
        for place in places:
            if place.exists():
                keep_out_of_git(place, self)
                return place
        advice = ""
        if self.is_generated(path):
            advice = f" If a stage of yours writes it, run `uv run dvc repro {USER_STAGES}`."
        elif path.parts[0] == "data":
            advice = " If DVC holds it, run `dvc pull`."
        raise UserError(f"There is no file {setting}.{advice}")
