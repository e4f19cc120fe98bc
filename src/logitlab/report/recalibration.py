"""A recalibration's files and printed summary set the old model's scores beside the new one's."""

from pathlib import Path

from logitlab.analysis.evaluation.assessment import Assessment
from logitlab.analysis.evaluation.metrics import NAMES
from logitlab.analysis.evaluation.run_facts import Bounded
from logitlab.files import write_json
from logitlab.report import formats
from logitlab.report.folder import write_report, write_results
from logitlab.report.formats import MOST_CLASSES, Lines, labelled
from logitlab.report.summary import Summary

COMPARED = ["log_loss", "brier", "roc_auc", "calibration_slope", "calibration_intercept"]
COMPARED_AT_THRESHOLD = ["recall", "specificity"]


def write_folder(assessment: Assessment, command: str, folder: Path) -> None:
    """Write the usual results. The metrics gain the line, and the old model's scores."""
    recalibration = assessment.facts.recalibration
    assert recalibration
    write_results(assessment, folder)
    write_json(folder / "metrics.json", assessment.metrics() | recalibration.metrics())
    write_report(assessment, command, folder)


def summary_text(assessment: Assessment) -> str:
    """Return the usual summary, and below it the line and the comparison."""
    recalibration = assessment.facts.recalibration
    assert recalibration
    is_binary = assessment.predictions.is_binary
    lines: Lines = [("Slope", _with_interval(recalibration.slope))]
    for label, intercept in list(recalibration.intercepts.items())[:MOST_CLASSES]:
        logit = "" if is_binary else f", for {label}"
        lines.append(("Intercept", _with_interval(intercept) + logit))
    if len(recalibration.intercepts) > MOST_CLASSES:
        lines.append(("", "The other intercepts are in the report."))
    lines.append(("Change", f"in log-loss, {_with_interval(recalibration.log_loss_change, '.4f')}"))

    lines.append(("", _row("On these rows", "Old", "New")))
    for name in COMPARED + COMPARED_AT_THRESHOLD:
        old = formats.number(recalibration.old_scores.get(name), ".4f")
        new = formats.number(assessment.scores.metric(name).value, ".4f")
        lines.append(("", _row(NAMES[name], old, new)))
    if is_binary:
        thresholds = (recalibration.old_threshold, assessment.model.threshold)
        lines.append(("", _row("Threshold", *(f"{value:.4f}" for value in thresholds))))
    return f"{Summary.of(assessment).text()}\n\n{labelled(lines)}"


def _row(title: str, old: str, new: str) -> str:
    return f"{title:<26}{old:>9}{new:>9}"


def _with_interval(estimate: Bounded, form: str = ".3f") -> str:
    value = formats.number(estimate.value, form)
    if estimate.low is None:
        return value
    low = formats.number(estimate.low, form)
    high = formats.number(estimate.high, form)
    return f"{value} (95% interval {low} to {high})"
