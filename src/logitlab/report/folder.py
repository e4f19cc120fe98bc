"""The files of a results folder are written here. A new kind of result adds a line."""

from pathlib import Path

import pandas as pd

from logitlab.analysis.evaluation.assessment import Assessment, TrainingRun
from logitlab.analysis.evaluation.run_facts import RunFacts
from logitlab.analysis.evaluation.subgroups import subgroup_table
from logitlab.analysis.evaluation.thresholds import thresholds_by_share
from logitlab.analysis.fitting.effects import effects_table
from logitlab.checks.finding import Findings
from logitlab.data.formats.writing import write_csv
from logitlab.files import round_for_hashing, write_json, write_text
from logitlab.report.cautions import facts_with_cautions

DIGITS = 8  # as in metrics.json
# The ends of a smooth curve are so loosely fitted that later digits differ between processors.
CALIBRATION_DIGITS = 5


def write_results(assessment: Assessment, folder: Path) -> None:
    """Write every file but the report. Evaluating a frozen model gives only its scores."""
    write_json(folder / "metrics.json", assessment.metrics())
    for name, table in _score_tables(assessment).items():
        write_csv(table, folder / name)
    if assessment.training:
        assessment.model.save(folder / "model.json")
        write_csv(assessment.coefficients, folder / "coefficients.csv")
        effects = effects_table(assessment.model, assessment.effects)
        write_csv(_rounded(effects, DIGITS), folder / "effects.csv")
        # The edges of the bins keep every digit.
        counts = _rounded(assessment.scorecard[["rows", "events", "woe"]], DIGITS)
        write_csv(assessment.scorecard.assign(**counts.to_dict("series")), folder / "scorecard.csv")
        write_csv(assessment.training.selection, folder / "selection.csv")
        facts = facts_with_cautions(assessment)
        write_run_record(facts, assessment.findings, assessment.training, folder)
    if assessment.explanation:
        write_csv(assessment.explanation.odds_ratios, folder / "odds_ratios.csv")
        write_csv(assessment.explanation.odds_ratios_within, folder / "odds_ratios_within.csv")
        write_csv(assessment.explanation.tests, folder / "tests.csv")
        write_csv(assessment.explanation.table_one, folder / "table_one.csv")


def write_run_record(
    facts: RunFacts, findings: Findings, training: TrainingRun, folder: Path
) -> None:
    """Write the files that every run leaves, even one whose fit failed."""
    facts.save(folder)
    findings.save(folder)
    write_csv(training.loss_curves.reset_index(names="step"), folder / "curves.csv")


def write_report(assessment: Assessment, command: str, folder: Path) -> None:
    """Write `report.html`, which ends with the command that reproduces it."""
    from logitlab.report.page import Page  # Matplotlib is slow to import

    write_text(folder / "report.html", Page(assessment, command).html())


def _score_tables(assessment: Assessment) -> dict[str, pd.DataFrame]:
    """Return each table by its file's name. One that does not apply has only its header."""
    subgroups = subgroup_table(assessment.subgroups, in_sample=assessment.out_of_sample is None)
    ranking = assessment.event_ranking if assessment.predictions.is_binary else None
    return {
        "thresholds.csv": _rounded(thresholds_by_share(ranking), DIGITS),
        "confusion.csv": _rounded(_confusion_table(assessment), DIGITS),
        "subgroups.csv": _rounded(subgroups, DIGITS),
        "gains.csv": _rounded(assessment.gains, DIGITS),
        "calibration.csv": _rounded(_calibration_table(assessment), CALIBRATION_DIGITS),
        "decision_curve.csv": _rounded(_decision_table(assessment), DIGITS),
    }


def _confusion_table(assessment: Assessment) -> pd.DataFrame:
    classes = assessment.model.data.classes
    cells = pd.MultiIndex.from_product([classes, classes], names=["true", "predicted"])
    return pd.DataFrame({"rows": assessment.scores.confusion.ravel()}, cells).reset_index()


def _calibration_table(assessment: Assessment) -> pd.DataFrame:
    curves = {"group": assessment.calibration_curve, "smooth": assessment.smooth_calibration}
    tables = [
        pd.DataFrame({"kind": kind, **vars(curve)}) for kind, curve in curves.items() if curve
    ]
    return pd.concat(tables, ignore_index=True)


def _decision_table(assessment: Assessment) -> pd.DataFrame:
    names = ["threshold", "net_benefit", "net_benefit_of_all"]
    curve = assessment.decision_curve
    if curve is None:
        return pd.DataFrame(columns=names)
    columns = [curve.thresholds, curve.of_model, curve.of_acting_on_all]
    return pd.DataFrame(dict(zip(names, columns, strict=True)))


def _rounded(table: pd.DataFrame, digits: int) -> pd.DataFrame:
    rounded = table.copy()
    for name in table.select_dtypes(float):
        rounded[name] = pd.Series(round_for_hashing(table[name].tolist(), digits), dtype=float)
    return rounded
