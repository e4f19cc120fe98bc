"""Where things are: the project's folder, its settings, its data and its results."""

import os
from dataclasses import dataclass
from pathlib import Path

from logitlab.errors import UserError
from logitlab.workspace.privacy import keep_out_of_git

PACKAGE = Path(__file__).parents[1]
SAMPLES = PACKAGE / "samples"


@dataclass(frozen=True)
class Project:
    """A clone of the template or, for an installed wheel, just the current folder."""

    root: Path
    is_clone: bool

    @classmethod
    def find(cls) -> "Project":
        for folder in (Path.cwd(), *Path.cwd().parents):
            if (folder / "dvc.yaml").is_file() and (folder / "conf" / "base.yaml").is_file():
                return cls(folder, is_clone=True)
        return cls(Path.cwd(), is_clone=False)

    @property
    def home(self) -> Path:
        """The real repository, also while a queued experiment runs in a temporary copy of it."""
        return Path(os.environ.get("DVC_ROOT", self.root)) if self.is_clone else self.root

    @property
    def conf(self) -> Path:
        if self.is_clone:
            return self.root / "conf"
        in_wheel = PACKAGE / "conf"
        return in_wheel if in_wheel.is_dir() else PACKAGE.parents[1] / "conf"

    @property
    def results(self) -> Path:
        return self.root / "results"

    @property
    def outputs(self) -> Path:
        """For what is made outside DVC."""
        return self.root / "outputs"

    def data_file(self, setting: str) -> Path:
        """Find what `data.path` names, and keep it out of git.

        The samples can be read before `data/` is filled.
        """
        path = Path(setting).expanduser()
        places = [self.root / path, self.home / path]
        if path.parent == Path("data"):
            places.append(SAMPLES / path.name)
        for place in places:
            if place.exists():
                keep_out_of_git(place)
                return place
        advice = " If DVC holds it, run `dvc pull`." if path.parts[0] == "data" else ""
        raise UserError(f"There is no file {setting}.{advice}")
