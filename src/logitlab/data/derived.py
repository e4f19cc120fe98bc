"""Run the user's functions that derive columns, in training and in scoring alike.

Training also tries them, to see which columns they need and that each row stands alone.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Ints
from logitlab.data.formats.raw_table import RawTable, match_names
from logitlab.data.labels import as_labels, as_text
from logitlab.data.schema import Column, Derivation
from logitlab.data.user_code import first_line, pointing_to_line, public_functions
from logitlab.errors import UserError, suggestion

MODULE_NAME = "logitlab_derived_columns"
DAY = pd.Timedelta(days=1)
EPOCH = pd.Timestamp(0, unit="s")
MICROSECONDS_A_DAY = 86_400_000_000
# These are the answers of `pandas.api.types.infer_dtype` for a column that holds numbers.
NUMBER_TYPES = ("boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty")
TIME_AND_ZONE = r"(?i)(:\d\d(?:[.,]\d+)?) ?(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?)\s*$"

SCORING_ADVICE = (
    "This is the code as it was at training, which the model holds. "
    "Correct the rows, or correct the file and train again."
)

ROWS_IN_A_PART = 200
SINGLE_ROWS = 10  # These are drawn by chance, besides those with a gap or an extreme value.
MOST_COLUMNS_PROBED = 20  # A function of hundreds of pixels should not be called for each.
# A sum may be rounded differently in a longer array.
TOLERANCE = 1e-9

ROW_ADVICE = (
    "That would leak between training and test rows, and a score would depend on its batch. "
    "Write fixed numbers in place of a mean, a rank or a quantile, as in pd.cut(x, [0, 40, 120])."
)


@dataclass(frozen=True)
class Deriver:
    """This wraps one of the user's functions, so that a mistake in it gets a clear message."""

    name: str
    function: Callable[..., Any]
    file: str
    advice: str  # what to do if the function fails

    def __call__(self, rows: pd.DataFrame) -> pd.Series:
        """Return the column as floats, datetimes, text or a category, indexed like the rows."""
        # The function gets a copy, without the row numbers, which differ from file to file.
        given = rows.copy().reset_index(drop=True)
        failure = f'The function "{self.name}" failed'
        with (
            pointing_to_line(self.file, self.file, failure, self.advice),
            np.errstate(all="ignore"),
        ):
            result = self.function(given)
        return self._typed(self._one_value_a_row(result, len(rows))).set_axis(rows.index)

    def mistake(self, problem: str) -> UserError:
        """Make an error that points to the line on which the function starts."""
        place = f"{self.file}, line {first_line(self.function)}"
        return UserError(f'{place}: The function "{self.name}" {problem}')

    def _one_value_a_row(self, result: Any, row_count: int) -> pd.Series:
        is_column = isinstance(result, list) or getattr(result, "ndim", None) == 1
        if not is_column:
            raise self.mistake(
                f"gave a value of type {type(result).__name__}. "
                "Return one column, such as a Series with a value for each row."
            )
        values = pd.Series(result)
        if len(values) != row_count or not values.index.sort_values().equals(
            pd.RangeIndex(row_count)
        ):
            raise self.mistake(
                "must give one value for each row, under the index of the rows. "
                "Give NaN to a row that has no value."
            )
        return values.sort_index()

    def _typed(self, values: pd.Series) -> pd.Series:
        if isinstance(values.dtype, pd.CategoricalDtype):
            return values
        content = pd.api.types.infer_dtype(values.dropna())
        if content in ("datetime64", "datetime", "date"):
            return pd.to_datetime(values, utc=True).dt.tz_localize(None)
        if content in ("timedelta64", "timedelta"):
            return pd.to_timedelta(values) / DAY
        if content in NUMBER_TYPES or values.isna().all():
            numbers = values.astype("Float64").to_numpy(float, na_value=np.nan)
            return pd.Series(np.where(np.isfinite(numbers), numbers, np.nan))
        if content in ("string", "period", "interval"):
            return values.astype("str")
        raise self.mistake(
            f"gave values of the type {content}. "
            "Return only numbers, only flags, only labels or only dates."
        )


def derivers(derivation: Derivation, advice: str = SCORING_ADVICE) -> list[Deriver]:
    """Load the chosen functions, in the order in which they run."""
    functions = _functions(derivation.code, derivation.file)
    for name in derivation.names:
        if name not in functions:
            choices = suggestion(name, list(functions)) if functions else "It has none yet."
            raise UserError(
                f'features.derived names "{name}", but {derivation.file} defines no public '
                f"function of that name. {choices}"
            )
    return [Deriver(name, functions[name], derivation.file, advice) for name in derivation.names]


