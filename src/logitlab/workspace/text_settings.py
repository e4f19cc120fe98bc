"""Keep a name or a label as it was written, where Hydra or YAML would read it as a number.

Left to them, the sheet 2024_01 would become 202401, and the class 1.10 would become 1.1.
"""

import re
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf

from logitlab.config import text_keys

# A value or an element of one, which is either in quotes or runs up to Hydra's next sign.
_ELEMENT = re.compile(
    r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\[\]{}(),:\s]+(?: +[^\[\]{}(),:\s]+)*"""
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
