"""Find text among numbers and codes for missing, and report what was done to the columns."""

from collections.abc import Iterator
from dataclasses import replace

from logitlab.checks.finding import Finding
from logitlab.checks.missing_codes import Suspects, missing_codes
from logitlab.checks.study import Study
from logitlab.errors import counted, listing, quoted

# Up to this share, text among numbers is likely to be a slip, which the user should mend. More
# than that is likely to be the way in which the column records a gap.
MOST_TEXT_FOR_A_SLIP = 0.05

# A zero that stands apart is in doubt already, so the customary level is evidence enough.
LEVEL_FOR_A_ZERO = 0.05

MOST_COLUMNS_DESCRIBED = 3  # Further columns with the same code are only named.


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
        others = column[~is_code]
        rows += int(is_code.sum())
        sentences.append(
            f'Column "{name}" has {listing(suspected.tokens)} in {counted(is_code.sum(), "row")}, '
            f"and its other values lie between {others.min():g} and {others.max():g}."
        )
    message = " ".join(sentences[:MOST_COLUMNS_DESCRIBED])
    if further := list(group)[MOST_COLUMNS_DESCRIBED:]:
        message += f" The same holds for {quoted(further)}."
    remedy = f"If that means missing, set {as_missing}."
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
