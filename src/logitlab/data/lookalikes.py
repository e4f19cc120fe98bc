"""Recognise cells that only look like numbers: codes, and quantities on different scales."""

import re

import numpy as np
import pandas as pd

from logitlab.arrays import Floats
from logitlab.data.formats.cell_error import cell_error
from logitlab.errors import UserError

# One or two odd cells are slips. This many, if they are also this share of a column, are its way.
FEWEST_CELLS = 3
SMALLEST_SHARE_OF_CODES = 0.01
# Up to this share of odd cells, the check of stray text stops the run and names their rows.
LARGEST_SHARE_OF_SLIPS = 0.05
# Months, days, bands and doses have no more different values than this. Measurements do.
MOST_STEPS_OF_A_SCALE = 31
NEARLY_ALL = 0.9

MAGNITUDES = ("k", "K", "M", "MM", "mn", "B", "bn", "thousand", "million", "billion")
_UNITS = (
    "[kmµμun]?g|[kcm]?m|[dmc]?l|lbs?|oz|st|in|ft|mi|[kmgt]b|°? ?[cf]|%|[$€£¥₹]|usd|eur|gbp"
    "|m?s|secs?|mins?|h|hrs?|d|wks?|mo|y|yrs?|(?:second|minute|hour|day|week|month|year)s?"
    "|[a-zµμ]+/[a-z]+"
)
# Beside a bare number, these may mark the small values of a column that is in a larger unit.
_SMALLER_UNITS = (
    r"(?:m?s|sec|second|min|minute|h|hr|hour|d|day|w|wk|week|mo|mon|mth|month|oz|ounce|in|cent)s?\.?"
    "(?: old)?"
)
# A column that goes down to this may have smaller values, which would be written in another unit.
SMALL_VALUE = 3
_NUMBER = r"[0-9][0-9.,]*"
_QUANTITY = (
    rf"-?[$€£¥₹]? ?{_NUMBER} ?(?:{_UNITS}|{'|'.join(MAGNITUDES).lower()})?"
    r"|[0-9] ?(?:'|ft) ?[0-9]{1,2} ?(?:\"|''|in)?"  # feet and inches
    r"|[0-9]+:[0-9]{2}|[0-9]{1,3} ?- ?[0-9]{1,3}"  # a duration, or a range
)
# Examples are V45, 12A3 and 12E3. The letters I and O are left out, being slips for 1 and 0.
_LETTERED_CODE = r"[A-HJ-NP-Z][0-9]+(\.[0-9]+)?|[0-9]+[A-DF-HJ-NP-Z][0-9]+|[0-9]{2,}E[0-9]+"


def are_codes(sample: pd.Series, where: str) -> bool:
    """Say whether leading zeros or letters show that a column's digits are codes."""
    enough = max(FEWEST_CELLS, SMALLEST_SHARE_OF_CODES * len(sample))
    if sample.str.fullmatch(_LETTERED_CODE).sum() >= enough:
        return True
    padded = sample[sample.str.fullmatch(r"0[0-9]+|0[0-9]{2}\.[0-9]+")]
    if len(padded) < min(enough, len(sample) / 2) or padded.empty:
        return False
    if padded.str.len().max() > 2 or sample.nunique() <= MOST_STEPS_OF_A_SCALE:
        return True
    if sample.str.fullmatch("[1-9]|[0-9]+[.,][0-9]+").any():
        return False  # Codes would all be padded, and none would have decimals.
    raise cell_error(
        where,
        f"{where} has many values, some with a leading zero, as in {padded.iloc[0]}. "
        "Add it to data.numeric if they are measurements, or to data.categorical if they are "
        "codes.",
    )


def are_lists(cells: pd.Series) -> bool:
    """Say whether commas join the numbers of ticked options, as in 1 and "1,3" and "2,4"."""
    spellings = pd.Series(cells.unique(), dtype="str").str.strip()
    if not spellings.str.fullmatch("[0-9]{1,2}(, ?[1-9][0-9]?)*").all():
        return False
    answers = [[int(option) for option in text.split(",")] for text in spellings]
    lists = [answer for answer in answers if len(answer) > 1]
    if any(len(set(answer)) < len(answer) for answer in lists):
        return False  # Nobody ticks a box twice, but 2,2 is an ordinary number.
    later = {option for answer in lists for option in answer[1:]}
    if not later or later <= {5, 25, 75}:  # halves and quarters
        return False
    return len(later & {answer[0] for answer in answers}) > len(later) / 2


