"""The template as it is shipped, whatever the user has done to this project since.

Users select their own data, change settings, add checks and run the pipeline. So the tests never
take those files from the project. They take those of `src/logitlab/starter`, as `logitlab new`
does, and of `released_files/`. After a change to the template's `conf/`, `src/project/` or
notebooks, run `python tests/pristine.py` in an unused clone, which makes the starter's again.
"""

import atexit
import json
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[1]
STARTER = ROOT / "src" / "logitlab" / "starter"
RELEASED_CONF = STARTER / "conf"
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
    "data.dvc": STARTER / "data.dvc.txt",
    ".dvc/config": RELEASED_FILES / "dvc_config.txt",
    "headline_metrics.json": RELEASED_FILES / "headline_metrics.json",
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
    shutil.copytree(STARTER / "project", folder / "src" / "project")
    for name, frozen_copy in FROZEN_COPIES.items():
        shutil.copy(frozen_copy, folder / name)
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
        and _contents(ROOT / "src" / "project") == _contents(STARTER / "project")
        and (ROOT / "data.dvc").read_bytes() == FROZEN_COPIES["data.dvc"].read_bytes()
    )


def _contents(folder):
    return {
        path.relative_to(folder): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.suffix != ".pyc"
    }


def notebook_sources():
    """Return the text of each notebook without its outputs, by its name."""
    texts = {}
    for path in (ROOT / "notebooks").glob("*.ipynb"):
        content = json.loads(path.read_text(encoding="utf-8"))
        for cell in content["cells"]:
            cell["metadata"].pop("execution", None)
            if cell["cell_type"] == "code":
                cell.update(outputs=[], execution_count=None)
        texts[path.name] = json.dumps(content, indent=1, ensure_ascii=False) + "\n"
    return texts


def renew_starter():
    for folder in "conf", "project", "notebooks":
        shutil.rmtree(STARTER / folder, ignore_errors=True)
    left_out = shutil.ignore_patterns("base.yaml", "__pycache__")
    shutil.copytree(ROOT / "conf", STARTER / "conf", ignore=left_out)
    shutil.copytree(ROOT / "src" / "project", STARTER / "project", ignore=left_out)
    (STARTER / "notebooks").mkdir()
    for name, text in notebook_sources().items():
        (STARTER / "notebooks" / name).write_text(text, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    renew_starter()
