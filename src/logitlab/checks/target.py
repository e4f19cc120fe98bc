"""Check that the outcome is discrete, and that every class has enough rows to learn from."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from logitlab.checks.finding import Finding
from logitlab.checks.outcome_kinds import ordered_scale, wrong_layout
from logitlab.checks.study import Study
from logitlab.data.read_log import MOST_ROWS_NAMED
from logitlab.data.table import Table
from logitlab.errors import counted, listing, override

# With this many rows of a class, each of the five default folds can test one.
FEWEST_ROWS = 5

# A class needs one row to learn from and another to test on, so this limit cannot be overruled.
FEWEST_ROWS_IF_ACCEPTED = 2

# A target with more different values than this is nearly always an identifier or a quantity.
MOST_CLASSES = 100

# A rating in half steps, from 0.5 to 5, has ten classes. More fractions suggest a measurement.
MOST_FRACTIONAL_CLASSES = 10

# Below this rate of events, few rows reach the default threshold of 0.5.
RARE_EVENT_RATE = 0.1


def check(study: Study) -> Iterator[Finding]:
    table = study.table
    if layout_error := wrong_layout(study):
        yield layout_error
        if "target" not in study.settings.checks.accept:
            return  # The remedies below would mend classes that are not classes.
    error = _not_classes(table) or _too_few_rows(study) or _class_in_one_subject(table)
    if error:
        yield error
    elif len(table.schema.classes) == 2:
        yield _event(table)
        yield from _rare_event(table)
    else:
        counts = _class_counts(table)
        message = f'Column "{table.schema.target}" has {_described(counts)}.'
        yield Finding("ok", message, "", [table.schema.target], {"class_counts": counts})
        yield from ordered_scale(table)
    yield from study.notices("target")


def _not_classes(table: Table) -> Finding | None:
    """Return an error if the target is a measurement, or has too many values to be classes."""
    target = table.schema.target
    classes = table.schema.classes
    if _is_continuous(classes):
        problem = "is continuous"
    elif len(classes) > MOST_CLASSES:
        problem = f"has more than {MOST_CLASSES} classes"
    else:
        return None
    message = f'Column "{target}" {problem}: it has {len(classes):,} different values.'
    remedy = "Logistic regression predicts classes. Cut it into some, or pick another --target."
    return Finding("error", message, remedy, [target], final=True)


def _is_continuous(classes: list[str]) -> bool:
    if len(classes) <= MOST_FRACTIONAL_CLASSES:
        return False
    numbers = pd.to_numeric(pd.Series(classes).str.replace(",", "."), errors="coerce")
    has_fractions = (numbers % 1).any()
    return bool(numbers.notna().all() and has_fractions)


def _too_few_rows(study: Study) -> Finding | None:
    """Return an error if there is only one class, or if a class has too few rows."""
    target = study.table.schema.target
    counts = _class_counts(study.table)
    small = {label: count for label, count in counts.items() if count < FEWEST_ROWS}
    # A label in so few rows may be stray text, such as a name, so only the terminal quotes it.
    common = {label: count for label, count in counts.items() if label not in small}
    is_small = study.table.class_counts < FEWEST_ROWS
    rows = study.table.rows.index[is_small[study.table.y]].unique()[:MOST_ROWS_NAMED].tolist()
    values = {"class_counts": common, "small_classes": len(small), "rows": rows}

    if len(counts) < 2 or 0 in counts.values():
        need = "A model needs two or more classes."
        message = f'Column "{target}" has {_described(counts)}. {need}'
        remedy = "Check data.target, and features.missing if it drops rows."
        finding = Finding("error", message, remedy, [target], values, final=True)
        if not small:
            return finding
        without_labels = f'Column "{target}" has no rows, or too few, of some class. {need}'
        return replace(finding, message=without_labels, quoting_message=message)
    if not small:
        return None

    remedy = "Collect more rows."
    quoting_remedy = remedy
    if len(common) >= 2:
        remedy = "Merge classes, or leave those rows out with data.missing_in."
        setting = study.as_missing_in({target: list(small)})[target]
        quoting_remedy = f"Merge classes, or leave those rows out with {setting}."
    opening = f'Column "{target}" has too few rows of'
    need = f"a class needs {FEWEST_ROWS}."
    return Finding(
        "error",
        f"{opening} {counted(len(small), 'label')}, first in row {listing(rows)}: {need}",
        remedy,
        [target],
        values,
        final=min(small.values()) < FEWEST_ROWS_IF_ACCEPTED,
        quoting_message=f"{opening} {_described(small)}: {need}",
        quoting_remedy=quoting_remedy,
    )


def _class_in_one_subject(table: Table) -> Finding | None:
    """Return an error if one subject holds all rows of a class, since folds keep it whole."""
    if not table.schema.group:
        return None
    for k, label in enumerate(table.schema.classes):
        if np.ptp(table.unit[table.y == k]) == 0:
            message = f'All rows of class "{label}" are of one subject, so none can be validated.'
            remedy = "Collect more subjects, or check data.group."
            values = {"class_counts": _class_counts(table)}
            return Finding("error", message, remedy, [table.schema.target], values)
    return None


def _event(table: Table) -> Finding:
    """Say which of two classes the model predicts."""
    schema = table.schema
    other_class, event = schema.classes
    counts = _class_counts(table)
    message = f'The event is "{event}". Column "{schema.target}" has {_described(counts)}.'
    remedy = ""
    if schema.trials:
        message = (
            f'Column "{schema.target}" counts {counts[event]:,.0f} events among the '
            f'{sum(counts.values()):,.0f} trials in "{schema.trials}". An event is class "{event}".'
        )
    elif not schema.others:  # a class that merges several labels cannot be named as the event
        remedy = f"To model the other class, set {override('data.positive', other_class)}."
    return Finding("ok", message, remedy, [schema.target], {"class_counts": counts, "event": event})


def _rare_event(table: Table) -> Iterator[Finding]:
    non_events, events = table.totals.tolist()
    rate = events / (non_events + events)
    if rate < RARE_EVENT_RATE:
        message = f"The event is rare, at {rate:.1%}, so few rows will reach a probability of 0.5."
        remedy = (
            "Lower the threshold, as in decision.threshold=0.1 or decision.recall=0.8. "
            "The probabilities are right as they are."
        )
        values = {"event_rate": rate, "notice": True}
        yield Finding("ok", message, remedy, [table.schema.target], values)


def _class_counts(table: Table) -> dict[str, float]:
    return dict(zip(table.schema.classes, table.class_counts.tolist(), strict=False))


def _described(counts: dict[str, float]) -> str:
    if not counts:
        return "no class"
    return listing((f'"{label}" ({count:,.0f})' for label, count in counts.items()), 10)
