"""Find text among numbers and codes for missing, and report what was done to the columns.

A code for missing has a customary form, and lies at one end of its column, apart from the real
values. It can lie below them (-9), above them (99), or at zero.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from logitlab.arrays import Floats
from logitlab.checks.finding import Finding, Severity
from logitlab.checks.study import Study
from logitlab.data.formats.raw_table import name_words
from logitlab.data.table import Table
from logitlab.errors import counted, listing, quoted

# Up to this share, text among numbers is likely to be a slip, which the user should mend. More
# than that is likely to be the way in which the column records a gap.
MOST_TEXT_FOR_A_SLIP = 0.05

# A zero that stands apart is in doubt already, so the customary level is evidence enough.
LEVEL_FOR_A_ZERO = 0.05

MOST_COLUMNS_DESCRIBED = 3  # Further columns with the same code are only named.

# These are the customary forms, such as -1 to -9, 7, 8, 9, 77, 88, 97, 99, 998, -999 and 999.9.
CODE_PATTERN = re.compile(r"-[1-9]|[789]|-?(9+[6-9]|88+|77+)(\.9+)?|-9[0-9]")

# A code from this size up is so plain that one row is enough. A single 99 may be a true outlier.
PLAIN_CODE = 999
PLAIN_NEGATIVE_CODE = -77

# With fewer values than this, a column's range is too uncertain to call any value far from it.
FEWEST_VALUES = 10
# A value that several rows share is a heap. A thin tail has none.
FEWEST_ROWS_OF_A_HEAP = 5
# A value in most rows has a meaning, such as "never".
LARGEST_SHARE_OF_CODES = 2 / 3

MOST_LOW_CODES = 9  # as with -9 to -1

LONGEST_SCALE = 31  # A question asks for up to the days of a month.
RATING_TOPS = range(4, 11)  # Beside a shorter scale, -1 may be a step, as in -1, 0, 1.
# A count thins out towards its top, and may skip a value there. The top of a scale is well used.
LEAST_SHARE_AT_TOP = 0.03
WIDE_GAP = 4  # No thin tail skips this many values, and then has a heap.


@dataclass(frozen=True)
class Suspects:
    """These values of one column may stand for missing."""

    codes: list[float]  # the lowest first
    severity: Severity | None  # None leaves it to the outcome to show whether they matter

    @property
    def tokens(self) -> list[str]:
        return [f"{code:.15g}" for code in self.codes]


def check(study: Study) -> Iterator[Finding]:
    problems = list(_cells_that_may_be_gaps(study))
    if problems:
        yield from problems
    elif any(column.kind == "number" for column in study.table.schema.columns):
        message = "No column of numbers has stray text, or a usual code that stands apart."
        yield Finding("ok", message)
    else:
        yield Finding("ok", "There is no column of numbers to search for stray text or codes.")

    yield from _emptied_levels(study)
    yield from study.notices("data_quality")
    for step_notice in study.design.recipe.notices(study.table):
        yield Finding.from_notice(step_notice)
    yield from _constant_terms(study)


def _cells_that_may_be_gaps(study: Study) -> Iterator[Finding]:
    """Yield the findings of stray text and of codes, with remedies that can be used together."""
    strays = study.table.read_log.strays
    suspects = _with_zeros_judged(study, missing_codes(study.table))
    tokens = {name: list(stray.rows) for name, stray in strays.items()}
    for name, suspected in suspects.items():
        tokens[name] = [*tokens.get(name, []), *suspected.tokens]
    settings = study.as_missing_in(tokens)
    # The settings that are stored name the codes alone, since stray text may be personal.
    stored_settings = study.as_missing_in({name: suspects[name].tokens for name in suspects})

    for name in strays:
        yield _stray_text(study, name, _written_for([name], settings))
    for group in _by_shared_code(suspects):
        finding = _codes(study, group, _written_for(list(group), stored_settings))
        quoting = _codes(study, group, _written_for(list(group), settings))
        yield replace(finding, quoting_remedy=quoting.remedy)


def _with_zeros_judged(study: Study, suspects: dict[str, Suspects]) -> dict[str, Suspects]:
    """Warn of a doubtful zero if there is further evidence, and otherwise drop the suspicion.

    A file that writes one gap as 0 is likely to write the others so too. And rows that were not
    measured have an average risk, rather than the one that the column's line gives at 0.
    """
    doubtful = [name for name, suspected in suspects.items() if not suspected.severity]
    zero_is_a_code = any(0 in s.codes for s in suspects.values() if s.severity) or any(
        "0" in tokens for tokens in study.table.schema.missing_in.values()
    )
    confirmed = doubtful if zero_is_a_code else []
    if doubtful and not confirmed and not study.no_likelihood:
        numbers = study.refits.table.numbers
        tests = study.refits.tests_adding((name, numbers[name][:, None] == 0) for name in doubtful)
        confirmed = [name for name, test in tests.items() if test["p"] < LEVEL_FOR_A_ZERO]
    return {
        name: replace(suspected, severity=suspected.severity or "warning")
        for name, suspected in suspects.items()
        if suspected.severity or name in confirmed
    }


def _by_shared_code(suspects: dict[str, Suspects]) -> list[dict[str, Suspects]]:
    """Group the columns that share a code and a severity, since they share a cause."""
    groups: list[dict[str, Suspects]] = []
    for name, suspected in suspects.items():
        for group in groups:
            if any(
                other.severity == suspected.severity and set(other.codes) & set(suspected.codes)
                for other in group.values()
            ):
                group[name] = suspected
                break
        else:
            groups.append({name: suspected})
    return groups


def _written_for(names: list[str], settings: dict[str, str]) -> str:
    """Write the settings of these columns. One setting may serve further columns too."""
    own = list(dict.fromkeys(settings[name] for name in names))
    if sum(setting in own for setting in settings.values()) == len(names):
        return " ".join(own)
    return f"{own[0]}. That list covers several columns, so take out any entry that is a real value"


def _stray_text(study: Study, name: str, as_missing: str) -> Finding:
    """Describe a column of numbers in which some cells hold text."""
    stray = study.table.read_log.strays[name]
    is_slip = stray.share <= MOST_TEXT_FOR_A_SLIP
    opening = f'Column "{name}" is {1 - stray.share:.1%} numbers, but has'
    ending = "" if is_slip else " Those cells are treated as missing."
    places = [f'"{token}" in row {listing(rows, 3)}' for token, rows in stray.rows.items()]
    rows = f"{counted(stray.count, 'row')}, first in row {listing(stray.first_rows)}"
    if_categories = f"If the column holds categories, set {study.as_categories([name])}."
    return Finding(
        "error" if is_slip else "warning",
        f"{opening} text in {rows}.{ending}",
        f"If that text means missing, list it in data.missing_in. {if_categories}",
        [name],
        {"stray_cells": stray.count, "rows": stray.first_rows},
        quoting_message=f"{opening} {listing(places, 5)}.{ending}",
        quoting_remedy=f"If that means missing, set {as_missing}. {if_categories}",
    )


def _codes(study: Study, group: dict[str, Suspects], as_missing: str) -> Finding:
    """Describe the columns in which some numbers seem to stand for missing."""
    sentences = []
    rows = 0
    for name, suspected in group.items():
        column = study.table.file_features[name]
        is_code = column.isin(suspected.codes)
        others = column[~is_code & ~column.isin(study.table.special.get(name, ()))]
        rows += int(is_code.sum())
        sentences.append(
            f'Column "{name}" has {listing(suspected.tokens)} in {counted(is_code.sum(), "row")}, '
            f"and its other values lie between {others.min():g} and {others.max():g}."
        )
    message = " ".join(sentences[:MOST_COLUMNS_DESCRIBED])
    if further := list(group)[MOST_COLUMNS_DESCRIBED:]:
        message += f" The same holds for {quoted(further)}."
    remedy = f"If that means missing, set {as_missing}."
    remedy += " If it has a meaning, such as no earlier loan, list it in data.special instead."
    severity = next(iter(group.values())).severity or "warning"
    if "data_quality" not in study.settings.checks.accept:
        remedy += f" If it is a real value, set {study.accepting('data_quality')}."
    codes = sorted({code for suspected in group.values() for code in suspected.codes})
    values = {"code": codes[0], "codes": codes, "rows": rows}
    return Finding(severity, message, remedy, list(group), values, is_cause=True)


def _emptied_levels(study: Study) -> Iterator[Finding]:
    """Warn of the values that lost all their rows when the incomplete rows were dropped."""
    emptied = {}
    for name, subjects_by_value in study.table.read_log.emptied.items():
        # A rare value may name a person, and would have had no term anyway.
        fewest = study.settings.features.min_level_rows
        if values := [value for value, count in subjects_by_value.items() if count >= fewest]:
            emptied[name] = values
    if not emptied:
        return
    levels = listing(f"{name}={value}" for name, values in emptied.items() for value in values)
    message = f"Dropping the incomplete rows removed all of {levels}."
    if constant := [name for name in emptied if study.table.features[name].nunique() == 1]:
        message += f" So {quoted(constant)} is constant, and is left out."
    message += " The model has learnt nothing about such rows."
    remedy = "To keep them, set features.missing=impute, or exclude the column that they lack."
    yield Finding("warning", message, remedy, list(emptied), {"emptied": emptied})


def _constant_terms(study: Study) -> Iterator[Finding]:
    """Name the terms that were left out because they do not vary."""
    design = study.design
    all_terms = design.recipe.all_terms
    dropped = [all_terms[position] for position in design.recipe.dropped]
    constant = [term for term in dropped if term not in design.aliases]
    if constant:
        message = f"Left out as constant: {quoted(term.name for term in constant)}."
        columns = [term.columns[0] for term in constant]
        yield Finding("ok", message, "", columns, {"notice": True})


def missing_codes(table: Table) -> dict[str, Suspects]:
    """Return the suspected values of each column of numbers that has any."""
    suspects = {}
    # With data.trials, a row of the file may appear twice.
    is_first = ~table.features.index.duplicated() if table.schema.trials else True
    for column in table.schema.columns:
        if column.kind != "number":
            continue
        values = table.amounts(column.name)
        values = values[is_first & ~np.isnan(values)]
        if len(values) < FEWEST_VALUES or not _may_have_codes(values):
            continue
        rows = pd.Series(*reversed(np.unique(values, return_counts=True)))
        low_codes = [value for value in rows.loc[:-1].index[:MOST_LOW_CODES] if _is_code(value)]
        above = _codes_above(rows.drop(low_codes))
        rows = rows.drop(above.codes)
        below = _codes_below(rows)
        zero = _impossible_zero(column.name, rows.drop(below.codes))
        if parts := [part for part in (below, zero, above) if part.codes]:
            suspects[column.name] = _joined(parts)
    return suspects


NO_SUSPECTS = Suspects([], None)


def _may_have_codes(values: Floats) -> bool:
    """Look at the two ends alone, which spares most columns a sort."""
    return values.min() == 0 or _is_code(values.min()) or _is_code(values.max())


def _is_code(value: float) -> bool:
    return bool(CODE_PATTERN.fullmatch(f"{value:.15g}"))


def _joined(parts: list[Suspects]) -> Suspects:
    """Join the suspects of one column. A doubtful zero does not go along with a surer code."""
    sure = [part for part in parts if part.severity]
    if not sure:
        return parts[0]
    stops = any(part.severity == "error" for part in sure)
    return Suspects([code for part in sure for code in part.codes], "error" if stops else "warning")


# In what follows, `rows` counts the rows of each different value, from the lowest value up.


def _codes_above(rows: pd.Series) -> Suspects:
    """Find the longest run of customary codes at the top that stands apart from the rest."""
    first = len(rows)
    while first > 2 and rows.index[first - 1] > 0 and _is_code(rows.index[first - 1]):
        first -= 1
    for start in range(first, len(rows)):
        real, codes = rows.iloc[:start], rows.iloc[start:]
        if _are_no_answers(codes, real):
            return Suspects(codes.index.tolist(), "error")
        # This only warns, since 99999 may be a cap on a real amount.
        if codes.index[0] > LONGEST_SCALE and _lie_far_out(codes, real):
            return Suspects(codes.index.tolist(), "warning")
    return NO_SUSPECTS


def _are_no_answers(codes: pd.Series, real: pd.Series) -> bool:
    """Tell whether the codes lie above a questionnaire's scale, after an unused value."""
    if not _is_scale(real) or not 2 <= codes.sum() <= _most_rows_of_codes(codes, real):
        return False
    gap = codes.index[0] - real.index[-1]
    if codes.index[0] > LONGEST_SCALE:
        return True
    # Counts start at 0, and a 7 or an 8 among them is often real, as in days of the week.
    if gap < 2 or (real.index[0] == 0 and 9 not in codes.index):
        return False
    is_far_heap = gap >= WIDE_GAP and codes.max() >= FEWEST_ROWS_OF_A_HEAP
    return _is_unbroken(real) and (is_far_heap or _has_well_used_top(real))


