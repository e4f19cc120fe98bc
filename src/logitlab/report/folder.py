"""The files of a results folder are written here. A new kind of result adds a line."""

from pathlib import Path

from logitlab.analysis.evaluation.assessment import Assessment, TrainingRun
from logitlab.analysis.evaluation.run_facts import RunFacts
from logitlab.checks.finding import Findings
from logitlab.data.formats.writing import write_csv
from logitlab.files import write_json, write_text
from logitlab.report.cautions import facts_with_cautions
from logitlab.report.score_tables import score_tables


def write_results(assessment: Assessment, folder: Path) -> None:
    """Write every file but the report. Evaluating a frozen model gives only its scores."""
    write_json(folder / "metrics.json", assessment.metrics())
    for name, table in score_tables(assessment).items():
        write_csv(table, folder / name)
    if assessment.training:
        assessment.model.save(folder / "model.json")
        write_csv(assessment.coefficients, folder / "coefficients.csv")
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
