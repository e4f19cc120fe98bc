"""Ask git who is at work, which code a run was made with, and which commit holds a model."""

import os
import shutil
import subprocess
from getpass import getuser
from pathlib import Path
from tempfile import TemporaryDirectory

from logitlab.pipeline.tracking import AUTHOR, COMMIT, UNCOMMITTED
from logitlab.pipeline.workspace.privacy import git_output
from logitlab.pipeline.workspace.project import Project

# A diff covers only these, because any other file may hold private rows.
CODE_AND_SETTINGS = ("src", "conf", "data.dvc", "dvc.yaml", "pyproject.toml")
NEW_CODE_ENDINGS = (".py", ".yaml", ".sql")


def author(project: Project) -> str:
    """Give the user's name in git, or else their login."""
    try:
        return git_output(project.home, "config", "user.name").strip() or getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "unknown"


def provenance(project: Project) -> dict[str, str]:
    """Return the tags that say who made a run, from which commit, and whether files had changed.

    A queued experiment runs in a temporary repository, at the commit from which it was queued.
    """
    tags = {"mlflow.source.name": "logitlab", AUTHOR: author(project)}
    if commit := git_output(project.root, "rev-parse", "--verify", "HEAD").strip():
        changes = git_output(project.root, "status", "--porcelain", "--untracked-files=no")
        tags[COMMIT] = commit
        tags[UNCOMMITTED] = str(bool(changes or _new_code(project)))
    return tags


def uncommitted_diff(project: Project) -> bytes:
    """Return the changes to the code and the settings, as `git apply` reads them."""
    commit = git_output(project.root, "rev-parse", "--verify", "HEAD").strip()
    if not commit or not project.is_clone:
        return b""
    index = git_output(project.root, "rev-parse", "--git-path", "index").strip()
    with TemporaryDirectory() as scratch:
        # A diff shows a new file only if the index names it. The user's index must not change.
        copy = shutil.copy2(project.root / index, Path(scratch, "index"))

        def git(*words: str) -> bytes:
            command = ["git", "--literal-pathspecs", *words]
            env = os.environ | {"GIT_INDEX_FILE": str(copy)}
            return subprocess.run(command, cwd=project.root, env=env, capture_output=True).stdout

        git("add", "--intent-to-add", "--", *_new_code(project))
        diff = git("diff-index", "--patch", "--binary", "HEAD", "--", *CODE_AND_SETTINGS)
    return f"These are the changes since commit {commit}.\n\n".encode() + diff if diff else b""


def commit_of_model(project: Project, model_md5: str) -> str | None:
    """Find the latest commit that brought this model into `dvc.lock`.

    The pipeline runs before its results are committed, so a run cannot know this commit.
    """
    search = ["log", "--format=%H", f"-S{model_md5}", "HEAD", "--branches", "--remotes"]
    for commit in git_output(project.home, *search, "--", "dvc.lock").split():
        if model_md5 in git_output(project.home, "show", f"{commit}:./dvc.lock"):
            return commit
    return None


def _new_code(project: Project) -> list[str]:
    """List the files of code and settings that git has not been told of."""
    if not project.is_clone:
        return []
    listing = ["ls-files", "-z", "--others", "--exclude-standard", "--", *CODE_AND_SETTINGS]
    names = git_output(project.root, *listing).split("\0")
    return [name for name in names if name.endswith(NEW_CODE_ENDINGS) or name in CODE_AND_SETTINGS]
