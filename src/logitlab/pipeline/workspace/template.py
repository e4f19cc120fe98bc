"""A project of `logitlab new` holds only the user's files, and takes the code from the package.

What a study edits comes from `starter/`, and the rest from the repository's own files. Three must
suit the installed code, so their first line holds a hash of the rest. They are renewed after an
upgrade, unless they were edited.
"""

import json
import re
import shutil
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path
from string import Template
from urllib.parse import urlparse
from urllib.request import url2pathname

from logitlab.files import fingerprint, write_text
from logitlab.pipeline.workspace.privacy import git_output
from logitlab.pipeline.workspace.project import STARTER, TEMPLATE, Project

COPIED = (".dvc/.gitignore", ".dvcignore", ".gitattributes", "generated/.gitignore")
FOLDER_OF_STARTER = {"conf": "conf", "notebooks": "notebooks", "src/project": "project"}
RENEWED = ("conf/base.yaml", "dvc.yaml", "src/stage.py")
SEAL = "# logitlab renews this file after an upgrade, unless you have edited it. [{}]\n"
# A used clone's own file would bring its remotes along.
DVC_CONFIG = """\
[core]
    analytics = false
    check_update = false
[hydra]
    enabled = true
"""
PYPROJECT = """\
[project]
name = {name}
version = "0.1.0"
requires-python = {python}
dependencies = [
    {requirement},
]

[dependency-groups]
dev = {tools}

[tool.uv]
# A fixed date gives every clone the same versions without a lock file.
exclude-newer = {date}
compile-bytecode = true

[tool.pytest.ini_options]
testpaths = ["tests"]
pythonpath = ["src"]
"""


def write_project(folder: Path, name: str, requirement: str) -> None:
    """Write the files of a new project into an empty folder."""
    for path, name_in_starter in FOLDER_OF_STARTER.items():
        shutil.copytree(
            STARTER / name_in_starter, folder / path, ignore=shutil.ignore_patterns("__pycache__")
        )
    for path in COPIED:
        write_text(folder / path, _read(TEMPLATE / path))
    texts = {path: _sealed(_without_our_source(path)) for path in RENEWED} | {
        ".dvc/config": DVC_CONFIG,
        ".gitignore": re.sub(r"(?m)^!/.*\n", "", _read(TEMPLATE / ".gitignore")),
        "README.md": Template(_read(STARTER / "README.md")).substitute(name=name),
        "data.dvc": _without_hashes(_read(STARTER / "data.dvc.txt")),
        "pyproject.toml": _pyproject(name, requirement),
        "tests/test_project.py": _read(STARTER / "test_project.py"),
    }
    for path, text in texts.items():
        write_text(folder / path, text)


def renew_template_files(project: Project) -> None:
    """Bring the files that `logitlab new` has sealed in step with the installed package."""
    for path in RENEWED:
        file = project.root / path
        if not (project.is_clone and file.is_file()):
            continue
        text = file.read_text(encoding="utf-8", errors="replace")
        body = text.partition("\n")[2]
        if text == _sealed(body) and body != (wanted := _without_our_source(path)):
            write_text(file, _sealed(wanted))
            print(f"{path} is renewed for this version of logitlab.", file=sys.stderr)


def installed_requirement() -> str:
    """Name logitlab as the running copy was installed: by its commit, its file or its version."""
    installed = distribution("logitlab")
    recorded = installed.read_text("direct_url.json")  # the record of PEP 610
    if recorded is None:
        return f"logitlab=={installed.version}"
    origin = json.loads(recorded)
    url = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    elif "dir_info" in origin:
        url = _url_of(Path(url2pathname(urlparse(url).path)))
    if subdirectory := origin.get("subdirectory"):
        url += f"#subdirectory={subdirectory}"
    return f"logitlab @ {url}"


def as_requirement(given: str) -> str:
    """Complete a path or a URL. Anything else is taken for a whole requirement."""
    if re.match(r"[a-z+]+://", given):
        return f"logitlab @ {given}"
    if given != "logitlab" and Path(given).exists():
        return f"logitlab @ {_url_of(Path(given))}"
    return given


def _url_of(path: Path) -> str:
    """A clone is named by its present commit, so that later work in it changes no project."""
    url = path.resolve().as_uri()
    commit = (path / ".git").exists() and git_output(path, "rev-parse", "--verify", "HEAD").strip()
    if commit and git_output(path, "status", "--porcelain", "--", "src/logitlab", *RENEWED):
        print(f"Warning: the project will lack what is not committed in {path}.", file=sys.stderr)
    return f"git+{url}@{commit}" if commit else url


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _sealed(text: str) -> str:
    return SEAL.format(fingerprint(text)[:12]) + text


def _without_our_source(path: str) -> str:
    """The stages cannot name the package's folders. `build/shared_code.md5` stands for them."""
    return re.sub(r"src/logitlab/[\w/]+,\s+", "", _read(TEMPLATE / path))


def _without_hashes(data_dvc: str) -> str:
    """Describe no data yet. The file needs two deps, and the samples are now in the package."""
    lines = re.sub(r"(?m)^  (md5|size|nfiles): .*\n", "", data_dvc)
    return lines.replace("src/logitlab/samples", "generated/.gitignore")


def _pyproject(name: str, requirement: str) -> str:
    ours = tomllib.loads(_read(TEMPLATE / "pyproject.toml"))
    values = {
        "name": name,
        "python": ours["project"]["requires-python"],
        "requirement": requirement,
        "tools": [*ours["project"]["optional-dependencies"]["cluster"], "ipykernel", "pytest"],
        "date": ours["tool"]["uv"]["exclude-newer"],
    }
    as_toml = {key: json.dumps(value, ensure_ascii=False) for key, value in values.items()}
    return PYPROJECT.format(**as_toml)
