"""Find outcomes that need another kind of model. This is part of the `target` check."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from logitlab.checks.finding import Finding
from logitlab.checks.study import Study
from logitlab.data.name_words import name_words
from logitlab.data.table import Table
from logitlab.errors import override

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

# Three numbered classes lie in order by chance one time in three, and four one time in twelve.
FEWEST_STEPS_WITHOUT_A_NAME = 4
# The classes lie along a line if it holds this share of the differences between their means.
SHARE_ALONG_A_LINE = 0.8


def wrong_layout(study: Study) -> Finding | None:
    """Return an error if the rows are matched sets, or if the target counts among trials."""
    target = study.table.schema.target
    read_log = study.table.read_log
    if sets := read_log.matched_sets:
        message = (
            f'Column "{sets.column}" has {sets.count:,} sets with exactly one case of "{target}" '
            "each, which means a matched design. An ordinary fit gives biased odds ratios for it, "
            "with or without that column."
        )
        remedy = (
            "It needs conditional logistic regression, which logitlab does not offer. "
            "Use clogit in R or Stata, or ConditionalLogit in statsmodels."
        )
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


def ordered_scale(table: Table) -> Iterator[Finding]:
    """Yield a warning if the classes seem to have an order, which the model does not use."""
    if not _looks_ordered(table):
        return
    target = table.schema.target
    message = (
        f'Column "{target}" looks like an ordered scale or a count. The model takes its values '
        "for classes with no order, so its probabilities hold, but it has more coefficients than "
        "it may need."
    )
    remedy = (
        "One odds ratio for the whole scale needs ordinal logistic regression, which logitlab does "
        "not offer. You can also cut the scale into two classes in the file."
    )
    yield Finding("warning", message, remedy, [target], {"ordered": True})


def _looks_ordered(table: Table) -> bool:
    classes = table.schema.classes
    if len(classes) < FEWEST_STEPS:
        return False
    if all(SCALE_LABEL.fullmatch(name_words(label)) for label in classes):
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
