"""`data/` follows `data.dvc` and keeps edits, in a small repository with real git and DVC."""

import shutil
from contextlib import chdir

import pytest
from dvc.repo import Repo
from pristine import template
from support import ROOT, Clone

from logitlab.errors import UserError
from logitlab.pipeline.workspace.data_folder import (
    STATE_FILE,
    described_version,
    dvc_md5,
    fill_data_folder,
    undo_rewind,
)
from logitlab.pipeline.workspace.project import Project


class Workspace(Clone):
    def fill(self):
        fill_data_folder(Project(self.root, is_clone=True))

    def record(self):
        """Do what DVC does with a changed data/ in `dvc repro` and `dvc exp run`."""
        with chdir(self.root), Repo() as repo:
            repo.add("data")

    def write(self, name, text):
        (self.root / "data" / name).write_text(text)

    def files(self):
        return {path.name: path.read_text() for path in (self.root / "data").iterdir()}

    def switch(self, month):
        self.sh("git", "checkout", "--quiet", month)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """January's commit and data, with February's commit and data at hand."""
    tmp_path = tmp_path_factory.mktemp("original")
    workspace = Workspace(tmp_path)
    workspace.sh("git", "init", "--quiet")
    Repo.init(str(tmp_path)).close()
    shutil.copy(ROOT / ".dvcignore", tmp_path)
    shutil.copy(template() / ".dvc/config", tmp_path / ".dvc")
    (tmp_path / "data").mkdir()
    for month in ("february", "january"):
        workspace.write("rows", month)
        workspace.fill()
        workspace.record()
        workspace.commit()
        workspace.sh("git", "tag", month)
    return tmp_path


@pytest.fixture
def workspace(original, tmp_path):
    return Workspace(shutil.copytree(original, tmp_path / "project"))


@pytest.fixture(params=["remembers its last run", "has no record"])
def any_workspace(workspace, request):
    if request.param == "has no record":
        (workspace.root / STATE_FILE).unlink()
    return workspace


def test_a_checkout_brings_its_data(any_workspace):
    any_workspace.switch("february")
    any_workspace.write(".DS_Store", "icons")
    any_workspace.fill()
    assert any_workspace.files()["rows"] == "february"
    assert any_workspace.sh("git", "status", "--porcelain") == ""


def test_an_edit_is_accepted_even_if_a_run_was_interrupted(any_workspace):
    for text in ("edited", "edited again"):
        any_workspace.write("rows", text)
        any_workspace.fill()
        assert any_workspace.files() == {"rows": text}


def test_an_edit_with_a_checkout_stops_and_is_kept(any_workspace):
    any_workspace.write("notes", "mine")
    any_workspace.switch("february")
    with pytest.raises(UserError, match="Nothing was replaced"):
        any_workspace.fill()
    assert any_workspace.files() == {"rows": "january", "notes": "mine"}


def test_an_edit_after_dvc_checkout_is_accepted(workspace):
    workspace.switch("february")
    with Repo(str(workspace.root)) as repo:
        repo.checkout()
    workspace.write("notes", "mine")
    workspace.fill()
    assert workspace.files() == {"rows": "february", "notes": "mine"}


def test_going_back_by_hand_is_an_edit(workspace):
    workspace.write("rows", "february")
    workspace.fill()
    assert workspace.files() == {"rows": "february"}


def test_data_that_cannot_be_fetched_stops_and_leaves_the_folder(workspace):
    workspace.switch("february")
    shutil.rmtree(workspace.root / ".dvc/cache")
    with pytest.raises(UserError, match="dvc push"):
        workspace.fill()
    assert workspace.files() == {"rows": "january"}


def test_an_experiment_does_not_rewind_a_checkout(any_workspace):
    any_workspace.switch("february")
    any_workspace.record()
    undo_rewind(Project(any_workspace.root, is_clone=True))
    any_workspace.fill()
    assert any_workspace.files() == {"rows": "february"}
    assert any_workspace.sh("git", "status", "--porcelain") == ""


def test_the_hash_of_a_folder_is_dvcs(workspace):
    before = described_version(workspace.root)
    for name in (".DS_Store", "._rows", "Thumbs.db", "desktop.ini", "~$a.xlsx", ".~lock.a.csv#"):
        workspace.write(name, "litter")
    assert dvc_md5(workspace.root, workspace.root / "data") == before
    (workspace.root / "data/a").mkdir()
    for name in ("a/é", "a/Thumbs.db", "a.b", "Z"):
        workspace.write(name, name)
    workspace.record()
    assert dvc_md5(workspace.root, workspace.root / "data") == described_version(workspace.root)
