"""Ask git and DVC about the versions of `data/`. A version is named by the folder's hash."""

import subprocess
import sys
from pathlib import Path

import yaml

from logitlab.errors import UserError
from logitlab.files import read_json, write_text


def described_version(root: Path) -> str | None:
    """Read the version that `data.dvc` describes now."""
    return _version_in((root / "data.dvc").read_text(encoding="utf-8"))


def version_at_head(root: Path) -> str | None:
    text = _data_dvc_at_head(root)
    return _version_in(text) if text else None


def restore_data_dvc(root: Path) -> None:
    # `git checkout` can overlook a change that kept the size and came within the same second.
    write_text(root / "data.dvc", _data_dvc_at_head(root))


def was_committed(root: Path, version: str) -> bool:
    """Tell whether a commit describes this version, so that git can lead back to it."""
    history = ["HEAD", "--branches", "--remotes", "--tags", "--full-history", "-m"]
    search = _run(root, "git", "log", *history, "-1", f"-S{version}", "--", "data.dvc")
    return bool(search.stdout)


def cached_files(root: Path, version: str | None) -> dict[str, str] | None:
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


def check_out(root: Path, version: str) -> None:
    """Make `data/` the version that `data.dvc` describes, from the cache or else the remote."""
    dvc = [sys.executable, "-m", "dvc"]
    # A checkout that lacks a file deletes the whole folder, so everything is fetched first.
    if cached_files(root, version) is None:
        fetch = _run(root, *dvc, "fetch", "data.dvc")
        if cached_files(root, version) is None:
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
