"""Read numbers as people write them, in a format that is already known.

Examples are 1,234.5 and 1.234,5 and (12) and 12 kg. A cell's value depends on that cell and the
format alone. `number_formats.py` finds the format, in training.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from logitlab.arrays import Floats, Mask
from logitlab.data.formats.cells import TEXT, bytes_of
from logitlab.data.formats.raw_table import MISSING_AMONG_NUMBERS, Decimal, MixedCells
from logitlab.data.formats.threads import map_in_threads
from logitlab.data.labels import FLAG_DIGITS, as_text, label_key, missing_among_numbers

_EXPONENT = r"([eE][+-]?[0-9]+)?"
# Commas group by threes or, as in India, by twos before the last three.
WITH_POINT = (
    r"[+-]?(([1-9][0-9]{0,2}(,[0-9]{3})+|[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}|[0-9]+)(\.[0-9]*)?"
    rf"|\.[0-9]+){_EXPONENT}"
)
WITH_COMMA = rf"[+-]?(([1-9][0-9]{{0,2}}(\.[0-9]{{3}})+|[0-9]+)(,[0-9]*)?|,[0-9]+){_EXPONENT}"
_PLAIN = rf"^-?[0-9]+(\.[0-9]+)?{_EXPONENT}$"
# These match the start of <3 and the ends of >90 and 90+.
BELOW = "^(?:<=?|\N{LESS-THAN OR EQUAL TO}) ?"
ABOVE = "^(?:>=?|\N{GREATER-THAN OR EQUAL TO}) ?|[+]$"
_GAP = "[ '\N{RIGHT SINGLE QUOTATION MARK}]"  # marks that can only group thousands
# The commonest spellings of a gap are found without changing the case of every cell.
_USUAL_GAPS = sorted({"NA", "N/A", "NaN", "NULL", "None", *MISSING_AMONG_NUMBERS})
_IS_USUAL_GAP = pc.SetLookupOptions(pa.array(_USUAL_GAPS, pa.large_string()))
_NO_TEXT = pa.scalar(None, pa.large_string())

CELLS_IN_A_BATCH = 200_000  # These outweigh the cost of a call, and still fit the cache.
LONG_COLUMN = 10_000  # With so many rows, copying a column costs more than a call for it.

# One mark before the last three digits may start the decimals, or may group the thousands.
HAS_TWO_READINGS = r"^[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}([^0-9.,eE][^.,]*|[eE][^0-9+-]*)?$"
# A reading is ruled out if it is this many times smaller or larger than every training value.
IMPLAUSIBLE_FACTOR = 10


@dataclass(frozen=True)
class NumberFormat:
    """How the numbers of one column are written."""

    decimal: Decimal = "point"
    # Whether the other mark groups thousands. If it does not, as in a column of 12.5 and 7.25,
    # then 12,5 has one reading and is accepted, while 1,250 has two and is not.
    groups_thousands: bool = True
    unit: str = ""
    # Among percentages, a bare 0.5 may be 0.5% or 50%.
    needs_unit: bool = False
    # In a column of 0 and 1, TRUE is 1 and FALSE is 0.
    is_flag: bool = False
    # A bound is read as its limit: <3 if 3 is at most `below`, and >90 if 90 is at least `above`.
    below: float | None = None
    above: float | None = None
    # These words are read as 0. They are in lower case.
    zeros: tuple[str, ...] = ()
    # Only if the decimal mark is not known: the training values that stand in for it.
    training_quantiles: tuple[float, ...] | None = None


@dataclass(frozen=True)
class Numbers:
    """The numbers of one column, and the cells that are neither numbers nor missing."""

    values: Floats  # NaN where there is no number
    stray: Mask


def parse_numbers(cells: pd.Series, written: NumberFormat, missing: Sequence[str] = ()) -> Numbers:
    """Read a column's cells. A number that the file stores as such has no decimal mark to read."""
    if cells.dtype.kind in "iuf":
        is_float = cells.dtype == np.float64
        values = cells.to_numpy() if is_float else cells.to_numpy(float, na_value=np.nan)
        stray = _stray_among_stored(values, written, missing)
    elif cells.dtype == object:
        values, stray = _parse_mixed(MixedCells.of(cells), written, missing)
    else:
        values, stray = _parse_text(cells, written, missing)
    if written.zeros:
        is_zero = as_text(cells).str.strip().str.lower().isin(written.zeros).to_numpy()
        values, stray = np.where(is_zero, 0.0, values), stray & ~is_zero
    is_unusable = stray | np.isinf(values)
    if missing:
        codes = _codes(tuple(missing), written.decimal)
        is_code = np.isin(values, codes.astype(np.float32) if cells.dtype == np.float32 else codes)
        is_unusable |= is_code
        stray = stray & ~is_code
    if is_unusable.any():
        values = np.where(is_unusable, np.nan, values)
    return Numbers(values, stray)


