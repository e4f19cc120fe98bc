"""Decide whether a column holds numbers, and read them if it does.

This weighs the evidence that `number_formats.py` gathers against the user's settings.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from logitlab.arrays import Floats
from logitlab.data.formats.raw_table import cell_error
from logitlab.data.formats.threads import map_in_threads
from logitlab.data.labels import as_text
from logitlab.data.number_formats import (
    FEWEST_CELLS,
    LARGEST_SHARE_OF_SLIPS,
    MAGNITUDES,
    MOST_STEPS_OF_A_SCALE,
    SMALLEST_SHARE_OF_CODES,
    are_codes,
    are_lists,
    infer_number_format,
    is_remark,
    plain_formats,
    refuse_mixed_forms,
    refuse_two_scales,
)
from logitlab.data.numbers import (
    ABOVE,
    BELOW,
    NumberFormat,
    Numbers,
    Reading,
    batches,
    bound_limits,
    end_to_end,
    normalised,
    parse_number_columns,
    parse_numbers,
)
from logitlab.data.training_file import TrainingFile
from logitlab.errors import UserError, counted, overrides_adding, quoted

# With more different numbers than this, and no more different words, the words are stray text.
# With fewer, as in 0, 1, 2 and "3+", all are levels of a category.
MOST_LEVELS_AMONG_NUMBERS = 10
FEWEST_BOUNDS = 2  # A single cell is no evidence.
# These say that a value is beyond a limit, so the median would be the wrong value for them.
_BEYOND_A_LIMIT = r"[<>≤≥].*|b[dq]l|blo?q|l?lo[dq]|(not |non-?|un)detect(ed|able)?|below .*"
# People write these both for a zero and for a gap.
_ZERO_OR_GAP = "none|nil|no|never|nothing|zero|[$€£]? *(--?|\N{EN DASH}|\N{EM DASH})"
# Zero is within reach of a column whose least value is no more than this share of its median.
NEAR_ZERO = 1 / 3
# A word in this share of the rows may mean zero even so, as with a dose that many never get.
LARGE_SHARE = 0.25
# With fewer zeros than this for each such word, the column has no other way to write zero.
ZEROS_A_WORD = 0.1


@dataclass(frozen=True)
class Measurements:
    """A column's numbers, and how they are written."""

    numbers: Numbers
    written: NumberFormat
    remarks: list[str]  # each decision that the user should be told of


def read_plain_columns(file: TrainingFile, names: list[str]) -> dict[str, Measurements]:
    """Read all at once the columns whose sampled cells are plain numbers, as most columns are."""
    sample = file.spread_rows
    decimal = file.decimal

    def formats_of(batch: list[str]) -> dict[str, NumberFormat | None]:
        cells = end_to_end(sample, batch)
        formats = plain_formats(cells, len(batch), decimal, bool(file.cells.decimal))
        return dict(zip(batch, formats, strict=True))

    readings = {}
    for formats in map_in_threads(formats_of, batches(sample, dict.fromkeys(names))):
        for name, written in formats.items():
            if written:
                readings[name] = Reading(written, tuple(file.missing(name)))
    parsed = parse_number_columns(file.cells.frame, readings)
    return {name: Measurements(parsed[name], readings[name].written, []) for name in parsed}


def read_measurements(
    file: TrainingFile, name: str, plain: Measurements | None, may_be_codes: bool
) -> Measurements | None:
    """Read a column as numbers. Return None if it holds something else.

    `plain` is what `read_plain_columns` gave for this column, if anything.
    """
    zeros = file.zeros(name)
    is_plain = plain is not None
    if plain and not zeros and not plain.numbers.stray.any():
        return plain
    cells = file.cells.frame[name]
    written = plain.written if plain else _format_of_numbers(file, name, may_be_codes)
    if written is None:
        return None

    written = replace(written, zeros=zeros)
    if plain and not zeros:
        numbers = plain.numbers
    else:
        numbers = parse_numbers(cells, written, file.missing(name))
    # In a column that is nearly all gaps, the sample may have missed the words.
    is_mostly_stray = numbers.stray.sum() > np.isfinite(numbers.values).sum()
    if is_plain and is_mostly_stray and name not in file.data.numeric:
        return None
    remarks = [] if is_plain else _remarks_on_format(file.spread_rows[name], written)
    if numbers.stray.any():
        with_bounds = _with_bounds(cells, numbers, written)
        if with_bounds != written:
            written = with_bounds
            strays_before = numbers.stray.sum()
            numbers = parse_numbers(cells, written, file.missing(name))
            bounds = counted(strays_before - numbers.stray.sum(), "cell")
            remarks.append(f"{bounds} hold a bound (< or >) and are read as the limit itself")
        _refuse_unknown_limits(file, name, as_text(cells[numbers.stray]).str.strip())
    _refuse_zero_or_gap(file, name, numbers.values)
    return Measurements(numbers, written, remarks)


