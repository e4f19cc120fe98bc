"""The template as it is shipped, whatever the user has done to this project since.

Users select their own data, change settings, add checks and run the pipeline. So the tests never
take those files from the project. They take the frozen copies in `released_conf/` and
`released_files/`, which also proves that released settings keep working with today's code.
A file that the template adds to a group of `conf/`, or to `src/project/`, needs a copy there too.
"""

import atexit
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[1]
RELEASED_CONF = ROOT / "tests" / "released_conf"
RELEASED_FILES = ROOT / "tests" / "released_files"

# These belong to the template, so the tests take them as they are today.
OUR_FOLDERS = ["src/logitlab", "src/hydra_plugins", "notebooks"]
OUR_FILES = [
    ".dvc/.gitignore",
    ".dvcignore",
    ".gitattributes",
    ".gitignore",
    "README.md",
    "dvc.yaml",
    "generated/.gitignore",
    "pyproject.toml",
    "src/stage.py",
]
# The copies have other names, because DVC would take any `*.dvc` file for a part of the pipeline.
FROZEN_COPIES = {
    "data.dvc": "data.dvc.txt",
    ".dvc/config": "dvc_config.txt",
    "headline_metrics.json": "headline_metrics.json",
}
GENERATED_FILES = ["params.yaml", "dvc.lock", "headline_metrics.json"]


def copy_conf(project_folder):
    """Give a folder the `conf/` of a new clone: today's `base.yaml` and the released choices."""
    conf = Path(project_folder, "conf")
    shutil.copytree(RELEASED_CONF, conf)
    shutil.copy(ROOT / "conf" / "base.yaml", conf)
    return conf


@cache
def template():
    """Return a folder with the files of a new clone. Tests must not edit it."""
    folder = Path(tempfile.mkdtemp(prefix="logitlab-template-")).resolve()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for name in OUR_FOLDERS:
        shutil.copytree(ROOT / name, folder / name)
    for name in OUR_FILES:
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    copy_conf(folder)
    shutil.copytree(RELEASED_FILES / "project", folder / "src" / "project")
    for name, frozen_name in FROZEN_COPIES.items():
        shutil.copy(RELEASED_FILES / frozen_name, folder / name)
    if is_as_shipped():
        for name in GENERATED_FILES:
            shutil.copy(ROOT / name, folder / name)
    return folder


@cache
def is_as_shipped():
    """Say whether this project's generated files, such as `dvc.lock`, are still the template's own.

    They change with the code, so they cannot be frozen. Once the user has changed anything that
    they describe, test clones start without the user's, and the first `dvc repro` writes them.
    """
    choices = _contents(ROOT / "conf")
    del choices[Path("base.yaml")]
    changed_since_commit = subprocess.run(
        ["git", "diff", "--quiet", "--", *GENERATED_FILES], cwd=ROOT, capture_output=True
    ).returncode
    return (
        not changed_since_commit
        and all((ROOT / name).exists() for name in [*GENERATED_FILES, "data.dvc"])
        and choices == _contents(RELEASED_CONF)
        and _contents(ROOT / "src" / "project") == _contents(RELEASED_FILES / "project")
        and (ROOT / "data.dvc").read_bytes() == (RELEASED_FILES / "data.dvc.txt").read_bytes()
    )


def _contents(folder):
    return {
        path.relative_to(folder): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.suffix != ".pyc"
    }