def without_unit(text: pd.Series, unit: str) -> pd.Series:
    """Remove the unit from before or after each number, as in -$12, (12 kg) and 12%."""
    if not unit:
        return text
    unit = re.sub(r"([^\w ])", lambda sign: re.escape(sign[0]), unit)
    before = text.str.replace(rf"^([-+(\x{{2212}}]?) ?{unit} ?", r"\1", regex=True)
    return before.where(before != text, text.str.replace(rf" ?{unit}(\)?)$", r"\1", regex=True))


def normalised(text: pd.Series) -> pd.Series:
    """Give wide digits and special spaces their ordinary forms, so that patterns match them."""
    unusual = text.str.contains(r"[^\x00-\x7f]")
    # The ordinary form of a power or a fraction would run into the digits before it.
    unusual &= ~text.str.contains("[0-9][\u00b2\u00b3\u00b9\u00bc-\u00be\u2070-\u2189]")
    if unusual.any():
        text = text.mask(unusual, text[unusual].str.normalize("NFKC"))
    return text.str.strip()


def without_ornaments(text: pd.Series) -> pd.Series:
    """Remove spaces between thousands, and write (12), 12- and - 12 as -12."""
    text = text.str.strip().str.replace("[\N{MINUS SIGN}\N{EN DASH}]", "-", regex=True)
    spaced = text.str.fullmatch(rf"[(+-]?[0-9]{{1,3}}({_GAP}[0-9]{{3}})+([.,][0-9]+)?[)-]?")
    text = text.mask(spaced, text.str.replace(_GAP, "", regex=True))
    negative = r"^\( ?([0-9.,]+) ?\)$|^([0-9.,]+)-$|^- ([0-9.,]+)$"
    return text.str.replace(negative, r"-\1\2\3", regex=True)


def _stray_among_stored(values: Floats, written: NumberFormat, missing: Sequence[str]) -> Mask:
    stray = np.isinf(values) & (not _names_infinity(missing))
    if written.needs_unit:
        stray |= np.isfinite(values) & (values != 0)
    return stray


def _parse_mixed(
    cells: MixedCells, written: NumberFormat, missing: Sequence[str]
) -> tuple[Floats, Mask]:
    stored = cells.numbers
    stored_stray = _stray_among_stored(stored, written, missing)
    if written.unit == "%":
        stored = cells.shown
        stored_stray &= ~cells.is_percent
    if not np.isnan(stored).any():
        return stored, stored_stray
    values, stray = _parse_text(cells.text, written, missing)
    return np.where(np.isnan(stored), values, stored), stray | stored_stray


def _parse_text(
    cells: pd.Series, written: NumberFormat, missing: Sequence[str]
) -> tuple[Floats, Mask]:
    """Read plain numbers in one step, and then each different spelling of the rest once."""
    values = np.empty(len(cells))
    gaps = np.empty(len(cells), bool)
    start = 0
    for chunk in cells.astype(TEXT).array.__arrow_array__().chunks:
        rows = slice(start, start + len(chunk))
        start = rows.stop
        candidates, gaps[rows] = _possible_numbers(chunk)
        values[rows] = _plain_values(candidates, written)
    if written.training_quantiles:
        values[has_two_readings(cells)] = np.nan
    stray = np.zeros(len(cells), bool)
    rest = ~np.isfinite(values) & ~gaps
    if rest.any():
        codes, spellings = pd.factorize(cells[rest])
        rest_text = pd.Series(spellings, dtype="str")
        is_missing = missing_among_numbers(rest_text, missing)
        rest_values = np.full(len(rest_text), np.nan)
        if not is_missing.all():
            rest_values[~is_missing] = _spelt_values(rest_text[~is_missing], written)
        values[rest] = rest_values[codes]
        stray[rest] = (~np.isfinite(rest_values) & ~is_missing)[codes]
    return values, stray


def _possible_numbers(text: pa.LargeStringArray) -> tuple[pa.Array, Mask]:
    """Blank the cells that do not end in a digit, and mark those of them that are usual gaps."""
    content, starts = bytes_of(text)
    is_gap = starts[1:] == starts[:-1]
    if text.null_count:
        is_gap |= text.is_null().to_numpy(zero_copy_only=False)
    if is_gap.all():
        return pa.nulls(len(text), text.type), is_gap
    last_bytes = content.take(starts[1:] - 1, mode="clip")
    is_candidate = (last_bytes >= ord("0")) & (last_bytes <= ord("9")) & ~is_gap
    if is_candidate.all():
        return text, is_gap
    words = np.flatnonzero(~(is_candidate | is_gap))
    if len(words):
        are_usual = pc.is_in(text.take(words), options=_IS_USUAL_GAP)
        is_gap[words] = are_usual.to_numpy(zero_copy_only=False)
    # Arrow marks its blanks in a row of bits, so the text itself need not be copied.
    validity = pa.py_buffer(np.packbits(is_candidate, bitorder="little"))
    buffers = [validity, pa.py_buffer(starts), pa.py_buffer(content)]
    return pa.Array.from_buffers(text.type, len(text), buffers), is_gap


