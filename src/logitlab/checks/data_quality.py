"""Find text among numbers and codes for missing, and report what was done to the columns."""

from collections.abc import Iterator

from logitlab.checks.finding import Finding, Severity, notices
from logitlab.checks.missing_codes import missing_codes
from logitlab.checks.study import Study
from logitlab.errors import listing, override, quoted

# Up to this share, text among numbers is likely to be a slip, which the user should mend. More
# than that is likely to be the way in which the column records a gap.
MOST_TEXT_FOR_A_SLIP = 0.05


def check(study: Study) -> Iterator[Finding]:
    problems = [*_stray_text(study), *missing_codes(study)]
    if problems:
        yield from problems
    else:
        yield Finding("ok", "No stray text, and no code that stands for missing.")

    for notice in notices(study.table, "data_quality"):
        if not _names_a_rare_value(study, notice):
            yield notice
    for step_notice in study.design.recipe.notices(study.table):
        yield Finding.from_notice(step_notice)
    yield from _constant_terms(study)


def _stray_text(study: Study) -> Iterator[Finding]:
    """Yield a finding for each column of numbers in which some cells hold text."""
    table = study.table
    categories = [column.name for column in table.schema.columns if column.kind == "category"]
    for name, stray in table.read_log.strays.items():
        places = [f'"{token}" in row {listing(rows, 3)}' for token, rows in stray.rows.items()]
        message = f'Column "{name}" is {1 - stray.share:.1%} numbers, but has {listing(places, 5)}.'
        as_category = override("data.categorical", [*categories, name])
        remedy = (
            f"If that means missing, set {study.as_missing(list(stray.rows))}. "
            f"If the column holds categories, set {as_category}."
        )
        severity: Severity = "error"
        if stray.share > MOST_TEXT_FOR_A_SLIP:
            severity = "warning"
            message += " Those cells are treated as missing."
        yield Finding(severity, message, remedy, [name], {"token_rows": stray.rows})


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