@lru_cache(maxsize=16)  # A served model runs the same code for every request.
def _functions(code: str, file: str) -> dict[str, Callable[..., Any]]:
    module = ModuleType(MODULE_NAME)
    sys.modules[MODULE_NAME] = module  # A dataclass looks its module up while it is defined.
    with pointing_to_line(file, file, "The file could not be loaded"):
        exec(compile(code, file, "exec"), vars(module))
    return public_functions(vars(module), MODULE_NAME)


def with_derived(rows: pd.DataFrame, functions: list[Deriver]) -> pd.DataFrame:
    """Add each function's column to the rows, so that a later function can use an earlier one."""
    rows = rows.copy()
    for deriver in functions:
        rows[deriver.name] = deriver(rows)
    return rows


def rows_for_functions(
    columns: list[Column], values: Mapping[str, Any], index: pd.Index
) -> pd.DataFrame:
    """Give typed columns as the functions see them: floats, datetimes and text, with NaN for gaps.

    A category becomes text, because its codes would depend on the other rows of the batch.
    """
    shown = {}
    for column in columns:
        series = pd.Series(values[column.name], index)
        if column.kind == "date":
            # A float of days is exact to about a microsecond, so 09:00 could become 08:59:59.
            microseconds = (series * MICROSECONDS_A_DAY).round(-3)
            series = pd.to_datetime(microseconds, unit="us").dt.as_unit("us")
        elif column.kind == "category":
            series = series.astype("str")
        elif column.kind == "text":
            series = series.mask(series.str.strip() == "")
        shown[column.name] = series
    return pd.DataFrame(shown, index)


def cells_for_functions(
    cells: RawTable, columns: list[Column], code_lengths: Mapping[str, list[int]]
) -> RawTable:
    """Drop the zone from each time, and give codes the zeros that a spreadsheet took from them.

    A function asks for the hour or the weekday where the row was written, and not in UTC.
    """
    frame = cells.frame.copy(deep=False)
    names_in_file = match_names((column.name for column in columns), frame.columns.tolist())
    for column in columns:
        name = names_in_file[column.name]
        if column.kind == "date":
            frame[name] = as_text(frame[name]).str.replace(TIME_AND_ZONE, r"\1", regex=True)
        elif lengths := code_lengths.get(column.name):
            frame[name] = _whole_codes(frame[name], column, lengths, cells.source)
    return replace(cells, frame=frame)


def _whole_codes(given: pd.Series, column: Column, lengths: list[int], source: str) -> pd.Series:
    text = as_text(given)
    is_short = text.str.fullmatch("[0-9]+") & (text.str.len() < max(lengths))
    is_short &= ~text.isin(column.missing)
    if len(lengths) == 1:
        return text.mask(is_short, text.str.zfill(lengths[0]))
    if given.dtype != "str":
        is_number = given.map(lambda cell: not isinstance(cell, str))
        in_doubt = text[is_short & is_number]
        if not as_labels(in_doubt, column.levels, [], column.exact).isin(column.levels).all():
            raise UserError(
                f'{source}: column "{column.name}" stores its codes as numbers. In training they '
                "had leading zeros and several lengths, so the zeros cannot be put back. "
                "Store the column as text."
            )
    return text


def holds_labels(values: pd.Series) -> bool:
    """Say whether a function's column holds labels, rather than numbers or dates."""
    return values.dtype.kind not in "fM"


def as_cells(values: pd.Series) -> pd.Series:
    """Spell a function's column as a file would, with "" for a gap."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        labels = np.array([*map(_label, values.cat.categories), ""], object)
        return pd.Series(labels[values.cat.codes], values.index, "str")  # A gap picks the last.
    if values.dtype.kind == "M":
        return values.dt.strftime("%Y-%m-%d %H:%M:%S").str.removesuffix(" 00:00:00").fillna("")
    return as_text(values).fillna("")


def _label(category: object) -> str:
    """Spell 1 and 1.0 alike, since pandas turns whole numbers into floats beside a gap."""
    return str(category).removesuffix(".0") if isinstance(category, float) else str(category)


def as_days(dates: pd.Series) -> Floats:
    """Return dates as days since 1970."""
    return ((dates.dt.as_unit("us") - EPOCH) / DAY).to_numpy(float)


def as_floats(deriver: Deriver, values: pd.Series) -> Floats:
    """Return a function's numbers, or its dates as days since 1970."""
    if values.dtype.kind == "M":
        return as_days(values)
    try:
        return values.astype(float).to_numpy()
    except (ValueError, TypeError):
        raise deriver.mistake("gave labels, where the model needs numbers.") from None


