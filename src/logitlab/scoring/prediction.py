"""These functions score rows with a frozen model, and flag those about which it has to guess."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from logitlab.arrays import Floats, Ints
from logitlab.data.derived import as_days
from logitlab.data.formats.cells import TEXT
from logitlab.data.formats.raw_table import RawTable, ReadOptions, match_names
from logitlab.data.numbers import Numbers
from logitlab.data.parse import Typed, parse_predictors
from logitlab.data.schema import Schema
from logitlab.features.flags import IMPUTED, NO_OFFSET, UNREADABLE, Flag, TrainingRange, imputed
from logitlab.model.strategies import decide
from logitlab.scoring.model import Model
from logitlab.scoring.reasons import Reasons
from logitlab.scoring.refusals import BlankColumns, OtherDecimalMark, UnreadableCells

FLAG_SEPARATOR = "; "
NO_FLAGS = pa.scalar("", pa.large_string())


def reading_for(model: Model, options: ReadOptions) -> ReadOptions:
    """Add the model's columns to the options, so that the reader can find the table's header."""
    wanted = tuple(column.name for column in model.data.inputs)
    levels = {column.name: column.levels for column in model.data.inputs}
    levels[model.data.target] = [*model.data.classes, *model.data.others]
    return replace(
        options,
        wanted=wanted,
        label=model.data.target,
        levels=levels,
        width=model.data.width,
        for_scoring=True,
    )


def typed_pieces(
    model: Model, pieces: Iterable[RawTable], parsed: Mapping[str, Numbers] | None = None
) -> Iterator[tuple[RawTable, Typed]]:
    """Give each piece of a file with the model's columns, read as they were in training.

    A column that is mostly unreadable or wholly blank is refused after the last piece, so publish
    nothing before then. With a single piece, `parsed` may hold its numbers that are already read.
    """
    unreadable = UnreadableCells(model.data)
    blank = BlankColumns(model)
    other_mark = OtherDecimalMark(model)
    for cells in pieces:
        typed = parse_predictors(model.data, cells, parsed)
        other_mark.require_no_doubt(cells, typed)
        gap_counts = typed.gap_counts()
        unreadable.add(typed, gap_counts, cells.source)
        blank.add(typed, gap_counts, cells.source)
        yield cells, typed
    unreadable.require_few()
    blank.require_none()


def typed_for(model: Model, cells: RawTable, parsed: Mapping[str, Numbers] | None = None) -> Typed:
    """Read the model's columns from a table that is all in one piece."""
    [(_, typed)] = typed_pieces(model, [cells], parsed)
    return typed


