"""Tell the files that logitlab wrote from the user's own, and refuse to write among the data.

A manifest in a results folder holds the hash of each file that was published there. Files can also
arrive without it, from `dvc pull` or from an earlier release, and those are known by their content.
A single output, such as a file of predictions, has a hidden seal beside it.
"""

import csv
import re
import zlib
from pathlib import Path

import yaml

from logitlab.errors import UserError
from logitlab.files import md5, read_json, write_text
from logitlab.pipeline.workspace.project import Project

MANIFEST = ".logitlab-manifest"
SEAL_PREFIX = ".logitlab-seal."  # followed by the name of the sealed file
BYTES_AT_A_TIME = 1 << 20
LEADERBOARD_FILES = ["leaderboard.csv", "loss_curves.png"]  # beside one plot for each setting

# Each pattern is matched from the start of the file.
CONTENT = {
    "model.json": rb'\{\s*"format_version": \d+,.*"target": ',
    "coefficients.csv": rb"class,term,estimate\b",
    "effects.csv": rb"class,column,value,partner,partner_value,effect,low,high,rows\r?\n",
    "scorecard.csv": rb"column,bin,low,high,rows,events,woe,points\r?\n",
    "odds_ratios.csv": rb"class,term,per,odds_ratio,low,high,p,crude_odds_ratio,",
    "odds_ratios_within.csv": rb"class,column,term,per,given,odds_ratio,low,high,p\r?\n",
    "selection.csv": rb"column,information_value,kept,folds_kept,reason\r?\n",
    "tests.csv": rb"test,column,method,chi2,df,p\r?\n",
    "table_one.csv": rb"column,kind,level,class,count,share,missing,",
    "checks.json": rb'\{\s*"findings": \[\s*(\]|\{.*"severity": )',
    "metrics.json": rb'\{.*"baseline_log_loss": ',
    "subgroups.csv": rb"column,level,rows,events,(train_)?log_loss,",
    "gains.csv": rb"class,tenth,rows,events,event_rate,mean_probability,",
    "thresholds.csv": rb"threshold,flagged,recall,precision,specificity,event_rate_not_flagged",
    "confusion.csv": rb"true,predicted,rows\r?\n",
    "calibration.csv": rb"kind,predicted,observed,low,high\r?\n",
    "decision_curve.csv": rb"threshold,net_benefit,net_benefit_of_all\r?\n",
    "drift.json": rb'\{\s*"drifted": .*"not_tested": ',
    "curves.csv": rb"step,train_log_loss,val_log_loss\r?\n",
    "report.html": (
        rb"\s*<!doctype html>.*Content-Security-Policy.*logitlab (run|evaluate|recalibrate) "
    ),
    "run.json": rb'\{\s*"status": .*"data_md5": ',
    "leaderboard.csv": rb"rank,[^\n]*,difference_se,within_noise,",
}
LARGEST_RESULT = 200_000_000  # bytes; a larger file is data, and is not read into memory


def our_files(folder: Path) -> dict[str, str]:
    """Return the name and hash of each file that logitlab wrote and nobody has changed since."""
    recorded = _read_manifest(folder)
    names = {*recorded, *CONTENT}
    if not recorded:
        names |= _plots_of_leaderboard(folder)
    names |= {name for name in _dvc_outputs(folder) if "/" not in name}
    hashes = {name: md5(folder / name) for name in names if (folder / name).is_file()}
    # Another run.json means that the whole folder was exchanged, and not that one file was edited.
    if hashes.get("run.json") != recorded.get("run.json") and "run.json" in hashes:
        recorded = {name: digest for name, digest in recorded.items() if hashes.get(name) == digest}

    def is_ours(name: str) -> bool:
        if recorded.get(name) == hashes[name] or _dvc_stored(folder / name, hashes[name]):
            return True
        return name not in recorded and _has_our_content(folder / name)

    return {name: hashes[name] for name in sorted(hashes) if is_ours(name)}


def seal(file: Path) -> None:
    """Record a file that we have just written, so that any later change to it shows."""
    write_text(_seal_of(file), _checksum(file))


def is_as_sealed(file: Path) -> bool:
    """Say whether we wrote this file, and no byte of it has changed since."""
    record = _seal_of(file)
    return record.is_file() and record.read_bytes() == _checksum(file).encode()


def _seal_of(file: Path) -> Path:
    return file.with_name(SEAL_PREFIX + file.name)