def needed_columns(
    rows: pd.DataFrame, results: pd.DataFrame, functions: list[Deriver], named: set[str]
) -> list[str]:
    """Return the columns that the code names, and any others without which a result changes."""
    needed = list(rows)
    groups = [[name for name in needed if name not in named]]
    while groups:
        group = groups.pop()
        left_out = set(group)
        rest = [name for name in needed if name not in left_out]
        if not group or _gives(results, rows[rest], functions):
            needed = rest
        elif len(group) > 1:
            middle = len(group) // 2
            groups += [group[:middle], group[middle:]]
    return needed


def _gives(results: pd.DataFrame, rows: pd.DataFrame, functions: list[Deriver]) -> bool:
    try:
        again = with_derived(rows, functions)
    except UserError:
        return False
    return all(_agree(deriver, results[deriver.name], again[deriver.name]) for deriver in functions)


def require_rows_stand_alone(
    deriver: Deriver, rows: pd.DataFrame, values: pd.Series, likely_used: list[str]
) -> None:
    """Refuse a function that gives a row another value among other rows, or on another call.

    `likely_used` lists the columns, starting with those that the function most likely reads.
    """
    probed = likely_used[:MOST_COLUMNS_PROBED]
    rng = np.random.default_rng(0)
    for positions in _parts(rows[probed], values, rng):
        _require_same(deriver, rows.iloc[positions], values.iloc[positions])

    # New rows may have gaps where these have none, and fillna(mean) shows itself only then.
    sample = rows.iloc[rng.permutation(len(rows))[:ROWS_IN_A_PART]].reset_index(drop=True)
    for position, name in enumerate(probed, 1):
        sample[name] = sample[name].mask(sample.index == position)
    try:
        with_gaps = deriver(sample)
    except UserError:
        return  # A function that cannot take a gap says so when it meets one.
    for position in range(1, min(len(probed) + 1, len(sample))):
        try:
            alone = deriver(sample.iloc[[position]])
        except UserError:
            continue
        _require_agreement(deriver, with_gaps.iloc[[position]], alone)


def _parts(rows: pd.DataFrame, values: pd.Series, rng: np.random.Generator) -> Iterator[Ints]:
    """Give the positions of reordered parts, of repeated rows, and of single rows."""
    shuffled = rng.permutation(len(rows))
    yield shuffled[: 10 * ROWS_IN_A_PART]
    yield shuffled[::-2][:ROWS_IN_A_PART]
    yield shuffled[:SINGLE_ROWS].repeat(2)
    singles = set(shuffled[:SINGLE_ROWS].tolist())
    for column in [values, *(rows[name] for name in rows)]:
        is_gap = column.isna().to_numpy()
        singles.add(int(is_gap.argmax()))
        if is_gap.all():
            continue
        if holds_labels(column):
            rarest = column.astype("str").value_counts().index[-1]
            singles.add(int((column.astype("str") == rarest).argmax()))
        else:
            singles |= {int(column.argmin()), int(column.argmax())}
    for position in sorted(singles):
        yield np.array([position])


def _require_same(deriver: Deriver, part: pd.DataFrame, expected: pd.Series) -> None:
    try:
        values = deriver(part)
    except UserError as error:
        failure = str(error).removesuffix(deriver.advice).rstrip()
        raise UserError(
            f"{failure}\nIt works on all rows together but not on a few, so it depends on other "
            f"rows. {ROW_ADVICE}"
        ) from None
    _require_agreement(deriver, expected, values)


def _require_agreement(deriver: Deriver, expected: pd.Series, values: pd.Series) -> None:
    if not _agree(deriver, expected, values):
        raise deriver.mistake(
            f"gives a row a value that depends on other rows, or on chance.\n{ROW_ADVICE}"
        )


def _agree(deriver: Deriver, first: pd.Series, second: pd.Series) -> bool:
    if holds_labels(first) or holds_labels(second):
        return bool((as_cells(first).array == as_cells(second).array).all())
    expected = as_floats(deriver, first)
    return np.allclose(as_floats(deriver, second), expected, TOLERANCE, atol=0, equal_nan=True)
