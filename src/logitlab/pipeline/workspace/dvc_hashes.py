"""Hash files and folders as DVC does, which leaves out what `.dvcignore` names."""

from pathlib import Path

from pathspec import GitIgnoreSpec

from logitlab.files import folder_md5, md5

ALWAYS_IGNORED = [".git", ".hg/", ".dvc/"]


def versioned_files(root: Path, folder: Path) -> dict[str, Path]:
    """List the files below a folder that DVC would version, by their names within it."""
    ignore_file = root / ".dvcignore"
    patterns = ignore_file.read_text(encoding="utf-8").splitlines() if ignore_file.exists() else []
    ignored = GitIgnoreSpec.from_lines([*ALWAYS_IGNORED, *patterns])
    prefix = folder.relative_to(root) if folder.is_relative_to(root) else Path()
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return {name: folder / name for name in sorted(names) if not ignored.match_file(prefix / name)}


def file_hashes(root: Path, folder: Path) -> dict[str, str]:
    return {name: md5(path) for name, path in versioned_files(root, folder).items()}


def dvc_md5(root: Path, path: Path) -> str:
    """Compute the hash that DVC would record for a file or folder in the project at `root`."""
    if not path.is_dir():
        return md5(path)
    return folder_md5(file_hashes(root, path))