def refuse_mixed_forms(sample: pd.Series, unread: pd.Series, where: str) -> None:
    """Stop at measurements that are written in several ways, such as 62k and 56000.

    `unread` holds the cells of the sample that could not be read as numbers.
    """
    # Among numbers, any word after a number is a unit. Elsewhere it may be a street or a grade.
    any_unit = f"|{_NUMBER} [^0-9 ]{{2,12}}" if len(unread) <= len(sample) / 2 else ""
    odd = unread[unread.str.lower().str.fullmatch(f"(?:{_QUANTITY}{any_unit})")]
    if len(odd) < max(FEWEST_CELLS, LARGEST_SHARE_OF_SLIPS * len(sample)):
        return
    quantities = sample[sample.str.lower().str.fullmatch(f"(?:{_QUANTITY}{any_unit})")]
    if len(quantities) < NEARLY_ALL * len(sample):
        return
    forms = quantities.str.replace(_NUMBER, "0", regex=True).str.removeprefix("-")
    other_forms = quantities[forms != forms[odd.index[0]]]
    if len(other_forms):
        raise _two_forms(where, odd.iloc[0], other_forms.iloc[0])


def is_remark(text: pd.Series, unit: str) -> bool:
    """Say whether the words beside one or two numbers are a note, such as a name, and no unit."""
    marked = text.str.contains(unit, regex=False).sum()
    if marked >= FEWEST_CELLS or marked > LARGEST_SHARE_OF_SLIPS * len(text):
        return False
    return unit not in MAGNITUDES and not re.fullmatch(f"{_UNITS}|{_SMALLER_UNITS}", unit.lower())


def refuse_two_scales(
    text: pd.Series, values: Floats, unit: str, where: str, by_size_alone: bool
) -> None:
    """Stop if only some cells have the unit, and the others may not be in that unit."""
    counts = np.isfinite(values) & (values != 0)  # Zero is the same in every unit.
    has_unit = text.str.contains(unit, regex=False).to_numpy()
    marked = counts & has_unit
    bare = counts & ~has_unit
    if not marked.any() or not bare.any():
        return
    if unit in MAGNITUDES or not _have_one_scale(np.abs(values[marked]), np.abs(values[bare])):
        raise _two_forms(where, text[marked].iloc[0], text[bare].iloc[0])
    if not by_size_alone and _may_be_smaller_unit(unit, values[marked], values[bare]):
        advice = f'If every number is in "{unit}", add the column to data.numeric.'
        raise _two_forms(where, text[marked].iloc[0], text[bare].iloc[0], advice)


def _may_be_smaller_unit(unit: str, marked: Floats, bare: Floats) -> bool:
    """Say whether the unit may be to the bare numbers as months are to years.

    Their sizes cannot show that, since 6 months and 6 years are the same number.
    """
    if re.fullmatch(_SMALLER_UNITS, unit.lower()):
        return True
    is_known = unit.lower() != "m" and re.fullmatch(_UNITS, unit.lower())  # An m may be a month.
    are_whole = (marked == marked.round()).all()
    return bool(unit[0].isalpha() and not is_known and are_whole and bare.min() <= SMALL_VALUE)


def _have_one_scale(first: Floats, second: Floats) -> bool:
    """Say whether the smaller group's median is an ordinary value in the larger group."""
    smaller, larger = sorted([first, second], key=len)
    if len(smaller) < 2 * FEWEST_CELLS:  # A few cells may be extreme by chance.
        low, high = larger.min() / 2, larger.max() * 2
    else:
        low, high = np.quantile(larger, [0.05, 0.95])
    return bool(low <= np.median(smaller) <= high)


def _two_forms(where: str, first: str, second: str, advice: str = "") -> UserError:
    message = (
        f'{where} has both "{first}" and "{second}", which may not be on one scale. Write all its '
        f"numbers in one form and unit, or add it to data.categorical or data.exclude. {advice}"
    )
    return cell_error(where, message.strip())