def _checksum(file: Path) -> str:
    """Give the size and the CRC-32. MD5 would take eight times as long, and outputs are large."""
    crc = 0
    with file.open("rb") as opened:
        while block := opened.read(BYTES_AT_A_TIME):
            crc = zlib.crc32(block, crc)
    return f"{file.stat().st_size} {crc:08x}"


def is_leaderboard_file(name: str) -> bool:
    """Say whether one of our files is a leaderboard or one of its plots."""
    return name.startswith(("leaderboard.", "loss_curves", "log_loss_by_"))


def plot_name(key: str) -> str:
    """Name the plot of log-loss against a setting, without its ending."""
    return "log_loss_by_" + re.sub(r"[^A-Za-z0-9_.]", "_", key)


def _read_manifest(folder: Path) -> dict[str, str]:
    try:
        recorded = dict(read_json(folder / MANIFEST))
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
        return {}
    return {name: digest for name, digest in recorded.items() if Path(name).name == name}


def _has_our_content(file: Path) -> bool:
    if file.stat().st_size > LARGEST_RESULT:
        return False
    if file.suffix == ".png":
        return (
            file.name in _plots_of_leaderboard(file.parent) and b"Matplotlib" in file.read_bytes()
        )
    return file.name in CONTENT and bool(re.match(CONTENT[file.name], file.read_bytes(), re.DOTALL))


def _plots_of_leaderboard(folder: Path) -> set[str]:
    """Name the plots that were drawn for the leaderboard in this folder."""
    leaderboard = folder / "leaderboard.csv"
    if not leaderboard.is_file() or not _has_our_content(leaderboard):
        return set()
    with leaderboard.open(encoding="utf-8", errors="replace", newline="") as file:
        header, *rows = csv.reader(file)
    data_sets = sum(row[:1] == ["1"] for row in rows)
    endings = [".png"]
    if data_sets > 1:
        endings = [f"_{number}.png" for number in range(1, data_sets + 1)]
    stems = ["loss_curves", *map(plot_name, header)]
    return {stem + ending for stem in stems for ending in endings}


def _dvc_outputs(folder: Path) -> dict[str, str]:
    """Return the hashes that `dvc.lock` records for the files in the pipeline's results folder."""
    lock = folder.parent / "dvc.lock"
    if folder.name != "results" or not lock.is_file():
        return {}
    entry = r"- path: results/(.+)\n\s+hash: md5\n\s+md5: (\w+)"
    return dict(re.findall(entry, lock.read_text(encoding="utf-8")))


def _dvc_stored(file: Path, digest: str) -> bool:
    """Say whether DVC restored this result, for the present commit or for another one."""
    outputs = _dvc_outputs(file.parent)
    cached = file.parent.parent / ".dvc/cache/files/md5" / digest[:2] / digest[2:]
    return file.name in outputs and (outputs[file.name] == digest or cached.exists())


class UnsafeDestination(UserError):
    """The output would replace data or become part of it. This ends a whole sweep."""


def require_apart(output: Path, source: Path, option: str = "--out") -> None:
    """Refuse an output that is the data that is being read, or lies inside it."""
    if not source.exists():
        return
    place = output.resolve()
    if place.is_file() and place.samefile(source):
        raise UnsafeDestination(f"The output would replace {source}. Give another {option}.")
    if any(folder.is_dir() and folder.samefile(source) for folder in (place, *place.parents)):
        raise UnsafeDestination(
            f"{output} is inside {source}, where the next run would read it as data. "
            f"Give an {option} outside that folder."
        )


def require_outside_project_data(output: Path, option: str = "--out") -> None:
    """Refuse an output in `data/`, or in other data that the pipeline is set to read."""
    project = Project.find()
    if not project.is_clone:
        return
    data_folder = project.root / "data"
    if output.resolve().is_relative_to(data_folder.resolve()):  # it may not be filled yet
        raise UnsafeDestination(
            f"{output} is inside {data_folder}, where the next run would read it as data. "
            f"Give an {option} outside that folder."
        )
    if selected := _selected_data(project):
        require_apart(output, project.root / Path(selected).expanduser(), option)


def _selected_data(project: Project) -> str | None:
    """Read `data.path` of the pipeline's last run. A damaged file is the pipeline's to report."""
    try:
        return yaml.safe_load((project.root / "params.yaml").read_bytes())["data"]["path"]
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        return None
