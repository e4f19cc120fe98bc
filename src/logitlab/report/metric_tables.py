"""These tables give the scores: of all rows, of each class, tenth of risk and subgroup."""

import math
from itertools import groupby

from logitlab.analysis.evaluation.assessment import Assessment
from logitlab.analysis.evaluation.metrics import NAMES
from logitlab.analysis.evaluation.order import ORDER_NAMES
from logitlab.analysis.evaluation.periods import SCORES
from logitlab.analysis.evaluation.subgroups import Subgroup, share_ratios
from logitlab.report import formats
from logitlab.report.cautions import commonest_class
from logitlab.report.tables import MOST_LEVELS, TextTable

CLASS_METRICS = ("recall", "precision", "specificity", "f1", "roc_auc")

OF_PROBABILITIES = ("roc_auc", "log_loss", "calibration_slope", "observed_expected")
OF_TWO_CLASS_DECISIONS = ("flagged", "recall", "specificity", "precision", "npv")
OF_OTHER_DECISIONS = ("accuracy", "recall", "precision")


def metric_tables(assessment: Assessment) -> list[TextTable]:
    tables = [_overall_table(assessment), _optimism_table(assessment), _period_table(assessment)]
    if not assessment.predictions.is_binary:
        tables.append(_class_table(assessment))
    return [table for table in tables if table is not None]


def _overall_table(assessment: Assessment) -> TextTable:
    rows = []
    names = NAMES | ORDER_NAMES if assessment.predictions.has_order else NAMES
    for name, title in names.items():
        metric = assessment.scores.metric(name)
        baseline = assessment.baseline.metric(name).value
        if name != "flagged" or assessment.predictions.is_binary:
            interval = formats.interval(metric.low, metric.high)
            rows.append([title, formats.number(metric.value), interval, formats.number(baseline)])
    label, share = commonest_class(assessment)
    notes = [
        f"Always predicting the commonest class, “{label}”, has an accuracy of {share:.3f}. "
        "A score that is undefined, as precision is when no row is flagged, is a dash."
    ]
    caption = "Scores"
    if not assessment.predictions.is_binary:
        caption = "Scores, averaged over the classes"
        notes.append(
            "The calibration slope is not an average: it is fitted to all classes at once."
        )
    if assessment.predictions.has_order:
        notes.append("Nor are the last three, which take the classes in their order.")
    return TextTable(caption, ["Score", "Model", "95% CI", "No predictors"], rows, notes)


def _period_table(assessment: Assessment) -> TextTable | None:
    if not assessment.facts.periods:
        return None
    rows = [
        [
            period.first if period.first == period.last else f"{period.first} to {period.last}",
            f"{period.rows:,}",
            "" if period.event_rate is None else formats.percent(period.event_rate),
            *(formats.number(period.scores.get(name, math.nan)) for name in SCORES),
        ]
        for period in assessment.facts.periods
    ]
    header = ["Period", "Rows", "Event rate", *(NAMES[name] for name in SCORES)]
    note = f"The scores are {assessment.facts.validation}. The delivered model has seen all rows."
    return TextTable("Scores by period", header, rows, [note]).without_empty_columns()


def _optimism_table(assessment: Assessment) -> TextTable | None:
    optimism = assessment.scores.optimism
    if optimism is None or assessment.in_sample is None:
        return None
    apparent = assessment.in_sample.table["value"]
    corrected = assessment.scores.table["value"]
    rows = [
        [NAMES[name], *(formats.number(values[name]) for values in (apparent, optimism, corrected))]
        for name in optimism.index
    ]
    note = (
        "The apparent score is that on the training rows. The optimism is how much higher a "
        "resample's model scores on its own rows than on all rows. The corrected score is the "
        "first less the second."
    )
    header = ["Score", "Apparent", "Optimism", "Corrected"]
    return TextTable("Harrell's bootstrap correction for optimism", header, rows, [note])


def _class_table(assessment: Assessment) -> TextTable:
    scores = assessment.scores
    class_sizes = scores.confusion.sum(axis=1)
    rows = []
    for label, size in zip(assessment.model.data.classes, class_sizes, strict=True):
        cells = [formats.score_cell(*scores.metric_of_class(name, label)) for name in CLASS_METRICS]
        rows.append([label, formats.amount(size), *cells])
    size_title = "Rows" if assessment.predictions.are_counts else "Weight"
    header = ["Class", size_title, *(NAMES[name] for name in CLASS_METRICS)]
    return TextTable("Each class against the rest, with 95% intervals", header, rows, [])


