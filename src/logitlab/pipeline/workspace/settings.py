"""Compose `conf/` and the user's overrides with Hydra, and check the result.

A name or a label is kept as it was written. Hydra and YAML would turn the sheet 2024_01 into
202401, and the class 1.10 into 1.1.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from logitlab.config import Settings, no_such_setting, text_keys
from logitlab.errors import UserError, hydra_value, override, suggestion
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.template import renew_template_files

# These overrides add a column's name to a dictionary, and Hydra wants a + before any new key.
SETTINGS_BY_COLUMN = (
    *("data.reference", "data.missing_in", "data.zero_in", "data.special"),
    *("features.monotone", "report.per"),
)
NEW_KEY_PREFIXES = tuple(key + sign for key in SETTINGS_BY_COLUMN for sign in (".", "={"))

# A value or an element of one, which is either in quotes or runs up to Hydra's next sign.
_ELEMENT = re.compile(
    r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\[\]{}(),:\s]+(?: +[^\[\]{}(),:\s]+)*"""
)
_ADDS_UP = re.compile(
    r"data\.(exclude|categorical|numeric|text|missing|(missing_in|zero_in|special)(\..+)?)"
    r"|checks\.accept|features\.(splines|missing_indicators|interactions)"
)
_NUMBER = re.compile(r"[+-]?[\d_.]*\d[\d_.]*([eE][+-]?\d+)?")
_SURVIVES = re.compile(r"0|-?[1-9]\d*")  # it is spelt the same when it becomes text again


@dataclass(frozen=True)
class Request:
    """A request holds the data and the settings that were given on the command line."""

    overrides: list[str] = field(default_factory=list)
    # FILE and --target bypass Hydra, so that they need no quoting. The keys are path and target.
    data: dict[str, str] = field(default_factory=dict)

    @property
    def for_hydra(self) -> list[str]:
        """Give the overrides to compose. A FILE starts from the empty config, `data=blank`."""
        words = ["data=blank"] if "path" in self.data else []
        for word in map(_with_text_quoted, self.overrides):
            if word.startswith(NEW_KEY_PREFIXES):
                words.append(f"++{word}")
            elif word.partition("=[")[0] in SETTINGS_BY_COLUMN:
                # Hydra cannot put a list in the place of a dictionary, so the place is emptied.
                words += [f"{word.partition('=')[0]}=null", word]
            else:
                words.append(as_hydra_takes(word))
        return words

    @property
    def values_by_key(self) -> dict[str, str]:
        """Give the text of each override's value, without its quotes."""
        return {key: value.strip("'\"") for key, value in split_overrides(self.overrides).items()}

    def with_data_config(self, name: str) -> "Request":
        """Return this request, starting from the file `conf/data/NAME.yaml`."""
        return Request([f"data='{name}'", *self.overrides], self.data)

    def require_target(self) -> None:
        """Refuse a FILE that comes without the name of its target."""
        has_target = "target" in self.data or "data.target" in self.values_by_key
        if "path" in self.data and not has_target:
            file_name = Path(self.data["path"]).name
            raise UserError(f"Say which column of {file_name} to predict: --target COLUMN")

    def settings(self, composed: DictConfig) -> Settings:
        """Add FILE and --target to what Hydra composed, and check the result."""
        with hydra_errors():
            values: Any = OmegaConf.to_container(composed, resolve=True)
        values["data"] |= self.data
        return Settings.parse(values)


def as_hydra_takes(word: str) -> str:
    """`conf/config.yaml` writes "no preset" as null, which an override must write as []."""
    return "preset=[]" if word == "preset=null" else word


def load_settings(project: Project, request: Request | None = None) -> Settings:
    """Return the checked settings of the project, as changed by the request if there is one."""
    request = request or Request()
    return request.settings(composed(project, request))


def composed(project: Project, request: Request) -> DictConfig:
    """Compose the settings without checking them."""
    renew_template_files(project)
    with hydra_errors(), initialize_config_dir(str(project.conf), version_base="1.3"):
        config = compose("config", request.for_hydra, return_hydra_config=True)
        data_name = config.hydra.runtime.choices.data
        data_files = [project.conf / group / f"{data_name}.yaml" for group in ("data", "columns")]
        with open_dict(config):
            del config["hydra"]
        overridden = {".".join(key.split(".")[:2]) for key in request.values_by_key}
        files = [path for path in (project.conf / "config.yaml", *data_files) if path.is_file()]
        _restore_text(config, files, overridden)
        return config


