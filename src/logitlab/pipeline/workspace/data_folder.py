"""Keep `data/` in step with `data.dvc`, and never lose an edit.

When the two differ, DVC takes `data/` for the truth and rewrites `data.dvc`. That is right after
an edit, and wrong after `git pull`. To tell which of them moved, each clone remembers how they
stood at its last run. A version is named by the folder's hash, as DVC computes it.
"""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import yaml
from pathspec import GitIgnoreSpec

from logitlab.errors import UserError
from logitlab.files import fingerprint, folder_md5, md5, read_json, write_json, write_text
from logitlab.pipeline.workspace.project import SAMPLES, USER_STAGES, Project, is_in_git_repository

STATE_FILE = Path(".dvc", "tmp", "logitlab_data.json")  # git ignores this folder

BOTH_CHANGED = """\
data/ has changes that no commit records, and data.dvc now describes other data, as after \
`git pull`. Nothing was replaced.
To take the data that data.dvc describes, copy your changed files out of data/ and run \
`uv run dvc pull --force data.dvc`. Run `uv run dvc repro`, and then bring your changes back.
To keep data/ as it is, in place of that data, run `uv run dvc commit --force data.dvc`."""

ALWAYS_IGNORED = [".git", ".hg/", ".dvc/"]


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
            _check_out(root, now.described)
            print("data.dvc has changed, so data/ now holds the data that it describes.")
        previous = now
    if project.home.resolve() == root.resolve():  # not the temporary copy of an experiment
        write_json(root / STATE_FILE, asdict(_current_state(root, previous)))


def undo_rewind(project: Project) -> None:
    """Put back a pulled `data.dvc`, which `dvc exp run` overwrites before any stage starts."""
    root = project.root
    described = described_version(root)
    at_head = _version_at_head(root)
    if described is None or at_head in (None, described):
        return
    previous = _previous_state(project)
    if previous and at_head not in (previous.in_folder, previous.described, previous.at_head):
        _restore_data_dvc(root)
        return
    edited_since_last_run = previous is not None and described != previous.in_folder
    if not edited_since_last_run and _was_committed(root, described):
        _restore_data_dvc(root)


def _fill_empty_folder(root: Path) -> None:
    version = described_version(root)
    if version is not None and version != dvc_md5(root, SAMPLES):
        _check_out(root, version)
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
    if _was_committed(root, now.in_folder):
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
        if same_description and not _was_committed(root, previous.in_folder):
            return True
    elif now.described == dvc_md5(root, SAMPLES):
        return True
    described_files = _cached_files(root, now.described)
    if described_files is None:
        return False
    if previous is None:
        return _folder_changed_last(root)
    # After `dvc pull`, the folder already has every change that came with the new data.dvc.
    earlier_files = _cached_files(root, previous.in_folder) or {}
    folder_files = _file_hashes(root, root / "data")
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
        described=described_version(root),
        at_head=_version_at_head(root) if is_in_git_repository(root) else None,
        file_stats=file_stats,
    )


def described_version(root: Path) -> str | None:
    """Read the version that `data.dvc` describes now."""
    return _version_in((root / "data.dvc").read_text(encoding="utf-8"))


def _version_at_head(root: Path) -> str | None:
    text = _data_dvc_at_head(root)
    return _version_in(text) if text else None


def _restore_data_dvc(root: Path) -> None:
    # `git checkout` can overlook a change that kept the size and came within the same second.
    write_text(root / "data.dvc", _data_dvc_at_head(root))


def _was_committed(root: Path, version: str) -> bool:
    """Tell whether a commit describes this version, so that git can lead back to it."""
    history = ["HEAD", "--branches", "--remotes", "--tags", "--full-history", "-m"]
    search = _run(root, "git", "log", *history, "-1", f"-S{version}", "--", "data.dvc")
    return bool(search.stdout)


