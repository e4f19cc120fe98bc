"""ARFF, the format of Weka and OpenML: a list of attributes, and then a row on each line."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitlab.data.formats.cells import as_frame, split_columns
from logitlab.data.formats.locator import TableLocator
from logitlab.data.formats.raw_table import DeclaredLevels, RawTable, ReadOptions, tidy
from logitlab.data.formats.text_file import joined_lines, open_text, read_lines
from logitlab.errors import UserError

PIECE_CHARACTERS = 1 << 21
_ATTRIBUTE = re.compile(r"""@attribute\s+(?:(['"])(.*?)(?<!\\)\1|([^\s{]+))""", re.IGNORECASE)
# A cell is in single quotes, in double quotes or bare. Arrow knows one kind of quote at a time.
_CELL = r"""\s*(?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([^,]*?))\s*,"""
_CELL_END = "\x1f"


def read_arff(path: Path, options: ReadOptions) -> Iterator[RawTable]:
    """Read an ARFF file a piece at a time."""
    with open_text(path, options.encoding) as file:
        declarations = _attributes(file, path.name)
        attributes = [name for name, _ in declarations]
        locator = TableLocator([attributes], path.name, ReadOptions())
        levels = {tidy(name): _nominal_levels(kind) for name, kind in declarations}
        rows_read = 0
        while text := read_lines(file, PIECE_CHARACTERS):
            lines = _data_lines(text, path.name)
            if not len(lines):
                continue
            table, irregular = split_columns(
                _without_quotes(lines),
                len(attributes),
                delimiter=_CELL_END,
                quote_char=False,
                escape_char="\\",
            )
            if irregular:
                position = min(irregular)
                raise locator.ragged(rows_read + position + 1, irregular[position].split(_CELL_END))
            numbers = rows_read + 1 + np.arange(len(table))
            rows_read += len(table)
            frame = as_frame(table.columns, locator.names, numbers)
            yield RawTable(frame, path.name, "point", levels=levels)
    if not rows_read:
        raise locator.no_rows()


def _nominal_levels(kind: str) -> DeclaredLevels:
    """Return the values of a type such as {low, high}. Any other type has none."""
    listed = re.match(r"\s*\{(.*)\}", kind)
    values = re.findall(_CELL, f"{listed[1]},") if listed else []
    return dict.fromkeys(re.sub(r"\\(.)", r"\1", "".join(parts)) for parts in values)


def _attributes(file: TextIO, source: str) -> list[tuple[str, str]]:
    """Return the name and the type of each attribute."""
    attributes = []
    for line in map(str.strip, iter(file.readline, "")):
        if attribute := _ATTRIBUTE.match(line):
            attributes.append((attribute[2] or attribute[3] or "", line[attribute.end() :]))
        elif line.lower().startswith("@data") and attributes:
            return attributes
    raise UserError(f"{source} is not ARFF: it needs @attribute lines and then a line with @data.")


def _data_lines(text: str, source: str) -> pa.Array:
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
    lines = pc.utf8_trim_whitespace(lines)
    if pc.any(pc.starts_with(lines, "{")).as_py():
        raise UserError(f"{source} is sparse ARFF, which is not supported. Save it as CSV.")
    return lines.filter(pc.match_substring_regex(lines, "^[^%]"))


def _without_quotes(lines: pa.Array) -> bytes:
    """Rewrite lines with a separator that no cell holds, so that they need no quotes."""
    lines = pc.replace_substring_regex(lines, ",?$", ",", max_replacements=1)
    lines = pc.replace_substring_regex(lines, _CELL, rf"\1\2\3{_CELL_END}")
    return joined_lines(pc.utf8_slice_codeunits(lines, 0, -1)).encode()
