"""Decide each column's type from its cells, and write down every decision.

What the user set always wins, and next what the file declares. Otherwise a column is the first of
these that fits it: numbers, dates, free text, an identifier, or a category.
"""

import re
from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from logitlab.data import identifiers
from logitlab.data.dates import infer_date_format, look_like_dates
from logitlab.data.labels import as_text, missing_among_numbers
from logitlab.data.levels import infer_category
from logitlab.data.measurements import Measurements, read_measurements, read_plain_columns
from logitlab.data.read_log import ReadLog
from logitlab.data.schema import Column
from logitlab.data.training_file import TrainingFile
from logitlab.errors import UserError, counted, quoted

MOST_LEVELS = 50_000
FEWEST_PIXELS = 16  # an image of four by four
SMALLEST_SHARE_OF_DATES = 0.9
# A column with one value is constant, unless more gaps than this make it a tick box.
MOST_GAPS_IN_A_CONSTANT = 0.05
# A column with no name and no more cells than this holds what spilled over from its neighbour.
LARGEST_SHARE_OF_SPILLS = 0.05
# Free text has this many words in a cell on average. The only predictor needs fewer.
WORDS_OF_TEXT = 5
WORDS_OF_ONLY_TEXT = 1.5
MOST_STOCK_PHRASES = 50  # Up to this many long cells, if they recur, are a category's levels.

_PIXEL = re.compile(r"(pixel|pix|px)[ _]?\d+(_\d+)?|\d+x\d+", re.IGNORECASE)
_UNNAMED = re.compile(r"(column|unnamed:?)[ _]?\d+", re.IGNORECASE)

Guess = Column | str  # a predictor, or what the column is instead


def infer_columns(file: TrainingFile) -> list[Column]:
    """Decide each predictor's type and format, and note every decision in the file's log."""
    data = file.data
    names = _candidates(file)
    set_aside = {name: "unnamed and nearly empty" for name in names if _is_spill(file, name)}
    names = [name for name in names if name not in set_aside]
    are_pixels = data.pixels
    if are_pixels is None:
        are_pixels = sum(bool(_PIXEL.fullmatch(name)) for name in names) >= FEWEST_PIXELS

    plain_columns = read_plain_columns(file, names)
    columns = []
    for name in names:
        guess = _guess(file, name, plain_columns.get(name), are_pixels, is_only=len(names) == 1)
        if isinstance(guess, str):
            set_aside[name] = guess
        elif name in data.missing_in:
            columns.append(guess.model_copy(update={"missing": data.missing_in[name]}))
        else:
            columns.append(guess)
    file.read_log.set_aside = set_aside
    _note_guesses(file, columns)
    return columns


def infer_source(file: TrainingFile, name: str) -> Column:
    """Decide the type of a column that is no predictor, for the user's functions to read."""
    column = _guess_source(file, name)
    return column.model_copy(update={"missing": file.data.missing_in.get(name, [])})


def infer_offset(file: TrainingFile, name: str, classes: list[str]) -> Column:
    """Decide how the offset is written. Unlike a predictor, it may be constant."""
    if len(classes) > 2:
        raise UserError(
            f'data.offset is for two classes, and data.target "{file.data.target}" has '
            f"{len(classes)}. Name the event in data.positive, or set data.offset=null."
        )
    if file.data.special.get(name):
        raise UserError(f'data.special cannot use "{name}", which is data.offset.')
    column = infer_source(file, name)
    if column.kind != "number":
        raise UserError(
            f"{file.where(name)} is read as a {column.kind} column, and data.offset needs numbers: "
            "log-odds. If it holds them, list it in data.numeric."
        )
    return column


def infer_grouping(file: TrainingFile, name: str) -> Guess:
    """Decide the type of a column that groups the rows, or say what it is instead."""
    guess = _guess(file, name, None, are_pixels=False, is_only=False)
    if guess == "a date":
        guess = _date(file, name)
    elif guess == "constant":
        guess = Column(name=name, kind="category")
    if isinstance(guess, str):
        return guess
    if guess.kind == "text":
        return "free text"
    return guess.model_copy(update={"missing": file.data.missing_in.get(name, [])})


def _guess_source(file: TrainingFile, name: str) -> Column:
    """Set nothing aside: a constant keeps its type, and an identifier is a number or text."""
    data = file.data
    text = Column(name=name, kind="text")
    if name in data.text:
        return text
    if name not in data.categorical and name not in data.reference:
        if measurements := read_measurements(file, name, None, may_be_codes=True):
            is_flag = bool(pd.Series(measurements.numbers.values).dropna().isin([0, 1]).all())
            return _number(file, name, measurements, is_flag)
        sample = file.sample(name)
        if look_like_dates(sample).mean() >= SMALLEST_SHARE_OF_DATES:
            return _date(file, name)
        if identifiers.is_identifier(file, name):
            return text
    guess = infer_category(file, name)
    return text if isinstance(guess, str) else guess


def _candidates(file: TrainingFile) -> list[str]:
    data = file.data
    taken = {data.target, data.weight, data.trials, data.offset, data.group, *data.exclude}
    if not data.features:
        taken.add(data.time)
        taken.update({data.strata} - {*data.categorical, *data.numeric})
    return [name for name in data.features or file.cells.frame if name not in taken]


def _is_asked_for(file: TrainingFile, name: str) -> bool:
    """Say whether a setting makes the column a predictor, so that no guess may set it aside."""
    data = file.data
    settings = (data.features or [], data.numeric, data.categorical, data.text, data.reference)
    return any(name in names for names in settings)


def _is_spill(file: TrainingFile, name: str) -> bool:
    if not file.data.header or not _UNNAMED.fullmatch(name) or _is_asked_for(file, name):
        return False
    return bool((as_text(file.cells.frame[name]) != "").mean() <= LARGEST_SHARE_OF_SPILLS)


