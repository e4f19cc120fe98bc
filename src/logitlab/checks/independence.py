"""Check that rows are independent: not copies, and not clustered in subjects or sites."""

from collections.abc import Iterator

import numpy as np

from logitlab.checks.clustering import clustering
from logitlab.checks.finding import Finding
from logitlab.checks.overdispersion import overdispersion
from logitlab.checks.study import Study
from logitlab.errors import counted, listing, override

# These are shares of the rows whose identifier is also in another row. A few repeats hardly move
# the scores. When most rows repeat, validation mainly tests subjects that the model has seen.
REPEATS_FOR_A_WARNING = 0.1
REPEATS_FOR_AN_ERROR = 0.5

# Up to this share of the rows, copies make the standard errors only a few percent too small.
COPIES_FOR_A_WARNING = 0.05


def check(study: Study) -> Iterator[Finding]:
    table = study.table
    has_copies = table.read_log.copy_count > 0
    repeated_subjects = [] if table.schema.group else list(_repeated_subjects(study))
    identifiers = [name for finding in repeated_subjects for name in finding.columns]
    clusters = list(clustering(study, known=identifiers))

    yield from repeated_subjects
    yield from clusters
    if has_copies:
        yield _copies(study)
    if table.schema.group:
        yield _declared_subjects(study, table.schema.group)
    elif not (repeated_subjects or clusters or has_copies):
        message = (
            "No rows are equal beyond chance, and no column that was taken for an identifier "
            f"repeats in over {REPEATS_FOR_A_WARNING:.0%} of the rows."
        )
        yield Finding("ok", message, values={"duplicate_rows": 0})
    yield from overdispersion(study)


def _repeated_subjects(study: Study) -> Iterator[Finding]:
    """Yield a finding for each column that looks like an identifier, and yet often repeats."""
    read_log = study.table.read_log
    for name, subjects in read_log.subjects.items():
        if subjects.share <= REPEATS_FOR_A_WARNING:
            continue
        message = (
            f'Column "{name}" looks like an identifier, yet {subjects.share:.0%} of the rows share '
            f"theirs with another row: it has {subjects.count:,} values. Scores are too good when "
            "one subject is both trained on and tested."
        )
        remedy = f"If they are subjects, set {override('data.group', name)}."
        values = {"duplicate_rows": read_log.copy_count, "subjects": subjects.count}
        if subjects.share > REPEATS_FOR_AN_ERROR:
            remedy += f" If they are not, set {study.accepting('independence')}."
            yield Finding("error", message, remedy, [name], values)
        else:
            yield Finding("warning", message, remedy, [name], values)


def _copies(study: Study) -> Finding:
    """Report the rows that repeat an earlier one. Within declared subjects they are expected."""
    read_log = study.table.read_log
    message = (
        f"Copies of an earlier row: {counted(read_log.copy_count, 'row')}, the first being "
        f"{listing(read_log.copies[:5])}. Validation keeps each with its original."
    )
    remedy = "If they are accidents, delete them: they make the standard errors too small."
    values = {"duplicate_rows": read_log.copy_count, "rows": read_log.copies, "notice": True}
    are_many = read_log.copy_count > COPIES_FOR_A_WARNING * read_log.rows_read
    if are_many and not study.table.schema.group:
        return Finding("warning", message, remedy, values=values)
    return Finding("ok", message, remedy, values=values)


def _declared_subjects(study: Study, group: str) -> Finding:
    count = len(np.unique(study.table.unit))
    message = f'Validation keeps together the rows of each of {count:,} subjects in "{group}".'
    values = {"duplicate_rows": study.table.read_log.copy_count, "subjects": count}
    return Finding("ok", message, "", [group], values)
