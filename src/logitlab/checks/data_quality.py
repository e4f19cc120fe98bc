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


def check(study: Study) -> Iterator[Finding]:
    problems = list(_cells_that_may_be_gaps(study))
    if problems:
        yield from problems
    elif any(column.kind == "number" for column in study.table.schema.columns):
        message = "No column of numbers has stray text, or a usual code that stands apart."
        yield Finding("ok", message)
    else:
        yield Finding("ok", "There is no column of numbers to search for stray text or codes.")

    yield from study.notices("data_quality")
    for step_notice in study.design.recipe.notices(study.table):
        yield Finding.from_notice(step_notice)
    yield from _constant_terms(study)


def _cells_that_may_be_gaps(study: Study) -> Iterator[Finding]:
    """Yield the findings of stray text and of codes, with remedies that can be used together."""
    strays = study.table.read_log.strays
    suspects = missing_codes(study.table)
    tokens = {name: list(stray.rows) for name, stray in strays.items()}
    for name, suspected in suspects.items():
        tokens[name] = [*tokens.get(name, []), *suspected.tokens]
    settings = _settings_for(study, tokens)
    # The settings that are stored name the codes alone, since stray text may be personal.
    stored_settings = _settings_for(study, {name: suspects[name].tokens for name in suspects})

    for name in strays:
        yield _stray_text(study, name, settings[name])
    for name, suspected in suspects.items():
        finding = _codes(study, name, suspected, stored_settings[name])
        quoting = _codes(study, name, suspected, settings[name])
        yield replace(finding, quoting_remedy=quoting.remedy)


def _settings_for(study: Study, tokens: dict[str, list[str]]) -> dict[str, str]:
    """Write, for each column, the setting that reads its tokens as missing."""
    settings = study.as_missing_in(tokens)
    if len(set(settings.values())) == len(settings):
        return settings
    advice = ". That list covers several columns, so take out any entry that is a real value"
    return {name: setting + advice for name, setting in settings.items()}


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


def _codes(study: Study, name: str, suspects: Suspects, as_missing: str) -> Finding:
    """Describe a column in which some numbers seem to stand for missing."""
    column = study.table.file_features[name]
    is_code = column.isin(suspects.codes)
    rows = int(is_code.sum())
    others = column[~is_code]
    message = (
        f'Column "{name}" has {listing(suspects.tokens)} in {counted(rows, "row")}, and its '
        f"other values lie between {others.min():g} and {others.max():g}."
    )
    remedy = f"If that means missing, set {as_missing}."
    if suspects.severity == "error":
        remedy += f" If it is a real value, set {study.accepting('data_quality')}."
    values = {"code": suspects.codes[0], "codes": suspects.codes, "rows": rows}
    return Finding(suspects.severity, message, remedy, [name], values)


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