def _cached_files(root: Path, version: str | None) -> dict[str, str] | None:
    """List a version's hashes by file name, or give None unless DVC's cache has all of it."""
    from dvc.repo import Repo  # slow to import, and most runs do not need it

    if version is None:
        return None
    with Repo(str(root)) as repo:
        cache = repo.cache.local
        if not cache.exists(version):
            return None
        listing = read_json(Path(cache.oid_to_path(version)))
        hashes = {entry["relpath"]: entry["md5"] for entry in listing}
        return hashes if all(map(cache.exists, hashes.values())) else None


def _check_out(root: Path, version: str) -> None:
    """Make `data/` the version that `data.dvc` describes, from the cache or else the remote."""
    dvc = [sys.executable, "-m", "dvc"]
    # A checkout that lacks a file deletes the whole folder, so everything is fetched first.
    if _cached_files(root, version) is None:
        fetch = _run(root, *dvc, "fetch", "data.dvc")
        if _cached_files(root, version) is None:
            raise UserError(
                "data.dvc describes data that this clone does not have. Where the data is, run "
                "`dvc push`, after `dvc remote add -d NAME PLACE` if there is no remote yet; "
                f"then try again.\n{fetch.stderr.strip()}"
            )
    checkout = _run(root, *dvc, "checkout", "data.dvc")
    if checkout.returncode != 0:
        raise UserError(
            "DVC could not give data/ the files that data.dvc describes. Move data/ out of the "
            f"project, and try again.\n{checkout.stderr.strip()}"
        )


def _data_dvc_at_head(root: Path) -> str:
    return _run(root, "git", "show", "HEAD:./data.dvc").stdout


def _version_in(text: str) -> str | None:
    version: str | None = yaml.load(text, yaml.BaseLoader)["outs"][0].get("md5")
    return version


def _run(root: Path, *command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=root,
        stdin=subprocess.DEVNULL,  # DVC would ask its questions where nobody sees them
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )


def versioned_files(root: Path, folder: Path) -> dict[str, Path]:
    """List the files below a folder that DVC would version, by their names within it."""
    ignore_file = root / ".dvcignore"
    patterns = ignore_file.read_text(encoding="utf-8").splitlines() if ignore_file.exists() else []
    ignored = GitIgnoreSpec.from_lines([*ALWAYS_IGNORED, *patterns])
    prefix = folder.relative_to(root) if folder.is_relative_to(root) else Path()
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return {name: folder / name for name in sorted(names) if not ignored.match_file(prefix / name)}


def _file_hashes(root: Path, folder: Path) -> dict[str, str]:
    return {name: md5(path) for name, path in versioned_files(root, folder).items()}


def dvc_md5(root: Path, path: Path) -> str:
    """Compute the hash that DVC would record for a file or folder in the project at `root`."""
    if not path.is_dir():
        return md5(path)
    return folder_md5(_file_hashes(root, path))


def require_stage_runs_first(project: Project, data_path: Path) -> None:
    """Refuse data outside `generated/` if a stage writes it.

    DVC runs a user's stage before `prepare` only if `prepare` depends on what the stage writes.
    """
    source = (project.root / data_path).resolve()
    if source.is_relative_to((project.root / "data").resolve()):
        return  # data.dvc owns this folder, so DVC lets no stage write to it.
    for name, output in _stage_outputs(project):
        if source.is_relative_to(output) or output.is_relative_to(source):
            raise UserError(
                f'The stage "{name}" writes {data_path}, but DVC may run it after training, which '
                f"would leave a stale model. Make it write to generated/, and set data.path to "
                'the file there. See "A stage that makes the data" in docs/extending.md.'
            )


def _stage_outputs(project: Project) -> Iterator[tuple[str, Path]]:
    """Yield each stage's name with each of its outputs. DVC itself reports a damaged file."""
    for file in (project.root / "dvc.yaml", project.root / USER_STAGES):
        if not file.is_file():
            continue
        with suppress(yaml.YAMLError, AttributeError):
            stages = yaml.load(file.read_bytes(), yaml.BaseLoader).get("stages", {})
            for name, stage in stages.items():
                folder = file.parent / stage.get("wdir", ".")
                for entry in stage.get("outs", []):
                    # An output with options is a dictionary, whose one key is the path.
                    path = entry if isinstance(entry, str) else next(iter(entry))
                    yield name, (folder / path).resolve()
