"""Keep `data/` in step with `data.dvc`, and never lose an edit.

When the two differ, DVC takes `data/` for the truth and rewrites `data.dvc`. That is right after
an edit, and wrong after `git pull`. To tell which of them moved, each clone remembers how they
stood at its last run.
"""

import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

from logitlab.errors import UserError
from logitlab.files import fingerprint, read_json, write_json
from logitlab.pipeline.workspace import data_versions
from logitlab.pipeline.workspace.dvc_hashes import dvc_md5, file_hashes, versioned_files
from logitlab.pipeline.workspace.project import SAMPLES, Project, is_in_git_repository

STATE_FILE = Path(".dvc", "tmp", "logitlab_data.json")  # git ignores this folder

BOTH_CHANGED = """\
data/ has changes that no commit records, and data.dvc now describes other data, as after \
`git pull`. Nothing was replaced.
To take the data that data.dvc describes, copy your changed files out of data/ and run \
`uv run dvc pull --force data.dvc`. Run `uv run dvc repro`, and then bring your changes back.
To keep data/ as it is, in place of that data, run `uv run dvc commit --force data.dvc`."""


@dataclass(frozen=True)
class DataState:
    """A state holds the versions of the data at one moment."""

    in_folder: str
    described: str | None  # by data.dvc
    at_head: str | None  # by data.dvc in the current commit
    file_stats: str  # a hash of names, sizes and times, which saves reading unchanged files


def fill_data_folder(project: Project) -> None:
    """Give `data/` what `data.dvc` describes, unless the user has edited it since."""
    root = project.root
    if not (root / "data.dvc").exists():
        return
    if not versioned_files(root, root / "data"):
        _fill_empty_folder(root)
        previous = None
    else:
        previous = _previous_state(project)
        now = _current_state(root, previous)
        if now.in_folder != now.described and project.has_git and _is_outdated(root, now, previous):
            assert now.described is not None
            data_versions.check_out(root, now.described)
            print("data.dvc has changed, so data/ now holds the data that it describes.")
        previous = now
    if project.home.resolve() == root.resolve():  # not the temporary copy of an experiment
        write_json(root / STATE_FILE, asdict(_current_state(root, previous)))


def undo_rewind(project: Project) -> None:
    """Put back a pulled `data.dvc`, which `dvc exp run` overwrites before any stage starts."""
    root = project.root
    described = data_versions.described_version(root)
    at_head = data_versions.version_at_head(root)
    if described is None or at_head in (None, described):
        return
    previous = _previous_state(project)
    if previous and at_head not in (previous.in_folder, previous.described, previous.at_head):
        data_versions.restore_data_dvc(root)
        return
    edited_since_last_run = previous is not None and described != previous.in_folder
    if not edited_since_last_run and data_versions.was_committed(root, described):
        data_versions.restore_data_dvc(root)


def _fill_empty_folder(root: Path) -> None:
    version = data_versions.described_version(root)
    if version is not None and version != dvc_md5(root, SAMPLES):
        data_versions.check_out(root, version)
        return
    draft = root / "build" / "samples"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    for name, path in versioned_files(root, SAMPLES).items():
        shutil.copyfile(path, draft / name)
    if (root / "data").exists():
        shutil.copytree(draft, root / "data", dirs_exist_ok=True)
    else:
        draft.rename(root / "data")


def _is_outdated(root: Path, now: DataState, previous: DataState | None) -> bool:
    """Tell whether `data.dvc` moved, and not `data/`. Stop if both did."""
    if now.described is None:
        return False
    if data_versions.was_committed(root, now.in_folder):
        # The user may also go back to a committed version by hand, as by deleting a new file.
        went_back_by_hand = (
            previous is not None
            and previous.in_folder == now.described
            and _folder_changed_last(root)
        )
        return not went_back_by_hand
    if not _edit_builds_on_described(root, now, previous):
        raise UserError(BOTH_CHANGED)
    return False


def _edit_builds_on_described(root: Path, now: DataState, previous: DataState | None) -> bool:
    """Tell whether the user made the edit in `data/` to the version that `data.dvc` describes."""
    if previous is not None:
        if now.described == previous.in_folder:
            return True
        # An earlier edit is still waiting, unless it was committed and git then went back.
        same_description = now.described == previous.described
        if same_description and not data_versions.was_committed(root, previous.in_folder):
            return True
    elif now.described == dvc_md5(root, SAMPLES):
        return True
    described_files = data_versions.cached_files(root, now.described)
    if described_files is None:
        return False
    if previous is None:
        return _folder_changed_last(root)
    # After `dvc pull`, the folder already has every change that came with the new data.dvc.
    earlier_files = data_versions.cached_files(root, previous.in_folder) or {}
    folder_files = file_hashes(root, root / "data")
    return all(
        folder_files.get(name) == described_files.get(name)
        for name in earlier_files.keys() | described_files.keys()
        if earlier_files.get(name) != described_files.get(name)
    )


def _folder_changed_last(root: Path) -> bool:
    files = versioned_files(root, root / "data").values()
    paths = {root / "data", *files, *(path.parent for path in files)}
    # A copied file may keep its old modification time, but not its ctime.
    times = (max(stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, paths))
    return max(times) > (root / "data.dvc").stat().st_mtime_ns


def _previous_state(project: Project) -> DataState | None:
    path = project.home / STATE_FILE
    return DataState(**read_json(path)) if path.exists() else None


def _current_state(root: Path, previous: DataState | None) -> DataState:
    stats = {name: path.stat() for name, path in versioned_files(root, root / "data").items()}
    file_stats = fingerprint(
        {name: [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns] for name, stat in stats.items()}
    )
    if previous is not None and previous.file_stats == file_stats:
        in_folder = previous.in_folder
    else:
        in_folder = dvc_md5(root, root / "data")
    return DataState(
        in_folder=in_folder,
        described=data_versions.described_version(root),
        at_head=data_versions.version_at_head(root) if is_in_git_repository(root) else None,
        file_stats=file_stats,
    )
