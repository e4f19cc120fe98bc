"""Rows are independent: not copies, and not repeated measurements of one subject."""

from collections.abc import Iterator

import numpy as np

from logitlab.checks.finding import Finding
from logitlab.checks.study import Study
from logitlab.errors import counted, listing, override


def check(study: Study) -> Iterator[Finding]:
    table, read_log, group = study.table, study.table.read_log, study.table.schema.group
    values = {"duplicate_rows": read_log.copy_count}
    repeated = {name: s for name, s in read_log.subjects.items() if s.share > 0.1 and not group}
    for name, subjects in repeated.items():
        stops = subjects.share > 0.5
        remedy = f"If they are subjects, set {override('data.group', name)}."
        yield Finding(
            "error" if stops else "warning",
            f'Column "{name}" looks like an identifier, yet {subjects.share:.0%} of the rows share '
            f"theirs with another row: it has {subjects.count:,} values. Scores are too good when "
            "one subject is both trained on and tested.",
            remedy + (f" If they are not, set {study.accepting('independence')}." if stops else ""),
            [name],
            values | {"subjects": subjects.count},
        )
    if read_log.copy_count:
        many = read_log.copy_count > 0.05 * read_log.rows_read and not group
        yield Finding(
            "warning" if many else "ok",
            f"Copies of an earlier row: {counted(read_log.copy_count, 'row')}, the first being "
            f"{listing(read_log.copies[:5])}. Validation keeps each with its original.",
            "If they are accidents, delete them: they make the standard errors too small.",
            values=values | {"rows": read_log.copies, "notice": True},
        )
    if group:
        count = len(np.unique(table.unit))
        message = f'Validation keeps together the rows of each of {count:,} subjects in "{group}".'
        yield Finding("ok", message, "", [group], values | {"subjects": count})
    elif not repeated and not read_log.copy_count:
        yield Finding("ok", "No copied rows, and no subject that repeats.", values=values)
