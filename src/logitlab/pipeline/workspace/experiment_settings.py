"""Store the settings of a DVC experiment in `conf/`, so that its commit reproduces its model.

`dvc exp run -S` writes its overrides to `params.yaml` alone, which the next `dvc repro` composes
afresh from `conf/`. DVC does not tell a stage what the overrides were, so they are worked out
from the difference between the two.
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from omegaconf import OmegaConf

from logitlab.config import Settings
from logitlab.errors import UserError
from logitlab.pipeline.workspace.conf_files import store_settings
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.settings import Request, composed

# For each group, this is the key that tells its files apart.
GROUP_IDENTITY = {
    "data": "path",
    "optimizer": "name",
    "penalty": "name",
    "strategy": "name",
    "validation": "name",
    "compute": "name",
}


def store_experiment(project: Project, wanted: dict[str, Any]) -> list[str]:
    """Make `conf/` compose to the wanted settings. Return the keys that changed."""
    before = _composed_values(project)
    if Settings.parse(before) == Settings.parse(wanted):
        return []
    # A preset overrules the other files. If it is in the way, its values are spelt out instead.
    attempts: list[dict[str, Any]] = [{}, {"preset": None}]
    for choices in attempts:
        with TemporaryDirectory() as scratch:
            rehearsal = Project(Path(scratch), is_clone=True)
            shutil.copytree(project.conf, rehearsal.conf)
            _store(rehearsal, choices, wanted)
            if Settings.parse(_composed_values(rehearsal)) != Settings.parse(wanted):
                continue
        _store(project, choices, wanted)
        return [key.removesuffix(".name") for key in _differences(before, wanted)]
    raise UserError(
        "The settings of this experiment cannot be stored in conf/, so its commit would not "
        "reproduce it. Make the change in conf/ by hand, and run it without -S."
    )


def _store(project: Project, choices: dict[str, Any], wanted: dict[str, Any]) -> None:
    """Choose the nearest file of each group, and then store the values that still differ."""
    if choices:
        store_settings(project.conf, choices, {})
    current = _composed_values(project)
    better_files = {
        group: name
        for group in GROUP_IDENTITY
        if (name := _better_file(project.conf, group, current[group], wanted[group]))
    }
    store_settings(project.conf, better_files, {})
    store_settings(project.conf, {}, _differences(_composed_values(project), wanted))


def _better_file(
    conf: Path, group: str, current: dict[str, Any], wanted: dict[str, Any]
) -> str | None:
    """Name the group's file that is nearest to the wanted values, unless the chosen one is."""
    identity = GROUP_IDENTITY[group]
    defaults = read_values(conf / "base.yaml").get(group, {})
    candidates: dict[str | None, dict[str, Any]] = {None: current}
    for path in sorted((conf / group).glob("[!.]*.yaml")):
        candidates[path.stem] = defaults | read_values(path)
    distances = {
        name: sum(values.get(key) != value for key, value in wanted.items())
        for name, values in candidates.items()
        if values.get(identity) == wanted.get(identity)
    }
    return min(distances, key=distances.__getitem__, default=None)


def _differences(current: dict[str, Any], wanted: dict[str, Any]) -> dict[str, Any]:
    """Collect the wanted values that differ from the current ones, by dotted key."""
    differences = {}
    for head, section in wanted.items():
        if isinstance(section, dict):
            for key, value in section.items():
                if current.get(head, {}).get(key) != value:
                    differences[f"{head}.{key}"] = value
        elif current.get(head) != section:
            differences[head] = section
    return differences


def _composed_values(project: Project) -> dict[str, Any]:
    values: Any = OmegaConf.to_container(composed(project, Request()), resolve=True)
    return dict(values)


def read_values(path: Path) -> dict[str, Any]:
    values: Any = OmegaConf.to_container(OmegaConf.load(path))
    return dict(values)