def _plain_values(text: pa.Array, written: NumberFormat) -> Floats:
    """Read the cells that hold only digits and the column's decimal mark. The rest are NaN."""
    if written.needs_unit:
        return np.full(len(text), np.nan)
    if written.decimal == "comma":
        # A point is spoilt, so that Arrow does not take it for the decimal mark.
        text = pc.replace_substring(pc.replace_substring(text, ".", "x"), ",", ".")
    try:
        numbers = text.cast(pa.float64())
    except pa.ArrowInvalid:
        is_plain = pc.match_substring_regex(text, _PLAIN)
        numbers = pc.if_else(is_plain, text, _NO_TEXT).cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False)


def _spelt_values(text: pd.Series, written: NumberFormat) -> Floats:
    """Read numbers in any spelling, and the flags and bounds that the format allows."""
    text = normalised(text)
    if written.training_quantiles:
        return _values_by_either_mark(text, written)
    if written.is_flag:
        text = text.str.lower().map(FLAG_DIGITS).fillna(text).astype("str")
    values = _written_values(text, written)
    if written.below is not None:
        limits = bound_limits(text, BELOW, written)
        values = np.where(limits <= written.below, limits, values)
    if written.above is not None:
        limits = bound_limits(text, ABOVE, written)
        values = np.where(limits >= written.above, limits, values)
    return values


def _values_by_either_mark(text: pd.Series, written: NumberFormat) -> Floats:
    """Read each cell with the only decimal mark that suits it, or suits the training values."""
    by_point = _written_values(text, replace(written, decimal="point"))
    by_comma = _written_values(text, replace(written, decimal="comma"))
    values = np.where(np.isnan(by_point), by_comma, by_point)
    is_open = has_two_readings(text)
    quantiles = np.array(written.training_quantiles)
    values[is_open] = likely_values(by_point[is_open], by_comma[is_open], quantiles)
    return values


def bound_limits(text: pd.Series, side: str, written: NumberFormat) -> Floats:
    """Return the limit of each bound on this side, `BELOW` or `ABOVE`. Other cells are NaN."""
    limits = _written_values(text.str.replace(side, "", regex=True), written)
    return np.where(text.str.contains(side), limits, np.nan)


def _written_values(text: pd.Series, written: NumberFormat) -> Floats:
    digits = without_unit(text, written.unit)
    has_unit = (digits != text).to_numpy()
    digits = without_ornaments(digits)
    by_point = digits.where(digits.str.fullmatch(WITH_POINT)).str.replace(",", "")
    by_comma = digits.where(digits.str.fullmatch(WITH_COMMA)).str.replace(".", "")
    by_comma = by_comma.str.replace(",", ".")
    if written.decimal == "point":
        usual, other = by_point, by_comma
    else:
        usual, other = by_comma, by_point
    if not written.groups_thousands:
        has_other_mark = digits.str.contains("," if written.decimal == "point" else r"\.")
        usual = usual.mask(has_other_mark & other.notna()).fillna(other.where(usual.isna()))
    values = usual.astype(float).to_numpy()
    if written.needs_unit:
        return np.where(has_unit | (values == 0), values, np.nan)
    return values


@lru_cache(maxsize=256)
def _codes(missing: tuple[str, ...], decimal: Decimal) -> Floats:
    """Return the codes as numbers, so that -999 also stands for -999.0, and 99,9 for 99.9."""
    keys = pd.Series([label_key(token) for token in missing], dtype="str")
    as_in_column = _written_values(keys, NumberFormat(decimal))
    as_in_settings = pd.to_numeric(keys, errors="coerce").to_numpy(float)
    return np.where(np.isnan(as_in_column), as_in_settings, as_in_column)


def _names_infinity(missing: Sequence[str]) -> bool:
    return any(token.lower().lstrip("+-") in ("inf", "infinity") for token in missing)


# A call for each short column would cost more than its cells. So columns that have one format are
# read as one long column.


class Reading(NamedTuple):
    """This is all that decides the values of a column's cells."""

    written: NumberFormat
    missing: tuple[str, ...]