def _codes_below(rows: pd.Series) -> Suspects:
    """Suspect the negative values if all are customary codes, and else only a far, lowest one."""
    if rows.empty or rows.index[0] >= 0 or not _is_code(rows.index[0]):
        return NO_SUSPECTS
    codes, real = rows[rows.index < 0], rows[rows.index >= 0]
    if len(real) < 2 or not all(map(_is_code, codes.index)):
        is_far = _lie_far_out(rows.iloc[:1], rows.iloc[1:]) and rows.index[0] != -1
        return Suspects([rows.index[0]], "warning") if is_far else NO_SUSPECTS
    if codes.index.tolist() == [-1]:
        return _minus_one(codes, real)
    is_mirrored = (-codes.index).isin(real.index).all() and -codes.index[0] == real.index[-1]
    if is_mirrored and len(codes) == np.count_nonzero(real.index):
        return NO_SUSPECTS  # This is a signed scale, such as -2, -1, 1, 2.
    are_codes = codes.index[0] <= PLAIN_NEGATIVE_CODE or _break_the_run(codes, real)
    return Suspects(codes.index.tolist(), "error") if are_codes else NO_SUSPECTS


def _break_the_run(codes: pd.Series, real: pd.Series) -> bool:
    """Tell whether negative values are not just the lower tail of a signed quantity.

    A tail runs on from the lowest real value, with no wide gap before any heap.
    """
    if codes.sum() < 2:
        return False
    gaps = np.diff([*codes.index, real.index[0]])
    if _is_scale(real) and _is_unbroken(real) and gaps[-1] > 1:
        return True
    is_heap = codes.to_numpy() >= FEWEST_ROWS_OF_A_HEAP
    if (real.index % 1).any():  # Among fractions, no tail would keep to whole numbers.
        return len(real) >= FEWEST_VALUES and bool(is_heap.any())
    if len(codes) > WIDE_GAP and (gaps == 1).all():
        return False  # So long a run into zero is a range, as with minutes early.
    usual_step = np.median(np.diff(real.index))
    is_cut_off = gaps >= WIDE_GAP * usual_step
    rows_below = codes.cumsum().to_numpy()
    # A code in more rows than any value near zero has is no tail, even without a gap.
    towers = codes.max() > WIDE_GAP * max(real.iloc[:FEWEST_VALUES].max(), FEWEST_ROWS_OF_A_HEAP)
    return bool(towers or (is_cut_off & (rows_below >= FEWEST_ROWS_OF_A_HEAP)).any())