def gains_table(assessment: Assessment) -> TextTable | None:
    """List every tenth of two classes, or the first tenth of each of several."""
    gains = assessment.gains.dropna(subset="lift")
    if gains.empty:  # these rows hold no event
        return None
    if assessment.predictions.is_binary:
        caption = "Each tenth of risk"
        first_column = "tenth"
    else:
        caption = "The tenth of the highest risk, for each class"
        first_column = "class"
        gains = gains[gains["tenth"] == 1]
    header = [first_column.capitalize(), "Predicted rate", "Event rate", "Gain", "Lift"]
    rows = []
    for line in gains.to_dict("records"):
        shares = [line["mean_probability"], line["event_rate"], line["gain"]]
        percentages = [formats.percent(share, decimals=1) for share in shares]
        rows.append([str(line[first_column]), *percentages, formats.number(line["lift"], ".2f")])
    return TextTable(caption, header, rows, [])


def subgroup_tables(assessment: Assessment) -> list[TextTable]:
    of_decisions = (
        OF_TWO_CLASS_DECISIONS if assessment.predictions.is_binary else OF_OTHER_DECISIONS
    )
    tables = []
    for column, of_column in groupby(assessment.subgroups, key=lambda group: group.column):
        groups = list(of_column)
        served_worse = {each.level for each in assessment.disparities if each.column == column}
        shown = _worst(groups, served_worse)
        notes = []
        if len(shown) < len(groups):
            notes.append(
                f"These are {len(shown)} of {len(groups):,} groups: any that are served worse, and "
                "then those with the lowest ROC AUC. All are in subgroups.csv."
            )
        probability_rows = []
        decision_rows = []
        for group in shown:
            name = f"{group.level} (served worse)" if group.level in served_worse else group.level
            counts = [formats.amount(group.rows), formats.number(group.events, ",")]
            probability_rows.append([name, *counts, *_cells(group, OF_PROBABILITIES)])
            decision_rows.append([name, *_cells(group, of_decisions)])
        header = ["Group", "Rows", "Events", *(NAMES[name] for name in OF_PROBABILITIES)]
        tables.append(TextTable(f"Probabilities by {column}", header, probability_rows, notes))
        header = ["Group", *(NAMES[name] for name in of_decisions)]
        tables.append(TextTable(f"Decisions by {column}", header, decision_rows, notes))
        if assessment.predictions.is_binary:
            tables.append(_ratio_table(column, groups, shown))
    return tables


def _ratio_table(column: str, groups: list[Subgroup], shown: list[Subgroup]) -> TextTable:
    cells: dict[str, list[str]] = {}
    for ratio in share_ratios(groups):
        pair = [formats.percent(ratio.share.value, 1), formats.number(ratio.value, ".2f")]
        cells.setdefault(ratio.level, []).extend(pair)
    rows = [[group.level, *cells[group.level]] for group in shown if group.level in cells]
    header = ["Group", "Flagged", "Ratio to the highest", "Not flagged", "Ratio to the highest"]
    note = "The best-treated group has the highest share of whichever decision is welcome."
    return TextTable(f"Shares flagged by {column}", header, rows, [note])


def _worst(groups: list[Subgroup], served_worse: set[str]) -> list[Subgroup]:
    """Keep as many groups as there is room for, in their own order."""
    worst_first = sorted(groups, key=lambda group: (group.level not in served_worse, _auc(group)))
    kept = {group.level for group in worst_first[:MOST_LEVELS]} | served_worse
    return [group for group in groups if group.level in kept]


def _auc(group: Subgroup) -> float:
    """Return the group's ROC AUC. A group that has none sorts last."""
    auc = group.scores.metric("roc_auc").value if group.scores else math.nan
    return auc if formats.is_known(auc) else math.inf


def _cells(group: Subgroup, names: tuple[str, ...]) -> list[str]:
    if group.scores is None:
        return [formats.UNKNOWN] * len(names)
    return [formats.score_cell(*group.scores.metric(name)) for name in names]
