"""Keep data out of git, whatever its name and wherever in the project's repository it lies.

The entries go to that repository's `info/exclude`. That file is never committed, so `git status`
stays clean and the names of the data files stay private. No other repository is changed.
"""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from logitlab.errors import listing, shell_word
from logitlab.pipeline.workspace.project import Project

HIDDEN_FILES = ".logitlab-*"  # our drafts, and our records of what we wrote
# The samples and the tests' cases are public, and are meant to be in git.
PUBLIC_FILES = re.compile(r"(^|/)(logitlab/samples|tests/cases|tests/saved_models)/")


def keep_out_of_git(path: Path, project: Project | None = None) -> None:
    """Make `git add .` pass over a file or a folder, which need not exist yet.

    Git goes on staging a file that it tracks already. Only the user may change that, so this
    prints the command that does it.
    """
    project = project or Project.find()
    own_repositories = {_top_level(folder) for folder in {project.root, project.home}}
    named = path.absolute().parent.resolve() / path.name
    for place in {named, path.resolve()}:  # they differ for a symbolic link
        if place.name != ".." and not PUBLIC_FILES.search(place.as_posix()):
            root = _top_level(_nearest_folder(place))
            if root and root in own_repositories and place.is_relative_to(root):
                _exclude(place, root)


def warn_if_another_repository_sees(output: Path) -> None:
    """Say so if we have written rows where a repository that we may not change would add them."""
    folder = _nearest_folder(output)
    root = _top_level(folder)
    if root is None or root == _top_level(Project.find().root):
        return
    if git_output(
        folder, "ls-files", "--others", "--exclude-standard", "--", str(output.resolve())
    ):
        print(
            f"Warning: {output} lies in the git repository {root}, which does not ignore it. "
            "Add it to .gitignore there, or its rows may be committed.",
            file=sys.stderr,
        )


def is_tracked(path: Path) -> bool:
    """Say whether git tracks this file, or any file in this folder."""
    return bool(git_output(_nearest_folder(path), "ls-files", "--", str(path.resolve())))


def _top_level(folder: Path) -> Path | None:
    """Find the root of the repository that holds this folder."""
    printed = git_output(folder, "rev-parse", "--show-toplevel").removesuffix("\n")
    return Path(printed).resolve() if printed else None


def _exclude(path: Path, root: Path) -> None:
    data_paths = [path]
    if path.is_dir() and (path == root or is_tracked(path)):
        data_paths = _data_files(path)  # the folder holds other work too
    patterns = [HIDDEN_FILES]
    patterns += [_pattern(data_path.relative_to(root)) for data_path in data_paths]
    exclude_file = root / git_output(root, "rev-parse", "--git-path", "info/exclude").removesuffix(
        "\n"
    )
    with suppress(PermissionError):  # whoever cannot write to .git cannot stage either
        _add_lines(exclude_file, patterns)

    visible = git_output(
        root, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", str(path)
    )
    exposed = {root / name for name in visible.split("\0")}.intersection(data_paths)
    if private := sorted(file for file in exposed if not PUBLIC_FILES.search(file.as_posix())):
        _warn(tuple(private))


def _data_files(folder: Path) -> list[Path]:
    from logitlab.data.formats import folders, reading  # pandas is slow to import

    return list(filter(reading.is_data_file, folders.files_below(folder)))


def _pattern(relative: Path) -> str:
    """Write a pattern that matches this one path. A line cannot hold a line break, so `?` does."""
    escaped = re.sub(r"([\\*?\[ ])", r"\\\1", relative.as_posix())
    return "/" + re.sub(r"[\r\n]", "?", escaped)


def _add_lines(file: Path, lines: list[str]) -> None:
    present = set(file.read_bytes().splitlines()) if file.exists() else set()
    missing = [line for line in map(os.fsencode, lines) if line not in present]
    if missing:
        file.parent.mkdir(exist_ok=True)
        with file.open("ab") as opened:  # the user's last line may have no ending
            opened.write(b"\n" + b"\n".join(missing) + b"\n")


@cache
def _warn(files: tuple[Path, ...]) -> None:
    """Print the warning once, however often the same data is opened."""
    if is_tracked(files[0]):
        remedy = f"To stop that and keep the file: git rm --cached {shell_word(str(files[0]))}"
    else:
        remedy = "A line of .gitignore that starts with ! lets it in. Move it to another folder."
    print(f"Warning: git will commit the data in {listing(files, 3)}.\n{remedy}", file=sys.stderr)


def _nearest_folder(path: Path) -> Path:
    """Find a folder from which git sees the repository that holds this path."""
    if (path / ".git").exists():
        return path
    return next((folder for folder in path.absolute().parents if folder.is_dir()), path)


def git_output(folder: Path, *words: str) -> str:
    """Return what git prints, which is nothing outside a repository or without git."""
    if not shutil.which("git"):
        return ""
    command = ["git", "--literal-pathspecs", "--no-optional-locks", *words]
    finished = subprocess.run(command, cwd=folder, capture_output=True)
    return os.fsdecode(finished.stdout) if finished.returncode == 0 else ""