def _format_of_numbers(file: TrainingFile, name: str, may_be_codes: bool) -> NumberFormat | None:
    """Judge a sample of a column that is not all plain numbers."""
    is_asked = name in file.data.numeric
    sample = file.sample(name)
    if sample.empty:
        has_words = as_text(file.cells.frame[name]).str.contains("[A-Za-z]").any()
        return None if has_words and not is_asked else NumberFormat()
    if sample.nunique() > MOST_LEVELS_AMONG_NUMBERS:
        sample = sample[~sample.str.lower().str.fullmatch(_ZERO_OR_GAP)]
    if not is_asked:
        has_digits = sample.str.contains(r"\d") | sample.str.lower().str.fullmatch(_BEYOND_A_LIMIT)
        if has_digits.mean() < 0.5:
            return None
        if may_be_codes and are_codes(sample, file.where(name)):
            return None
        if _lists_options(file, name, sample):
            return None

    cells = file.spread_rows[name].loc[sample.index]
    written = infer_number_format(cells, file.decimal, bool(file.cells.decimal))
    numbers = parse_numbers(cells, written, file.missing(name))
    are_numbers = is_asked or _are_mostly_numbers(sample, numbers)
    are_varied = pd.Series(numbers.values).nunique() > MOST_LEVELS_AMONG_NUMBERS
    if are_numbers or are_varied or sample.nunique() > MOST_STEPS_OF_A_SCALE:
        refuse_mixed_forms(sample, sample[numbers.stray], file.where(name))
    if not are_numbers:
        return None
    if written.unit:
        text = normalised(sample)
        if not is_asked and _are_levels(text, written.unit):
            return None
        if is_remark(text, written.unit):
            return replace(written, unit="")  # so that the check of stray text finds those cells
        refuse_two_scales(text, numbers.values, written.unit, file.where(name), is_asked)
    if written.unit in MAGNITUDES:
        return replace(written, needs_unit=True)  # Beside 62k, a bare 56000 is not 56000k.
    return written


def _lists_options(file: TrainingFile, name: str, sample: pd.Series) -> bool:
    """Say whether "1,3" lists two options. Where a comma may well mark decimals, ask."""
    if not are_lists(sample):
        return False
    is_no_number = sample.str.contains(", |,.*,").any()
    if is_no_number or file.decimal == "point":
        return True
    if file.cells.decimal == "comma":
        return False
    example = sample[sample.str.contains(",")].iloc[0]
    raise cell_error(
        file.where(name),
        f'{file.where(name)} has "{example}", which may be a number or a list of options. '
        "Add the column to data.numeric or to data.categorical.",
    )


