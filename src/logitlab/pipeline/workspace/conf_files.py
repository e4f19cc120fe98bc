"""Write settings into the files of `conf/`, keeping the user's comments and order.

They come from `logitlab use`, or from a DVC experiment, whose commit must reproduce its model.
"""

import io
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from omegaconf import OmegaConf
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from logitlab.config import Settings
from logitlab.errors import UserError
from logitlab.files import write_text
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.settings import Request, composed

# These keys name columns, or the code that makes them, but lie outside the section `data`. Their
# values for the data NAME are in conf/columns/NAME.yaml.
COLUMN_KEYS = (
    "features.derived",
    "features.file",
    "features.missing_indicators",
    "features.keep",
    "features.splines",
    "features.interactions",
    "features.monotone",
    "evaluation.by",
    "report.per",
    "report.table_one_by",
    "checks.accept",  # A fault that was accepted in one data set must still stop another.
)
COLUMNS_ENTRY = "optional columns"  # in the defaults of config.yaml
COLUMNS_HEADING = (
    "# @package _global_\n"
    "# These settings name columns, so they hold only for the data of this file's name.\n"
)

# For each group, this is the key that tells its files apart.
GROUP_IDENTITY = {
    "data": "path",
    "optimizer": "name",
    "penalty": "name",
    "strategy": "name",
    "validation": "name",
    "compute": "name",
}


def columns_file(conf: Path, data_name: str) -> Path:
    """Return the file for the settings that name the columns of this data."""
    return conf / "columns" / f"{data_name}.yaml"


def chosen_files(conf: Path) -> dict[str, str]:
    """Return the name of the file that `config.yaml` picks from each group."""
    entries = _group_entries(_yaml().load(conf / "config.yaml"))
    return {group: name for entry in entries for group, name in entry.items()}


def store_settings(conf: Path, choices: dict[str, str], values: dict[str, Any]) -> list[Path]:
    """Pick a file for each group in `choices`, store `values`, and return the files written.

    A group's key goes into the group's chosen file, a key that names columns into the chosen
    data's file in `conf/columns/`, and any other key into `config.yaml`.
    """
    top_file = conf / "config.yaml"
    top = _yaml().load(top_file)
    for entry in _group_entries(top):
        for group in entry.keys() & choices.keys():
            is_none = (group, choices[group]) == ("preset", "null")
            entry[group] = None if is_none else _quoted(choices[group])
    chosen = chosen_files(conf) | choices
    documents = {top_file: top}
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        if not section:
            document = top
        elif key in COLUMN_KEYS:
            path = columns_file(conf, chosen["data"])
            document = documents.setdefault(path, _columns_document(path))
            document = document.setdefault(section, CommentedMap())
            _leave_to_the_data(top, section, name)
        elif section in chosen and name not in top.get(section, {}):
            path = conf / section / f"{chosen[section]}.yaml"
            document = documents.setdefault(path, _yaml().load(path))
        else:
            document = top.setdefault(section, CommentedMap())
        document[name] = _quoted(value)
    for path, document in documents.items():
        is_new = not path.exists()  # Only a file in conf/columns/ can be.
        write_text(path, (COLUMNS_HEADING if is_new else "") + _dumped(document))
    return list(documents)


def _columns_document(path: Path) -> Any:
    return _yaml().load(path) if path.exists() else CommentedMap()


def _leave_to_the_data(top: Any, section: str, name: str) -> None:
    """Make `config.yaml` read `conf/columns/`, and give up the columns that it names itself."""
    defaults = top["defaults"]
    if not any(COLUMNS_ENTRY in entry for entry in _group_entries(top)):
        if "_self_" not in defaults:
            defaults.append("_self_")
        # A later entry overrules an earlier one, and a preset stays last.
        defaults.insert(defaults.index("_self_") + 1, {COLUMNS_ENTRY: "${data}"})
    for_all_data = (top.get(section) or {}).get(name)
    if for_all_data and name != "file":
        top[section][name] = _quoted([])


def as_yaml(values: dict[str, Any]) -> str:
    """Write settings so that YAML and OmegaConf read every text back as that text."""
    return _dumped(_quoted(values))


def _group_entries(top: Any) -> list[Any]:
    return [entry for entry in top["defaults"] if isinstance(entry, dict)]


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 100
    yaml.indent(sequence=4, offset=2)
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    return yaml


def _quoted(value: Any) -> Any:
    """Quote all text, since YAML would read yes as true and OmegaConf ${ as a reference."""
    if isinstance(value, dict):
        return CommentedMap((_key(key), _quoted(item)) for key, item in value.items())
    if isinstance(value, list):
        items = CommentedSeq(map(_quoted, value))
        items.fa.set_flow_style()
        return items
    if isinstance(value, str):
        return DoubleQuotedScalarString(value.replace("${", "\\${"))
    return value


def _key(key: str) -> str:
    """Quote a key that YAML might not read as text, such as `on`, `no` or `12`."""
    is_plain = re.fullmatch("[a-z_]{4,}", key) and key not in ("true", "false", "null")
    return key if is_plain else DoubleQuotedScalarString(key)


def _dumped(document: Any) -> str:
    text = io.StringIO()
    _yaml().dump(document, text)
    return text.getvalue()


def store_experiment(project: Project, wanted: dict[str, Any]) -> list[str]:
    """Make `conf/` compose to the wanted settings. Return the keys that changed.

    `dvc exp run -S` writes its overrides to `params.yaml` alone, which the next `dvc repro`
    composes afresh. DVC does not tell a stage what they were, so they are found by comparison.
    """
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
