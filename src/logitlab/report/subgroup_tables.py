"""Each column of `evaluation.by` has a table of its probabilities, and one of its decisions."""

import math
from itertools import groupby

from logitlab.analysis.evaluation.assessment import Assessment
from logitlab.analysis.evaluation.metrics import NAMES
from logitlab.analysis.evaluation.subgroups import Subgroup
from logitlab.report import formats
from logitlab.report.metric_tables import score_cell
from logitlab.report.tables import MOST_LEVELS, TextTable

OF_PROBABILITIES = ("roc_auc", "log_loss", "calibration_slope", "observed_expected")
OF_TWO_CLASS_DECISIONS = ("flagged", "recall", "specificity", "precision", "npv")
OF_OTHER_DECISIONS = ("accuracy", "recall", "precision")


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
    return tables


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
    return [score_cell(group.scores.metric(name)) for name in names]