def _refuse_zero_or_gap(file: TrainingFile, name: str, values: Floats) -> None:
    """Stop at a word such as "none" in a column that could hold zeros, and has next to none."""
    is_gap = np.isnan(values)
    known = values[~is_gap]
    if not is_gap.any() or not len(known) or known.min() == known.max():  # as in a tick box
        return
    gaps = as_text(file.cells.frame[name][is_gap]).str.strip()
    declared = [token.lower() for token in file.missing(name)]
    words = gaps[gaps.str.lower().str.fullmatch(_ZERO_OR_GAP) & ~gaps.str.lower().isin(declared)]
    fewest = max(FEWEST_CELLS, SMALLEST_SHARE_OF_CODES * len(values))
    if len(words) < fewest or (known == 0).sum() >= ZEROS_A_WORD * len(words):
        return
    counts = words.value_counts()
    starts_at_one = known.min() == 1 and (known == known.round()).all()
    is_near_zero = starts_at_one or known.min() <= NEAR_ZERO * np.median(np.abs(known))
    if not is_near_zero and counts.iloc[0] < LARGE_SHARE * len(values):
        return
    tokens = counts.index.tolist()
    as_zero = overrides_adding("data.zero_in", file.data.zero_in, {name: tokens})[name]
    as_missing = overrides_adding("data.missing_in", file.data.missing_in, {name: tokens})[name]
    raise UserError(
        f"{file.where(name)} has {quoted(tokens)} in {counted(len(words), 'row')}, and 0 in "
        f"{(known == 0).sum() or 'no row'}.\nIf that means zero, set {as_zero}.\n"
        f"If it means missing, set {as_missing}."
    )


def _are_mostly_numbers(sample: pd.Series, numbers: Numbers) -> bool:
    if numbers.stray.mean() <= LARGEST_SHARE_OF_SLIPS:
        return True
    if pd.Series(numbers.values).nunique() <= MOST_LEVELS_AMONG_NUMBERS:
        return False
    strays = sample[numbers.stray]
    words = strays[~strays.str.lower().str.fullmatch(_BEYOND_A_LIMIT)]
    return len(words) <= len(sample) / 2 and words.nunique() <= MOST_LEVELS_AMONG_NUMBERS


def _are_levels(text: pd.Series, unit: str) -> bool:
    """Say whether the words that pass for a unit only mark a level, as in 1, 2 and "3 or more"."""
    is_bare = ~text.str.contains(unit, regex=False) & text.str.contains("[1-9]")
    return bool(is_bare.any()) and text.nunique() <= MOST_LEVELS_AMONG_NUMBERS


def _with_bounds(cells: pd.Series, numbers: Numbers, written: NumberFormat) -> NumberFormat:
    """Allow bounds such as <3 and >90, if they recur and lie on their own side of the median."""
    values = numbers.values[np.isfinite(numbers.values)]
    if not len(values):
        return written
    median = np.median(values)
    strays = normalised(as_text(cells[numbers.stray]))
    low_limits = bound_limits(strays, BELOW, written)
    low_limits = low_limits[low_limits <= median]
    if len(low_limits) >= FEWEST_BOUNDS:
        written = replace(written, below=float(low_limits.max()))
    high_limits = bound_limits(strays, ABOVE, written)
    high_limits = high_limits[high_limits >= median]
    if len(high_limits) >= FEWEST_BOUNDS:
        written = replace(written, above=float(high_limits.min()))
    return written


def _refuse_unknown_limits(file: TrainingFile, name: str, strays: pd.Series) -> None:
    beyond = strays[strays.str.lower().str.fullmatch(_BEYOND_A_LIMIT)]
    if len(beyond) < FEWEST_BOUNDS:
        return
    token = beyond.mode().iloc[0]
    setting = overrides_adding("data.missing_in", file.data.missing_in, {name: [token]})[name]
    raise cell_error(
        file.where(name),
        f'{file.where(name)} has "{token}" in row {beyond.index[beyond == token][0]}, which '
        "stands for a value beyond some limit. Write a number there, or a bound such as <3 that "
        f"lies at the end of the other values. If it does mean missing, set {setting}.",
    )


def _remarks_on_format(cells: pd.Series, written: NumberFormat) -> list[str]:
    """Show how one cell was read, if its marks took a decision, and name the unit."""
    remarks = []
    text = as_text(cells)
    examples = cells[text.str.contains("[.,]" if written.decimal == "comma" else ",")]
    values = parse_numbers(examples, written).values
    if np.isfinite(values).any():
        first = np.isfinite(values).argmax()
        remarks.append(f"{str(examples.iloc[first]).strip()} is read as {values[first]:.15g}")
    if written.unit:
        remarks.append(f'"{written.unit}" is taken for a unit')
    return remarks