def batches(frame: pd.DataFrame, keys: Mapping[str, Hashable]) -> Iterator[list[str]]:
    """Group the named columns into batches that each have one key and one dtype."""
    dtypes = dict(zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True))
    groups = defaultdict(list)
    for name, key in keys.items():
        groups[key, dtypes[name]].append(name)
    width = max(1, CELLS_IN_A_BATCH // max(1, len(frame)))
    for (_, dtype), names in groups.items():
        if dtype.kind in "iuf" and len(frame) >= LONG_COLUMN:  # Joining them would only copy them.
            yield from ([name] for name in names)
            continue
        for start in range(0, len(names), width):
            yield names[start : start + width]


def end_to_end(frame: pd.DataFrame, names: list[str]) -> pd.Series:
    """Return the cells of some columns that have one dtype, with one column after another."""
    first = frame[names[0]]
    if len(names) == 1:
        return first
    if isinstance(first.array, pd.arrays.ArrowExtensionArray):  # text, or integers with gaps
        columns = [frame[name].array.__arrow_array__() for name in names]
        chunks = [chunk for column in columns for chunk in column.chunks]
        is_long = len(frame) >= LONG_COLUMN
        joined = pa.chunked_array(chunks) if is_long else pa.concat_arrays(chunks)
        return pd.Series(first.dtype.__from_arrow__(joined), copy=False)
    if names != frame.columns.tolist():
        frame = frame.take([frame.columns.get_loc(name) for name in names], axis=1)
    cells = frame.to_numpy().ravel(order="F")
    return pd.Series(cells, dtype=first.dtype, copy=False)


def parse_number_columns(
    frame: pd.DataFrame, readings: Mapping[str, Reading]
) -> dict[str, Numbers]:
    """Read each of the named columns as `parse_numbers` would."""

    def parse(names: list[str]) -> dict[str, Numbers]:
        numbers = parse_numbers(end_to_end(frame, names), *readings[names[0]])
        shape = (len(names), len(frame))
        by_column = map(Numbers, numbers.values.reshape(shape), numbers.stray.reshape(shape))
        return dict(zip(names, by_column, strict=True))

    # Only text takes long enough to pay for threads.
    dtypes = zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True)
    text_columns = sum(name in readings and dtype.kind not in "iuf" for name, dtype in dtypes)
    map_over = map if len(frame) * text_columns < CELLS_IN_A_BATCH else map_in_threads
    parsed: dict[str, Numbers] = {}
    for batch in map_over(parse, batches(frame, readings)):
        parsed |= batch
    return parsed


# A version 1 model stored no decimal mark, but it did store each column's ends and deciles. They
# decide between 1.048 and 1048 for most cells, and no other row of the scored file has a say.


def has_two_readings(text: pd.Series) -> Mask:
    """Mark the cells, such as 1,048 and $1.048, whose value depends on the decimal mark."""
    return text.str.fullmatch(HAS_TWO_READINGS).to_numpy(bool)


def likely_values(by_point: Floats, by_comma: Floats, training_quantiles: Floats) -> Floats:
    """Choose each cell's value from its two readings. It is NaN if the choice stays open.

    `training_quantiles` are the lowest training value, the deciles, and the highest.
    """
    has_point = np.abs(by_point) < np.abs(by_comma)
    fraction = np.where(has_point, by_point, by_comma)
    thousands = np.where(has_point, by_comma, by_point)

    sizes = np.abs(training_quantiles)
    spans_zero = training_quantiles[0] < 0 < training_quantiles[-1]
    least = 0.0 if spans_zero else sizes.min() / IMPLAUSIBLE_FACTOR
    most = sizes.max() * IMPLAUSIBLE_FACTOR
    may_be_fraction = np.abs(fraction) >= least
    may_be_thousands = (np.abs(thousands) >= least) & (np.abs(thousands) <= most)

    if _had_three_decimals(training_quantiles):
        may_be_thousands &= ~may_be_fraction
    else:
        # Programs write 1.048 for a fraction, so it takes more evidence to read that as 1048.
        is_new_record = np.abs(thousands) > sizes.max()
        may_be_thousands &= ~(may_be_fraction & has_point & is_new_record)
        is_unusually_small = np.abs(fraction) < sizes[1:-1].min()
        if _fit_decimals(training_quantiles, 2):
            may_be_fraction &= ~(may_be_thousands & (is_unusually_small | ~has_point))

    values = np.where(may_be_fraction, fraction, thousands)
    return np.where(may_be_fraction != may_be_thousands, values, np.nan)


def _had_three_decimals(quantiles: Floats) -> bool:
    """The ends are training values. A decile lies between two, and may have one decimal more."""
    return not (_fit_decimals(quantiles[[0, -1]], 2) and _fit_decimals(quantiles, 3))


def _fit_decimals(values: Floats, decimals: int) -> bool:
    return bool(np.allclose(values, values.round(decimals), rtol=1e-12, atol=1e-9))
