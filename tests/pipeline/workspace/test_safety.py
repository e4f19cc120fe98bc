"""No data reaches git, and no file of the user's is replaced."""

import errno
import multiprocessing
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from pristine import template
from support import ROOT, findings, load, patients

from logitlab.analysis.evaluation.drift import Drift
from logitlab.data.formats import reading
from logitlab.data.formats.snapshot import Snapshot
from logitlab.errors import UserError, exit_status, shell_word
from logitlab.files import md5, write_text
from logitlab.pipeline.workspace.ownership import MANIFEST, our_files
from logitlab.pipeline.workspace.privacy import keep_out_of_git
from logitlab.pipeline.workspace.results import FILES, publish, recover

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def git(*words):
    return subprocess.run(["git", *words], check=True, capture_output=True, text=True).stdout


def staged():
    git("add", "--all")
    return set(git("ls-files", "-z", "--full-name", ":/").split("\0")) - {"", ".gitignore"}


def contents(folder="results"):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*")}


def written(folder, text, names=FILES):
    for name in names:
        write_text(Path(folder, name), text)
    return [Path(folder, name) for name in names]


def killed(action):
    process = multiprocessing.get_context("fork").Process(target=action)
    process.start()
    process.join(60)
    assert process.exitcode == -signal.SIGKILL


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.fixture
def repository(cli):
    git("init", "--quiet")
    shutil.copy(ROOT / ".gitignore", ".")


def test_tables_are_ignored_except_samples_and_test_cases(repository):
    public = ["src/logitlab/samples/digits.csv", "tests/cases/a/train.csv"]
    written(".", "rows", [*public, "a.csv", "b/c.CSV.GZ", "d.Xlsx", "e.sas7bdat", "tests/f.csv"])
    assert staged() == set(public)


@pytest.mark.parametrize("name", ["a.txt", "#a", "!a", "[a]*.txt", "a\\b", "é ", "a\nb", "b/c/a"])
def test_any_name_is_kept_out_from_a_subfolder(repository, monkeypatch, name):
    written("sub folder", "rows", [name, "a notes.txt"])
    monkeypatch.chdir("sub folder")
    keep_out_of_git(Path(name))
    assert staged() == {"sub folder/a notes.txt"}


def test_a_folder_is_kept_out_but_not_the_work_that_shares_it(repository):
    written(".", "x", ["scans/ill/1.png", "mixed/README.md"])
    git("add", "mixed")
    written("mixed", "x", ["ill/1.png", "script.py"])
    keep_out_of_git(Path("scans"))
    keep_out_of_git(Path("mixed"))
    assert staged() == {"mixed/README.md", "mixed/script.py"}


def test_commands_keep_their_data_out(repository, cli):
    for seed, name in enumerate(["train.txt", "new.dat", "labelled"]):
        patients(seed=seed).to_csv(name, index=False)
    cli.fit("train.txt", "ill")
    cli("predict", "new.dat", "--output", "scored.txt")
    cli("evaluate", "labelled")
    assert staged() == set()
    git("add", "--force", "scored.txt", "new.dat")
    printed = cli("predict", "new.dat", "--output", "scored.txt", status=2)
    assert "git will commit the data" in printed
    assert "git rm --cached scored.txt" in printed


@pytest.mark.parametrize("other", ["../theirs", "nested"])
def test_another_repository_is_not_changed(cli, monkeypatch, other):
    git("init", "--quiet", "ours")
    monkeypatch.chdir("ours")
    git("init", "--quiet", other)
    patients().to_csv(f"{other}/rows.csv", index=False)
    Path("link.csv").symlink_to(f"{other}/rows.csv")
    before = md5(Path(other, ".git"))
    cli.fit(f"{other}/rows.csv", "ill")
    assert "Warning" not in cli("predict", "link.csv")
    assert "does not ignore it" in cli("predict", "link.csv", "--output", f"{other}/scored.csv")
    quick = ["tracking.enabled=false", "validation=holdout", "penalty=none", "seed=0,1"]
    cli("sweep", f"{other}/rows.csv", "--target", "ill", *quick, "--out", f"{other}/sweep")
    assert md5(Path(other, ".git")) == before
    unignored = git("-C", other, "ls-files", "--others", "--exclude-standard")
    assert "rows.csv" in unignored
    assert ".trials" not in unignored