def _minus_one(codes: pd.Series, real: pd.Series) -> Suspects:
    """A lone -1 often has a meaning, such as "never". It stops the run only beside a rating."""
    is_rare = 2 <= codes.sum() <= _most_rows_of_codes(codes, real)
    if is_rare and _is_scale(real) and _is_unbroken(real) and real.index[-1] <= RATING_TOPS[-1]:
        is_rating = real.index[-1] in RATING_TOPS and _has_well_used_top(real)
        if real.index[0] == 1 or is_rating:
            return Suspects([-1.0], "error")
    # It stands apart if it lies further below the others than a fifth of their range.
    is_apart = real.index[0] > 1 and 5 * (real.index[0] + 1) > real.index[-1] - real.index[0]
    return Suspects([-1.0], "warning") if is_apart else NO_SUSPECTS


def _lie_far_out(codes: pd.Series, real: pd.Series) -> bool:
    """Tell whether the codes are further from the other values than those are wide."""
    if len(real) < 2:
        return False
    is_plain = codes.index[0] >= PLAIN_CODE or codes.index[0] <= PLAIN_NEGATIVE_CODE
    # A short list, as of prices, does not show where its range ends. A run of whole numbers does.
    has_range = len(real) >= FEWEST_VALUES or np.median(np.diff(real.index)) == 1
    if not is_plain and (codes.sum() < 2 or not has_range):
        return False
    gap = max(real.index[0] - codes.index[-1], codes.index[0] - real.index[-1])
    return bool(gap > real.index[-1] - real.index[0])


