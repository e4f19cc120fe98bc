"""Find text among numbers and codes for missing, and report what was done to the columns."""

from collections.abc import Iterator

from logitlab.checks.finding import Finding, Severity, notices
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

    for notice in notices(study.table, "data_quality"):
        if not _names_a_rare_value(study, notice):
            yield notice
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
    settings = study.as_missing_in(tokens)
    if len(set(settings.values())) < len(settings):
        advice = ". That list covers several columns, so take out any entry that is a real value"
        settings = {name: setting + advice for name, setting in settings.items()}

    for name in strays:
        yield _stray_text(study, name, settings[name])
    for name, suspected in suspects.items():
        yield _codes(study, name, suspected, settings[name])


def _stray_text(study: Study, name: str, as_missing: str) -> Finding:
    """Describe a column of numbers in which some cells hold text."""
    stray = study.table.read_log.strays[name]
    places = [f'"{token}" in row {listing(rows, 3)}' for token, rows in stray.rows.items()]
    message = f'Column "{name}" is {1 - stray.share:.1%} numbers, but has {listing(places, 5)}.'
    remedy = (
        f"If that means missing, set {as_missing}. "
        f"If the column holds categories, set {study.as_categories([name])}."
    )
    severity: Severity = "error"
    if stray.share > MOST_TEXT_FOR_A_SLIP:
        severity = "warning"
        message += " Those cells are treated as missing."
    return Finding(severity, message, remedy, [name], {"token_rows": stray.rows})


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


def _names_a_rare_value(study: Study, notice: Finding) -> bool:
    """Tell whether a notice lists the spellings of a value that is too rare to be a level.

    Such a value might name a person, so it is kept out of the results.
    """
    spellings = notice.values.get("spellings")
    if not spellings:
        return False
    return sum(spellings.values()) < study.settings.features.min_level_rows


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
