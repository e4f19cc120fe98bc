"""Try the user's functions in training: what do they need, and does each row stand alone?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from logitlab.arrays import Ints
from logitlab.data.derived import Deriver, as_cells, as_floats, holds_labels, with_derived
from logitlab.errors import UserError

ROWS_IN_A_PART = 200
SINGLE_ROWS = 10  # These are drawn by chance, besides those with a gap or an extreme value.
MOST_COLUMNS_PROBED = 20  # A function of hundreds of pixels should not be called for each.
# A sum may be rounded differently in a longer array.
TOLERANCE = 1e-9

ROW_ADVICE = (
    "That would leak between training and test rows, and a score would depend on its batch. "
    "Write fixed numbers in place of a mean, a rank or a quantile, as in pd.cut(x, [0, 40, 120])."
)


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
