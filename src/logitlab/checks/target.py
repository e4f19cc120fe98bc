"""The outcome is discrete, and every class has rows enough to learn from."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from logitlab.checks.finding import Finding, notices
from logitlab.checks.study import Study
from logitlab.errors import listing, override

FEWEST_ROWS, MOST_CLASSES, RARE = 5, 100, 0.1


def check(study: Study) -> Iterator[Finding]:
    table, schema = study.table, study.table.schema
    name, own = schema.target, [schema.target]
    counts = dict(zip(schema.classes[: MOST_CLASSES + 1], table.totals.tolist(), strict=False))
    values = {"class_counts": counts}
    numbers = pd.to_numeric(pd.Series(schema.classes).str.replace(",", "."), errors="coerce")
    measured = numbers.notna().all() and len(counts) > 10 and (numbers % 1).any()
    if measured or len(schema.classes) > MOST_CLASSES:
        kind = "is continuous" if measured else f"has more than {MOST_CLASSES} classes"
        message = f'Column "{name}" {kind}: it has {len(schema.classes):,} different values.'
        remedy = "Logistic regression predicts classes. Cut it into some, or pick another --target."
        yield Finding("error", message, remedy, own, final=True)
    elif len(counts) < 2 or not all(counts.values()):
        message = f'Column "{name}" has {_described(counts)}. A model needs two or more classes.'
        remedy = "Check data.target, and features.missing if it drops rows."
        yield Finding("error", message, remedy, own, values, final=True)
    elif few := {label: n for label, n in counts.items() if n < FEWEST_ROWS}:
        message = (
            f'Column "{name}" has too few rows of {_described(few)}: a class needs {FEWEST_ROWS}.'
        )
        remedy = "Collect more rows."
        if len(counts) - len(few) >= 2:
            remedy = f"Merge classes, or leave those rows out with {study.as_missing(list(few))}."
        yield Finding("error", message, remedy, own, values, final=min(few.values()) < 2)
    elif lone := _in_one_unit(study):
        message = f'All rows of class "{lone}" are of one subject, so none can be validated.'
        yield Finding("error", message, "Collect more subjects, or check data.group.", own, values)
    elif len(counts) == 2:
        other, event = schema.classes
        message = f'The event is "{event}". Column "{name}" has {_described(counts)}.'
        remedy = f"To model the other class, set {override('data.positive', other)}."
        yield Finding(
            "ok", message, "" if schema.others else remedy, own, values | {"event": event}
        )
        if (rate := counts[event] / sum(counts.values())) < RARE:
            remedy = (
                "Lower the threshold, as in decision.threshold=0.1 or decision.recall=0.8. "
                "The probabilities are right as they are."
            )
            message = (
                f"The event is rare, at {rate:.1%}, so few rows will reach a probability of 0.5."
            )
            yield Finding("ok", message, remedy, own, {"event_rate": rate, "notice": True})
    else:
        yield Finding("ok", f'Column "{name}" has {_described(counts)}.', "", own, values)
    yield from notices(table, "target")


def _described(counts: dict[str, float]) -> str:
    return (
        listing((f'"{label}" ({count:,.0f})' for label, count in counts.items()), 10) or "no class"
    )


def _in_one_unit(study: Study) -> str:
    table = study.table
    for k, label in enumerate(table.schema.classes):
        if table.schema.group and np.ptp(table.unit[table.y == k]) == 0:
            return label
    return ""