def _most_rows_of_codes(codes: pd.Series, real: pd.Series) -> float:
    return LARGEST_SHARE_OF_CODES * (codes.sum() + real.sum())


def _is_scale(rows: pd.Series) -> bool:
    """A scale starts at 0 or 1, is short, and uses most of the whole numbers in its range."""
    values = rows.index
    is_short = values[0] in (0, 1) and values[-1] <= LONGEST_SCALE
    return is_short and not (values % 1).any() and 2 * len(values) > values[-1]


def _is_unbroken(scale: pd.Series) -> bool:
    return bool(scale.index[-1] - scale.index[0] == len(scale) - 1)


def _has_well_used_top(scale: pd.Series) -> bool:
    return bool(scale.iloc[-1] >= max(FEWEST_ROWS_OF_A_HEAP, LEAST_SHARE_AT_TOP * scale.sum()))


# A dose of 0 and a glucose of 0 can lie equally far from the other values. So the values must show
# that 0 stands apart, and a name can then say what was measured. It must be the whole name:
# `weight` cannot be 0, but `weight_of_luggage` can.
MEASUREMENT = re.compile(
    r"((serum|plasma|blood|fasting|resting|rest|total|body|mean|max|systolic|diastolic) ?)*"
    r"(glucose|gluc?|plas|chol(esterol)?|pres(sure)?|(triceps )?skin( ?fold)?( ?thickness)?|triceps"
    r"|albumin|creatinine|ha?emoglobin|triglycerides?|sodium|potassium|bmi|mass( index)?|[sd]?bp"
    r"|trestbps|systolic|diastolic|pulse|heart ?rate|hr|thalach|height|weight|waist|age|hdl|ldl"
    r"|platelets?)( (level|mg|dl|mmol|l|mm|hg|cm|kg|bpm))*"
)
AMOUNT = re.compile(
    r"\b(amount|amt|balance|dose|dosage|mg|units|gain|loss|lost|change|loan|debt|credit|mortgage"
    r"|income|salary|wage|pay|payment|paid|bonus|pension|benefit|rent|price|cost|fee|charge|tax"
    r"|spend|spent|spending|expense|sale|revenue|saving|deposit|limit|premium|claim|discount|value"
    r"|usd|eur|count|number|num|n|total|quantity|qty|visit|hour|minute|day|week|month|year|time"
    r"|duration|tenure|distance|area|score|mark|grade|percent|pct|share|intake|usage|cigarette"
    r"|pack|drink|rain|rainfall)(s|es)?\b"
)