@pytest.mark.parametrize("output", ["a.csv", "a.csv.gz", "a.parquet"])
def test_predict_keeps_an_output_with_any_edit(cli, output):
    cli.fit(patients(), "ill")
    command = ["predict", "train.csv", "--output", output]
    cli(*command)
    original = Path(output).read_bytes()
    kind = "parquet" if output.endswith("parquet") else "csv"
    rows = getattr(pd, f"read_{kind}")(output)
    with_note = pd.concat([rows.age.rename("note"), rows], axis=1)
    for edited in (with_note, rows.assign(prediction="yes"), rows[::-1], rows[1:]):
        getattr(edited, f"to_{kind}")(output, index=False)
        before = Path(output).read_bytes()
        assert "was edited" in cli(*command, status=2)
        assert Path(output).read_bytes() == before
    Path(output).write_bytes(original)
    cli(*command)


def test_predict_keeps_an_edit_that_is_saved_while_it_scores(cli, monkeypatch):
    cli.fit(patients(), "ill")
    monkeypatch.setattr(Drift, "add", lambda *_: Path("predictions.csv").write_text("mine"))
    cli("predict", "train.csv", status=2)
    assert Path("predictions.csv").read_text() == "mine"


def test_a_killed_predict_leaves_no_rows(cli):
    cli.fit(patients(), "ill")
    before = set(Path().iterdir())

    def predict_and_die():
        Drift.add = die
        cli("predict", "train.csv")

    killed(predict_and_die)
    assert set(Path().iterdir()) == before


def test_predict_replaces_only_predictions(cli):
    cli.fit(patients(), "ill")
    Path("parts").mkdir()
    shutil.copy("train.csv", "parts/jan.csv")
    for output in ("parts/jan.csv", "parts/new.csv", "train.csv", "results/curves.csv"):
        assert "--output" in cli("predict", "parts", "--output", output, status=2)
    assert contents("parts") == {"jan.csv": Path("train.csv").read_bytes()}
    for output in ("a.csv", "a.tsv.gz", "a.parquet") * 2:
        cli("predict", "parts", "--output", output)


@pytest.mark.parametrize("name", FILES)
def test_a_users_file_stops_the_run_before_it_starts(cli, monkeypatch, name):
    monkeypatch.setattr("logitlab.pipeline.stages.in_memory.run_all_stages", None)
    written("results", "mine", [name])
    assert name in cli.fit(patients(), "ill", status=2)
    assert contents() == {name: b"mine"}


def test_results_stay_out_of_the_data_folder(cli):
    shutil.copytree(template() / "conf", "conf")
    shutil.copy(ROOT / "dvc.yaml", ".")
    assert "read it as data" in cli.fit(patients(), "ill", "--out", "data/fit", status=2)
    assert not Path("data").exists()


def test_results_are_known_without_a_manifest_but_an_edit_is_the_users(cli):
    cli.fit(patients(), "ill", page=True)
    Path("results", MANIFEST).unlink()
    assert our_files(Path("results")).keys() == contents().keys()
    cli.fit(patients(seed=1), "ill")
    with Path("results/coefficients.csv").open("a") as file:
        file.write("my note\n")
    assert "coefficients.csv" in cli.fit(patients(), "ill", status=2)


def test_any_result_that_dvc_restored_is_ours(cli):
    (extra,) = written("results", "restored", ["extra.csv"])
    Path("dvc.lock").write_text(f"- path: results/extra.csv\n  hash: md5\n  md5: {md5(extra)}\n")
    publish(written("new", "new"), Path("results"))
    assert contents() == contents("new")


def test_a_stopped_run_keeps_the_earlier_models_findings_apart(cli):
    cli.fit(patients(), "ill")
    earlier = contents()
    for _ in range(2):
        assert "earlier run" in cli.fit(patients().assign(ill="no"), "ill", status=2)
    assert findings(severity="error")
    assert "earlier run" in load("results/checks.json")["note"]
    assert contents()["checks_of_model.json"] == earlier["checks.json"]
    cli.fit(patients(), "ill")
    assert contents() == earlier


