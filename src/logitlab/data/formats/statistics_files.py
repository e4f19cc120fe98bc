"""Read the files of Stata, SPSS and SAS. A value that a file declares missing becomes a gap."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from logitlab.data.formats.cells import cells_of, column_names
from logitlab.data.formats.raw_table import (
    DeclaredLevels,
    RawTable,
    ReadOptions,
    match_names,
    name_key,
    rows_at_a_time,
    tidy,
)
from logitlab.errors import UserError, listing

READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
SUFFIXES = set(READERS)
# Each read of a compressed file starts again from its first row, so reads should be few.
PIECES_IN_ONE_READ = 10
# SPSS and SAS store these formats as seconds, of which there may be more than a day has.
DURATION_FORMAT = re.compile(r"(D?TIME|HHMM)[\d.]*")

Labels = dict[Any, str]  # by the code that the file stores


def estimated_cells(path: Path, options: ReadOptions) -> float:
    """Return the number of cells. Some formats do not count their rows, and take 8 bytes a cell."""
    _, metadata = _read(path, options, metadataonly=True)
    if metadata.number_rows:
        return metadata.number_rows * metadata.number_columns
    return path.stat().st_size / 8


def read_statistics_file(path: Path, options: ReadOptions) -> Iterator[RawTable]:
    """Yield the file's rows a piece at a time, with labels in place of the codes of categories."""
    _, metadata = _read(path, options, metadataonly=True)
    names = column_names(metadata.column_names, path.name)
    labels = _value_labels(path, metadata, options)
    if options.levels is None:
        categories = _fully_labelled(path, labels, options)
        notes = [_codes_note(name, labels[name]) for name in labels if name not in categories]
    else:
        categories = _labelled_in_model(labels, options.levels, options.wanted)
        notes = []

    levels = {tidy(name): _in_order_of_codes(labels[name]) for name in categories}
    durations = _durations(metadata, options)
    # pyreadstat widens these, so that the level 0.2 would be spelt 0.20000000298023224.
    narrow = [name for name, kind in metadata.readstat_variable_types.items() if kind == "float"]

    rows_before = 0
    for frame in _frames(path, metadata.column_names, options):
        if durations:  # pyreadstat makes times of day of them, and drops the whole days.
            rows = {"row_offset": rows_before, "row_limit": len(frame)}
            seconds, _ = _read(
                path, options, usecols=durations, disable_datetime_conversion=True, **rows
            )
            frame[durations] = seconds[durations]
        for name in categories:
            frame[name] = _with_labels(frame[name], labels[name])
        frame = frame.astype({name: "float32" for name in narrow if frame[name].dtype.kind == "f"})
        table = pa.Table.from_pandas(frame, preserve_index=False).rename_columns(names)
        for batch in table.to_batches(rows_at_a_time(len(names))):
            cells = cells_of(pa.table(batch), rows_before)
            yield RawTable(cells, path.name, notes=notes, levels=levels)
            rows_before += len(batch)
    if not rows_before:
        raise UserError(f"{path.name} has no rows.")


def _durations(metadata: Any, options: ReadOptions) -> list[str]:
    """Name the columns that are read as seconds. A model may know one as a category of times."""
    formats = metadata.original_variable_types
    names = [name for name in formats if DURATION_FORMAT.fullmatch(formats[name] or "")]
    of_times = [name for name, levels in (options.levels or {}).items() if ":" in "".join(levels)]
    return [name for name in names if name not in match_names(of_times, names).values()]


def _in_order_of_codes(labels: Labels) -> DeclaredLevels:
    """Sort the labels by their codes. Codes that are text come last, as the file lists them."""
    numbers = sorted(code for code in labels if not isinstance(code, str))
    levels: DeclaredLevels = {}
    for code in [*numbers, *labels]:
        levels.setdefault(labels[code], None if isinstance(code, str) else code)
    return levels


def _value_labels(path: Path, metadata: Any, options: ReadOptions) -> dict[str, Labels]:
    """Return the labels of each column that has some. SAS keeps them in a catalogue nearby."""
    label_sets = metadata.value_labels
    if path.suffix.lower() == ".sas7bdat":
        catalogues = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
        if catalogue := next(filter(Path.is_file, catalogues), None):
            with _library(catalogue) as pyreadstat:
                _, contents = pyreadstat.read_sas7bcat(catalogue, encoding=options.encoding)
            label_sets = contents.value_labels
    return {
        name: label_sets[label_set]
        for name, label_set in metadata.variable_to_label.items()
        if label_sets.get(label_set)
    }


def _fully_labelled(path: Path, labels: dict[str, Labels], options: ReadOptions) -> set[str]:
    """Return the columns in which every value has a label.

    The others are measurements or scales, such as one from 1 to 7 with labels at its two ends.
    """
    if not labels:
        return set()
    columns = set(labels)
    for frame in _frames(path, list(labels), options):
        for name in list(columns):
            if not set(frame[name].dropna().unique()) <= {"", *labels[name]}:
                columns.remove(name)
    return columns


def _labelled_in_model(
    labels: dict[str, Labels], levels: dict[str, list[str]], wanted: tuple[str, ...]
) -> set[str]:
    """Return the columns that the model knows by their labels, and those that it does not use."""
    names_in_file = match_names([*wanted, *levels], labels)
    columns = set(labels) - set(names_in_file.values())
    for model_name, name in names_in_file.items():
        known_levels = set(map(name_key, levels.get(model_name, [])))
        if known_levels & set(map(name_key, labels[name].values())):
            columns.add(name)
    return columns


def _with_labels(codes: pd.Series, labels: Labels) -> pd.Series:
    """Return each code's label, or the code as text if it has none."""
    texts = {
        code: labels.get(code) or str(code).removesuffix(".0") for code in codes.dropna().unique()
    }
    return codes.map(texts).astype("str")


def _codes_note(name: str, labels: Labels) -> str:
    examples = listing(f"{str(code).removesuffix('.0')} = {text}" for code, text in labels.items())
    return f'"{name}" has labels for only some values ({examples}), so its codes were read.'


def _frames(path: Path, columns: list[str], options: ReadOptions) -> Iterator[pd.DataFrame]:
    size = PIECES_IN_ONE_READ * rows_at_a_time(len(columns))
    offset = 0
    while True:
        frame, _ = _read(path, options, usecols=columns, row_offset=offset, row_limit=size)
        if len(frame):
            yield frame
        if len(frame) < size:
            return
        offset += size


def _read(path: Path, options: ReadOptions, **arguments: Any) -> tuple[pd.DataFrame, Any]:
    reader = READERS[path.suffix.lower()]
    if reader != "read_por":  # That format has one encoding only.
        arguments["encoding"] = options.encoding
    with _library(path) as pyreadstat:
        return getattr(pyreadstat, reader)(path, **arguments)


@contextmanager
def _library(path: Path) -> Iterator[Any]:
    """Give pyreadstat, and explain its errors as faults of this file."""
    import pyreadstat  # Other formats need not wait for it.

    try:
        yield pyreadstat
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise UserError(
            f"{path.name} cannot be read as a Stata, SPSS or SAS file: {error}. "
            "Save it again or, if its text is the cause, set data.encoding."
        ) from None