# Zero stands apart if the lowest 1% of the other values end above a tenth of their median, and
# if at least three of the usual steps between values would fit below the smallest.
LOW_QUANTILE = 0.01
LOW_SHARE_OF_MEDIAN = 0.1
FEWEST_EMPTY_STEPS = 3
# A tail that runs down to zero has about as many rows below a low value as from there to its
# double. Values that end above zero have at least this many times more in the second stretch.
CROWDING_ABOVE_THE_END = 5
# Amounts are skewed, and spread about as widely as they are large. A measurement of a body has its
# median this many quartile ranges above zero, which is 3.5 standard deviations.
FAR_IN_QUARTILE_RANGES = 2.6
# Failed measurements are usually few. More zeros than this may be a group that has none at all.
FEW_ZEROS = 0.05


def _impossible_zero(name: str, rows: pd.Series) -> Suspects:
    """Suspect a 0 to which the other values do not run down."""
    if len(rows) <= FEWEST_VALUES or rows.index[0] != 0:
        return NO_SUSPECTS
    words = name_words(name)
    is_measurement = MEASUREMENT.fullmatch(words)
    if AMOUNT.search(words) and not is_measurement:
        return NO_SUSPECTS
    real = rows.iloc[1:]
    values = real.index.to_numpy()
    shares = [LOW_QUANTILE, 0.25, 0.5, 0.75]
    low, lower, median, upper = np.quantile(values, shares, weights=real, method="inverted_cdf")
    has_empty_steps = values[0] >= FEWEST_EMPTY_STEPS * np.median(np.diff(values))
    if not has_empty_steps or low <= LOW_SHARE_OF_MEDIAN * median:
        return NO_SUSPECTS

    rows_below = real[values < low].sum()
    rows_above = real[(values >= low) & (values < 2 * low)].sum()
    ends_plainly = rows_above >= CROWDING_ABOVE_THE_END * (rows_below + 1)
    is_far = median >= FAR_IN_QUARTILE_RANGES * (upper - lower)
    are_few = rows.iloc[0] <= FEW_ZEROS * rows.sum()
    if ends_plainly and (is_measurement or (is_far and are_few)):
        return Suspects([0.0], "error")
    if ends_plainly and is_far and any(map(MEASUREMENT.fullmatch, words.split())):
        return Suspects([0.0], "warning")  # Part of a name, as in `glucose_2h`, stops no run.
    # With no such sign, even a single value near zero shows that the quantity can be that small.
    is_never_small = 2 * values[0] > LOW_SHARE_OF_MEDIAN * median
    is_usual = rows.iloc[0] > LARGEST_SHARE_OF_CODES * rows.sum()
    return Suspects([0.0], None) if is_never_small and not is_usual else NO_SUSPECTS
