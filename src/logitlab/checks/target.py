"""Check that the outcome is discrete, and that every class has enough rows to learn from.

It also finds outcomes that need another kind of model, such as an ordered scale.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from logitlab.checks.finding import Finding
from logitlab.checks.study import Study
from logitlab.data.formats.raw_table import name_words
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

FEWEST_STEPS = 3  # two classes are the same model in either order
SCALE_NAME = re.compile(
    r"\b(rating|grade|stage|severity|score|quality|level|satisfaction|stars|rank|scale|likert)\b"
)
SCALE_LABEL = re.compile(
    r"((very|strongly|somewhat|slightly|extremely) )?"
    r"(no|none|absent|normal|minimal|mild|moderate|marked|severe|critical|low|mid|med|medium|middle"
    r"|high|small|large|bad|poor|fair|average|good|excellent|never|rarely|seldom|sometimes|some"
    r"|often|usually|always|(dis)?agree|neutral|neither.*|(dis|un)?satisfied|(un)?likely"
    r"|negative|positive)|(stage|grade|level)( (i+|iv|v))?|i+|iv|v"
)
# These are the words of common scales, from the lowest step to the highest. The fourth is neutral.
STEPS = (
    "no none absent never normal i",
    "minimal bad poor rarely seldom ii",
    "mild low small fair disagree dissatisfied unsatisfied unlikely negative iii",
    "moderate mid med medium middle average sometimes some neutral iv",
    "marked high large good often agree satisfied likely positive v",
    "severe usually",
    "critical excellent always",
)
DEGREES = {"slightly": 0.5, "somewhat": 0.7, "very": 1.3, "strongly": 1.3, "extremely": 1.4}

# Three numbered classes lie in order by chance one time in three, and four one time in twelve.
FEWEST_STEPS_WITHOUT_A_NAME = 4
# The classes lie along a line if it holds this share of the differences between their means.
SHARE_ALONG_A_LINE = 0.8


def check(study: Study) -> Iterator[Finding]:
    table = study.table
    if layout_error := _wrong_layout(study):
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
        if study.settings.strategy.name != "ordinal":
            yield from _ordered_scale(table)
        elif not table.schema.has_order:
            yield _no_order(table)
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


def _wrong_layout(study: Study) -> Finding | None:
    """Return an error if the rows are matched sets, or if the target counts among trials."""
    target = study.table.schema.target
    read_log = study.table.read_log
    if sets := read_log.matched_sets:
        message = (
            f'Column "{sets.column}" has {sets.count:,} sets with exactly one case of "{target}" '
            "each, which means a matched design. An ordinary fit gives biased odds ratios for it, "
            "with or without that column."
        )
        setting = override("data.matched", sets.column)
        in_place = " in place of data.group" if study.table.schema.group else ""
        remedy = f"Set {setting}{in_place}, for conditional logistic regression."
        return Finding("error", message, remedy, [sets.column], {"matched_sets": sets.count})
    if trials := read_log.trials:
        message = (
            f'Column "{target}" looks like a count of events out of the trials in "{trials}", '
            "and not like classes: it holds whole numbers that never exceed that column."
        )
        remedy = (
            f"If it is a count, set {override('data.trials', trials)}. Or write each row as two, "
            "one with the outcome 1 and the number of events, and one with the outcome 0 and the "
            "number of other trials, and name that column of numbers in data.weight. "
            f"If the values are classes, set {study.accepting('target')}."
        )
        return Finding("error", message, remedy, [target, trials], {"trials": trials})
    return None


def _ordered_scale(table: Table) -> Iterator[Finding]:
    """Yield a warning if the classes seem to have an order, which the model does not use."""
    if not _looks_ordered(table):
        return
    target = table.schema.target
    message = (
        f'Column "{target}" looks like an ordered scale or a count. The model takes its values '
        "for classes with no order, so its probabilities hold, but it has more coefficients than "
        "it may need."
    )
    remedy = "For one odds ratio over the whole scale, set strategy=ordinal."
    if not table.schema.has_order:
        remedy += f" {_proposed_order(table)}"
    yield Finding("warning", message, remedy, [target], {"ordered": True})


def _no_order(table: Table) -> Finding:
    target = table.schema.target
    message = f'strategy=ordinal needs the order of the classes of column "{target}".'
    return Finding("error", message, _proposed_order(table), [target], final=True)


def _proposed_order(table: Table) -> str:
    """Propose an order by the labels' words. It is only a guess, so the user must set it."""
    setting = override("data.order", sorted(table.schema.classes, key=_place_on_a_scale))
    return f"List the classes from the lowest to the highest. If this is right, set {setting}."


def _place_on_a_scale(label: str) -> float:
    if number := re.search(r"-?\d+(\.\d+)?", label):
        return float(number[0]) - 0.5 * label.startswith("<") + 0.5 * label.startswith(">")
    words = name_words(label).split()
    places = [place for place, step in enumerate(STEPS, -3) if set(words) & set(step.split())]
    if not places or "neither" in words:
        return 0.0
    return places[0] * max((DEGREES[word] for word in words if word in DEGREES), default=1.0)


def _looks_ordered(table: Table) -> bool:
    classes = table.schema.classes
    if len(classes) < FEWEST_STEPS:
        return False
    if table.schema.ordered or all(SCALE_LABEL.fullmatch(name_words(label)) for label in classes):
        return True
    numbers = pd.to_numeric(pd.Series(classes), errors="coerce")
    if numbers.isna().any():
        return False
    if SCALE_NAME.search(name_words(table.schema.target)):
        return True
    return len(classes) >= FEWEST_STEPS_WITHOUT_A_NAME and _means_follow(numbers, table)


def _means_follow(class_numbers: pd.Series, table: Table) -> bool:
    """Tell whether the classes' mean predictors lie along one line, in the classes' order."""
    names = [column.name for column in table.schema.columns if column.kind == "number"]
    if not names:
        return False
    features = table.features[names]
    by_class = features.groupby(class_numbers.to_numpy()[table.y])
    means = ((by_class.mean() - features.mean()) / features.std()).fillna(0.0).to_numpy()
    # The mean of a small class is noisy, so it has less say in the line's direction.
    weighted_means = means * np.sqrt(by_class.size().to_numpy())[:, None]
    _, lengths, directions = np.linalg.svd(weighted_means, full_matrices=False)
    is_on_a_line = lengths[0] ** 2 > SHARE_ALONG_A_LINE * (lengths**2).sum()
    steps = np.diff(means @ directions[0])
    return bool(is_on_a_line and ((steps > 0).all() or (steps < 0).all()))