def _guess(
    file: TrainingFile, name: str, plain: Measurements | None, are_pixels: bool, is_only: bool
) -> Guess:
    data = file.data
    if name in data.text:
        return Column(name=name, kind="text")
    if name in data.categorical or name in data.reference:
        return category_of(file, name)
    if _is_declared_category(file, name):
        return _identifier_or_category(file, name)
    measurements = read_measurements(file, name, plain, may_be_codes=not are_pixels)
    if measurements is None:
        return _guess_among_words(file, name, is_only)
    values = measurements.numbers.values
    if np.isnan(values).any():
        values = values[~np.isnan(values)]
    if not len(values):
        return "empty"
    if are_pixels and name not in data.numeric:
        file.parsed[name] = measurements.numbers
        return Column(name=name, kind="pixel", **vars(measurements.written))

    if values.min() == values.max() and not measurements.numbers.stray.any():
        gaps = 1 - len(values) / len(file.cells.frame)
        if gaps <= MOST_GAPS_IN_A_CONSTANT or name in data.numeric:
            return "constant"
        return category_of(file, name)
    are_whole = bool((values == values.round()).all())
    if are_whole and not _is_asked_for(file, name):
        if identifiers.counts_rows(name, values) and not is_only:
            return identifiers.ROW_NUMBER
        has_only_digits = not measurements.remarks  # Units and separators show an amount.
        is_long_code = has_only_digits and identifiers.is_long_code(name, values)
        if is_long_code or identifiers.is_code(name, values):
            return _identifier_or_category(file, name)
    is_flag = are_whole and values.min() >= 0 and values.max() <= 1
    return _number(file, name, measurements, bool(is_flag))


def _is_declared_category(file: TrainingFile, name: str) -> bool:
    """Say whether the file lists the column's levels. A column of 0 and 1 serves as it is."""
    levels = file.cells.levels.get(name, {})
    return name not in file.data.numeric and not levels.keys() <= {"0", "1"}


def _number(file: TrainingFile, name: str, measurements: Measurements, is_flag: bool) -> Column:
    if measurements.remarks:
        message = f'In column "{name}", {" and ".join(measurements.remarks)}.'
        file.read_log.note("data_quality", [name], message)
    # Among 0 and 1, a stray cell may be TRUE, which only the finished format can read.
    if not (is_flag and measurements.numbers.stray.any()):
        file.parsed[name] = measurements.numbers
    written = replace(measurements.written, is_flag=is_flag)
    return Column(name=name, kind="number", **vars(written))


def _guess_among_words(file: TrainingFile, name: str, is_only: bool) -> Guess:
    sample = file.sample(name)
    if sample.empty:
        return category_of(file, name)
    if look_like_dates(sample).mean() >= SMALLEST_SHARE_OF_DATES:
        return _date(file, name) if _is_asked_for(file, name) else "a date"
    if _is_free_text(sample, is_only) and not identifiers.is_personal(name):
        return Column(name=name, kind="text")
    return _identifier_or_category(file, name)


def _date(file: TrainingFile, name: str) -> Column:
    text = as_text(file.cells.frame[name])
    dates = text[~missing_among_numbers(text, file.missing(name))]
    return Column(name=name, kind="date", **asdict(infer_date_format(dates, file.data.dayfirst)))


def _is_free_text(sample: pd.Series, is_only: bool) -> bool:
    if sample.nunique() <= min(len(sample) / 2, MOST_STOCK_PHRASES):
        return False
    fewest_words = WORDS_OF_ONLY_TEXT if is_only else WORDS_OF_TEXT
    return bool(sample.str.count(r"\S+").mean() >= fewest_words)


def _identifier_or_category(file: TrainingFile, name: str) -> Guess:
    if _is_asked_for(file, name):
        return category_of(file, name)
    if identifiers.is_identifier(file, name):
        are_times = file.sample(name).str.fullmatch(r"\d+(:\d\d){1,2}( ?[AaPp][Mm])?").all()
        return "a time" if are_times else identifiers.IDENTIFIER
    if identifiers.is_personal_detail(file, name):
        return identifiers.PERSONAL_DETAIL
    return category_of(file, name)


def category_of(file: TrainingFile, name: str) -> Guess:
    """Describe a column as a category, unless it has too many levels."""
    distinct = len(file.spellings(name))
    if distinct > MOST_LEVELS:
        raise UserError(
            f"{file.where(name)} has {distinct:,} levels, and the limit is {MOST_LEVELS:,}. "
            "Add it to data.exclude, data.text or data.group."
        )
    return infer_category(file, name)


def _note_set_aside(read_log: ReadLog, reasons: dict[str, str]) -> None:
    """Write one notice for each reason why columns are set aside."""
    for reason in dict.fromkeys(reasons.values()):
        names = [name for name in reasons if reasons[name] == reason]
        read_log.note("data_quality", names, f"Set aside as {reason}: {quoted(names)}.")


def _note_guesses(file: TrainingFile, columns: list[Column]) -> None:
    read_log = file.read_log
    _note_set_aside(read_log, read_log.set_aside)
    declared = {*file.data.categorical, *file.data.text}
    guessed = [column for column in columns if column.name not in declared]
    for kind, words in ("category", "categories"), ("text", "free text"):
        if names := [column.name for column in guessed if column.kind == kind]:
            read_log.note("data_quality", names, f"Taken for {words}: {quoted(names)}.")
    pixels = sum(column.kind == "pixel" for column in columns)
    if pixels and file.data.pixels is None:
        message = f"Taken for pixels, on one scale: {counted(pixels, 'column')}."
        read_log.note("data_quality", [], message)