@pytest.mark.parametrize("name", [*FILES[1:], MANIFEST])
@pytest.mark.parametrize("is_killed", [False, True])
def test_publishing_is_all_or_nothing(cli, monkeypatch, capsys, name, is_killed):
    out = Path("results")
    publish(written("old", "old", [*FILES[:-1], "optional.csv"]), out)
    new_files = written("new", "new")
    replace = Path.replace

    def failing(source, target):
        if target == out / name:
            if is_killed:
                die()
            raise PermissionError(errno.EACCES, "In use", str(target))
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", failing)
        if is_killed:
            killed(lambda: publish(new_files, out))
            assert not (out / "model.json").exists()
        else:
            assert exit_status(lambda: publish(new_files, out)) == 2
            assert f"In use ({name}). Earlier results are untouched" in capsys.readouterr().err
    if is_killed:
        recover(out)
    assert contents() == contents("old")
    publish(new_files, out)
    assert contents() == contents("new")


@pytest.mark.parametrize("command", ["run", "sweep"])
def test_a_full_disk_in_a_stage_is_named(cli, monkeypatch, command):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "Error writing bytes to file")

    patients().to_csv("train.csv", index=False)
    monkeypatch.setattr("pathlib.Path.write_text", full)
    printed = cli(command, "train.csv", "--target", "ill", "tracking.enabled=false", status=2)
    assert re.search(r"\.(json|csv): No space left", printed)
    assert "Traceback" not in printed


@pytest.mark.parametrize(
    ("text", "word"),
    [
        (r"C:\data\a.csv", r"C:\data\a.csv"),
        ("O'Brien & co", '"O\'Brien & co"'),
        ('data.positive=">50K"', '"data.positive="">50K"""'),
        ("my folder\\", '"my folder\\\\"'),
        ("a%PATH%b", '"a"^%"PATH"^%"b"'),
    ],
)
def test_words_are_quoted_for_cmd(monkeypatch, text, word):
    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", "win32")
        assert shell_word(text) == word


@pytest.mark.parametrize("command", ["run", "evaluate", "recalibrate"])
def test_data_that_change_after_they_are_read_give_no_results(cli, monkeypatch, command):
    cli.fit(patients(), "ill")
    rows = patients(seed=1)
    rows.to_csv("new.csv", index=False)
    joined = reading.joined

    def save_again_once_read(pieces, source):
        if source == "new.csv":
            rows[:300].to_csv("new.csv", index=False)
        return joined(pieces, source)

    monkeypatch.setattr(reading, "joined", save_again_once_read)
    target = ["--target", "ill"] if command == "run" else []
    printed = cli(command, "new.csv", *target, "tracking.enabled=false", "--out", "out", status=2)
    assert "new.csv changed while it was in use" in printed
    assert not Path("out/metrics.json").exists()


def test_predictions_that_were_made_private_stay_so(cli):
    cli.fit(patients(), "ill")
    cli.predict(patients())
    Path("predictions.csv").chmod(0o600)
    cli.predict(patients(seed=1))
    assert Path("predictions.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("command", ["run", "evaluate", "recalibrate"])
@pytest.mark.parametrize("new_file", ["notes.log", ".download.csv", "b.csv"])
def test_only_other_rows_in_a_folder_stop_a_run(cli, monkeypatch, command, new_file):
    """A program that syncs a folder touches its files, and leaves some of its own."""
    cli.fit(patients(), "ill")
    Path("new").mkdir()
    patients(seed=1).to_csv("new/a.csv", index=False)
    require_unchanged = Snapshot.require_unchanged

    def sync_first(snapshot):
        snapshot.wait_for_hashes()
        os.utime("new/a.csv", (1e9, 1e9))
        patients(seed=2).to_csv(f"new/{new_file}", index=False)
        require_unchanged(snapshot)

    monkeypatch.setattr(Snapshot, "require_unchanged", sync_first)
    target = ["--target", "ill"] if command == "run" else []
    status = 2 if new_file == "b.csv" else 0
    printed = cli(command, "new", *target, "tracking.enabled=false", "--out", "out", status=status)
    assert ("b.csv changed while it was in use" in printed) == bool(status)


def test_other_content_of_the_same_size_is_a_change(tmp_path):
    file = tmp_path / "a.csv"
    file.write_text("y\n0\n")
    snapshot = Snapshot(file)
    snapshot.wait_for_hashes()
    file.write_text("y\n1\n")
    os.utime(file, (1e9, 1e9))
    with pytest.raises(UserError, match="changed while it was in use"):
        snapshot.require_unchanged()