def split_overrides(words: list[str]) -> dict[str, str]:
    """Turn words such as `+optimizer.lr=0.1` into keys and values, both as they were written."""
    values = {}
    for word in words:
        key, _, value = word.lstrip("+").partition("=")
        values[key] = value
    return values


@contextmanager
def hydra_errors() -> Iterator[None]:
    """Turn the errors of Hydra, OmegaConf and YAML into messages that say what to do."""
    try:
        yield
    except OverrideParseException as error:
        raise UserError(
            f"Cannot read the setting {error.override}\nWrite KEY=VALUE, and quote unusual text "
            f"twice, for the shell and for Hydra, as in {override('data.positive', '>50K')}."
        ) from None
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        hint = suggestion(name, error.options) if error.options else ""
        raise UserError(f"There is no conf/{group}/{name}.yaml. {hint}") from None
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        if unknown := re.match(r"Could not override '([^']+)'", str(error)):
            raise UserError(no_such_setting(unknown[1])) from None
        if "Ambiguous value" in str(error):
            advice = "Write a list as [a,b]. To try several values, use `logitlab sweep`."
            raise UserError(f"{str(error).splitlines()[0]}. {advice}") from None
        raise UserError(f"The settings cannot be composed: {error}") from None
    except ValueError as error:
        if "Config group override" not in str(error):
            raise
        raise UserError("A group of settings needs a name, as in penalty=ridge.") from None


def _with_text_quoted(word: str) -> str:
    """Quote the elements of an override that Hydra would respell, if its setting holds text."""
    key, sign, value = word.partition("=")
    setting = ".".join(key.lstrip("+").split(".")[:2])
    if setting not in text_keys() or "${" in value:
        return word
    return key + sign + _ELEMENT.sub(_quoted_if_number, value)


def with_lists_added_up(words: list[str]) -> list[str]:
    """Join the lists that are given for one setting, so that remedies can be pasted together."""
    joined = dict(enumerate(words))
    earlier: dict[str, tuple[int, list[Any]]] = {}
    given_as_pairs = {word.partition("=[")[0] for word in words}
    for position, word in enumerate(words):
        key, _, value = word.partition("=")
        if not (_ADDS_UP.fullmatch(key) and value.startswith("[")):
            continue
        try:
            parsed = OverridesParser.create().parse_override(_with_text_quoted(word))
        except OverrideParseException:
            continue  # Composing the settings reports it.
        if parsed.is_sweep_override() or "${" in value:
            continue
        items = cast(list[Any], parsed.value())
        setting, _, column = key.rpartition(".")
        if setting in given_as_pairs and items:  # That list would wipe out this column's own.
            key, items = setting, [f"{column}={item}" for item in items]
            joined[position] = f"{key}={hydra_value(items)}"
        if key in earlier and items:
            place, earlier_items = earlier[key]
            items = earlier_items + [item for item in items if item not in earlier_items]
            joined[position] = f"{key}={hydra_value(items)}"
            del joined[place]
        earlier[key] = position, items
    return list(joined.values())


def _restore_text(config: DictConfig, files: list[Path], overridden: set[str]) -> None:
    """Give each text setting that came from these YAML files the spelling that it has there.

    A file in a group's folder holds the keys of that group's section.
    """
    for file in files:
        text = file.read_text(encoding="utf-8")
        written = yaml.load(text, yaml.BaseLoader) or {}  # this loader reads every value as text
        typed: Any = OmegaConf.to_container(OmegaConf.create(text))
        if file.parent.name in config:
            written = {file.parent.name: written}
            typed = {file.parent.name: typed}
        for key in text_keys() - overridden:
            section, name = key.split(".")
            value = (typed.get(section) or {}).get(name)
            if value is None or "${" in str(value) or OmegaConf.select(config, key) != value:
                continue
            if (spelling := written[section][name]) != value:
                config[section][name] = spelling


def _quoted_if_number(element: re.Match[str]) -> str:
    text = element[0]
    is_key = element.string[element.end() :].startswith(":")  # Hydra cannot take a quoted key
    if _NUMBER.fullmatch(text) and not _SURVIVES.fullmatch(text) and not is_key:
        return f'"{text}"'
    return text
