"""Keep a name or a label as it was written, where Hydra or YAML would read it as a number.

Left to them, the sheet 2024_01 would become 202401, and the class 1.10 would become 1.1.
"""

import re
from pathlib import Path
from typing import Any, cast

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import OverrideParseException
from omegaconf import DictConfig, OmegaConf

from logitlab.config import text_keys
from logitlab.errors import hydra_value

# A value or an element of one, which is either in quotes or runs up to Hydra's next sign.
_ELEMENT = re.compile(
    r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\[\]{}(),:\s]+(?: +[^\[\]{}(),:\s]+)*"""
)
_ADDS_UP = re.compile(
    r"data\.(exclude|categorical|numeric|text|missing|(missing|zero)_in(\..+)?)|checks\.accept"
    r"|features\.(splines|missing_indicators|interactions)"
)
_NUMBER = re.compile(r"[+-]?[\d_.]*\d[\d_.]*([eE][+-]?\d+)?")
_SURVIVES = re.compile(r"0|-?[1-9]\d*")  # it is spelt the same when it becomes text again


def with_text_quoted(word: str) -> str:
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
            parsed = OverridesParser.create().parse_override(with_text_quoted(word))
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


def restore_text(config: DictConfig, files: list[Path], overridden: set[str]) -> None:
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
