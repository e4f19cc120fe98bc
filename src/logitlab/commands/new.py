"""`logitlab new` writes a project that holds only the user's files, and depends on the package."""

import re
import shutil
import subprocess
import unicodedata
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.requirements import InvalidRequirement, Requirement

from logitlab.errors import UserError, shell_word
from logitlab.pipeline.workspace.template import (
    as_requirement,
    installed_requirement,
    write_project,
)


def new(folder: Path, source: str | None) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is not an empty folder. Name a new one.")
    if not shutil.which("git"):
        raise UserError("A project needs git. Install it, and try again.")
    requirement = installed_requirement() if source is None else _checked(as_requirement(source))
    with TemporaryDirectory() as scratch:  # A failure then leaves no half-written project.
        draft = Path(scratch, "project")
        write_project(draft, _project_name(folder), requirement)
        shutil.copytree(draft, folder, dirs_exist_ok=True)
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
    print(f"{folder} is a new project, which depends on {requirement}.\n")
    print(f"  cd {shell_word(str(folder))}")
    print("  uv run logitlab use FILE --target COLUMN")
    print("  uv run dvc repro")
    print("  git add . && git commit")


def _checked(requirement: str) -> str:
    try:
        if Requirement(requirement).name.lower() == "logitlab":
            return requirement
    except InvalidRequirement:
        pass
    raise UserError(
        f'--from cannot use "{requirement}". Give the path of a wheel, a URL such as '
        "git+https://HOST/logitlab@COMMIT, or a requirement such as logitlab==0.2.0."
    )


def _project_name(folder: Path) -> str:
    """Make a name that a package may have, and that differs from that of its dependency."""
    plain = unicodedata.normalize("NFKD", folder.resolve().name).encode("ascii", "ignore").decode()
    name = re.sub(r"[^a-z0-9]+", "-", plain.lower()).strip("-")
    return name if name not in ("", "logitlab") else "model"