def needed_columns(model: Model, frame: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the frame's columns that the model reads, and how the frame spells each name."""
    names = frame.columns.tolist()
    given_names = match_names((column.name for column in model.data.inputs), names)
    needed = set(given_names.values())
    if len(names) > len(needed):
        frame = frame.take([i for i, name in enumerate(names) if name in needed], axis=1)
    return frame, given_names


def score(
    model: Model, typed: Typed, index: pd.Index | None = None, reasons: Reasons | None = None
) -> pd.DataFrame:
    """Return the columns `prediction`, `probability_<class>` and `flags`, and then any reasons.

    A scorecard's `score` stands before `flags`. Without an `index`, the rows keep their numbers.
    A row without its offset has only its flags.
    """
    with np.errstate(over="ignore", invalid="ignore"):  # a cell may be absurdly large
        if reasons:
            all_terms = reasons.recipe.matrix(typed.features)
            X = model.recipe.without_dropped(all_terms)
        else:
            X = model.recipe.matrix(typed.features)
        log_p = model.log_probabilities_of_matrix(X)
        predicted_classes = decide(np.exp(log_p), model.threshold)
        texts = {"flags": _joined(all_flags(model, typed), len(predicted_classes))}
        if reasons:
            texts |= reasons.of(all_terms, predicted_classes)
    row_labels = typed.features.index if index is None else index
    scores = _as_frame(model, predicted_classes, log_p, texts, row_labels)
    if offset := model.data.offset:
        lacks_offset = typed.features[offset.name].isna().to_numpy()
        scores.loc[lacks_offset, scores.columns != "flags"] = np.nan
    return scores


def with_nulls(scores: pd.DataFrame) -> pd.DataFrame:
    """Put None in the cells of a row that gets no score, because JSON has no NaN."""
    if not scores["prediction"].hasnans:
        return scores
    return scores.astype(object).where(scores.notna(), None)


def no_scores(model: Model, reasons: Reasons | None) -> pd.DataFrame:
    """Return the columns of `score` with no rows."""
    headings = ["flags", *reasons.headings] if reasons else ["flags"]
    texts = dict.fromkeys(headings, pa.array([], pa.large_string()))
    log_p = np.empty((len(model.data.classes), 0))
    return _as_frame(model, np.empty(0, int), log_p, texts, pd.RangeIndex(0))


def _as_frame(
    model: Model,
    predicted_classes: Ints,
    log_p: Floats,
    texts: dict[str, pa.Array],
    index: pd.Index,
) -> pd.DataFrame:
    classes = model.data.classes
    predictions = pa.array(classes, pa.large_string()).take(predicted_classes)
    scores: dict[str, Any] = {"prediction": pd.arrays.ArrowStringArray(predictions, dtype=TEXT)}
    for label, of_class in zip(classes, np.exp(log_p), strict=True):
        scores[f"probability_{label}"] = of_class
    if model.scorecard:
        scores["score"] = model.scorecard.scores(log_p[1] - log_p[0])
    for heading, cells in texts.items():
        scores[heading] = pd.arrays.ArrowStringArray(cells, dtype=TEXT)
    return pd.DataFrame(scores, index, copy=False)


def all_flags(model: Model, typed: Typed) -> Iterator[Flag]:
    """Give the flags of the model's steps, of the sources, and of the unreadable cells."""
    offset = model.data.offset
    for flag in model.recipe.flags(typed.features):
        lacks_offset = offset and (flag.problem, flag.column) == (IMPUTED, offset.name)
        yield replace(flag, problem=NO_OFFSET) if lacks_offset else flag
    if typed.sources is not None:
        yield from _source_flags(model.data, typed.sources)
    for name, strays in typed.strays.items():
        rows = typed.features.index.isin(strays.index)
        yield Flag(UNREADABLE, name, rows, strays.to_numpy(object))


def _source_flags(schema: Schema, sources: pd.DataFrame) -> Iterator[Flag]:
    """Flag the gaps, the unknown levels and the values far outside the training range."""
    for column, summary in schema.summarised_sources:
        values = sources[column.name]
        is_gap = values.isna().to_numpy()
        yield imputed(column.name, is_gap)
        if summary.range:
            numbers = as_days(values) if column.kind == "date" else values.to_numpy()
            low, high = summary.range
            yield TrainingRange(low=low, high=high).flag(column.name, numbers)
        elif summary.unknown_level:
            is_unknown = ~is_gap & ~values.isin(column.levels).to_numpy()
            cells = values[is_unknown].to_numpy(object)
            yield Flag(summary.unknown_level, column.name, is_unknown, cells)


def _joined(flags: Iterable[Flag], row_count: int) -> pa.Array:
    """Join each row's flags into one text, which is empty if the row has none."""
    positions = []
    texts = []
    for flag in flags:
        if flag.rows.any():
            positions.append(np.flatnonzero(flag.rows))
            texts.append(_text_for_each_row(flag))
    if not positions:
        return pa.repeat(NO_FLAGS, row_count)
    rows = np.concatenate(positions)
    texts_by_row = pa.concat_arrays(texts).take(np.argsort(rows, kind="stable"))
    row_starts = np.append(0, np.bincount(rows, minlength=row_count).cumsum())
    lists = pa.LargeListArray.from_arrays(row_starts, texts_by_row)
    return pc.binary_join(lists, pa.scalar(FLAG_SEPARATOR, pa.large_string()))


def _text_for_each_row(flag: Flag) -> pa.Array:
    text = flag.text
    if isinstance(text, str):
        return pa.repeat(pa.scalar(text, pa.large_string()), int(flag.rows.sum()))
    return pa.array(text, pa.large_string())
