"""The settings select files that may lie anywhere, so a hash stands in for each as an input."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from logitlab.files import md5

if TYPE_CHECKING:
    from logitlab.config import Settings


class SelectedFiles(NamedTuple):
    """These are the paths of the files that `prepare` reads, as the settings give them."""

    data: str
    features: str | None  # None if no column is derived

    @classmethod
    def of(cls, settings: "Settings") -> Self:
        features = settings.features
        return cls(settings.data.path, features.file if features.derived else None)

    def features_md5(self, project_root: Path) -> str:
        """Hash the code of the derived columns."""
        return "unused" if self.features is None else code_md5(project_root, self.features)


def code_md5(project_root: Path, setting: str) -> str:
    """Hash the file that `features.file` names. It is for `prepare` to report a missing file."""
    file = project_root / Path(setting).expanduser()
    return md5(file) if file.is_file() else "missing"
