"""A matched study knows no absolute risk, so its results are odds ratios and scores within sets."""

from pathlib import Path

import pandas as pd

from logitlab.analysis.evaluation.run_facts import RunFacts
from logitlab.analysis.explanation.result import Explanation
from logitlab.analysis.fitting import effects, selection
from logitlab.analysis.fitting.result import TrainingResult
from logitlab.checks.finding import Findings
from logitlab.data.formats.writing import write_csv
from logitlab.data.table import Table
from logitlab.files import read_json, write_json
from logitlab.report import formats
from logitlab.report.formats import Lines, data_lines, labelled
from logitlab.report.summary import finding_lines, odds_ratio_lines, penalty_text, read_odds_ratios
from logitlab.report.tables import TextTable

# These files do not apply to a matched study, and so have only their headers.
HEADERS = {
    "effects.csv": ",".join(effects.EFFECT_COLUMNS),
    "scorecard.csv": ",".join(effects.CARD_COLUMNS),
    "selection.csv": ",".join(selection.COLUMNS),
    "subgroups.csv": (
        "column,level,rows,events,log_loss,brier,roc_auc,gini,ks,average_precision,"
        "calibration_slope,calibration_intercept,observed_expected,accuracy,precision,npv,"
        "recall,specificity,f1,flagged"
    ),
    "gains.csv": (
        "class,tenth,rows,events,event_rate,mean_probability,share_of_rows,gain,lift,"
        "cumulative_lift"
    ),
    "thresholds.csv": "threshold,flagged,recall,precision,specificity,event_rate_not_flagged",
    "confusion.csv": "true,predicted,rows",
    "calibration.csv": "kind,predicted,observed,low,high",
    "decision_curve.csv": "threshold,net_benefit,net_benefit_of_all",
}


def write_matched_results(
    result: TrainingResult, explanation: Explanation, metrics: dict[str, float], folder: Path
) -> None:
    write_json(folder / "metrics.json", metrics)
    result.model.save(folder / "model.json")
    write_csv(result.coefficients, folder / "coefficients.csv")
    write_csv(explanation.odds_ratios, folder / "odds_ratios.csv")
    write_csv(explanation.odds_ratios_within, folder / "odds_ratios_within.csv")
    write_csv(explanation.tests, folder / "tests.csv")
    write_csv(explanation.table_one, folder / "table_one.csv")
    for name, header in HEADERS.items():
        write_csv(pd.DataFrame(columns=header.split(",")), folder / name)


def matched_summary(folder: Path) -> str:
    facts = RunFacts.load(folder)
    lines = data_lines(facts.source, facts.rows, facts.target, facts.classes)
    lines += odds_ratio_lines(read_odds_ratios(folder), is_binary=True)
    lines += _fit_lines(facts, read_json(folder / "metrics.json"))
    return labelled(lines + finding_lines(Findings.load(folder)))


def _fit_lines(facts: RunFacts, metrics: dict[str, float]) -> Lines:
    assert facts.penalty
    prefix = "" if "log_loss" in metrics else "train_"
    loss, concordance = metrics[f"{prefix}log_loss"], metrics[f"{prefix}concordance"]
    baseline = f"with no predictors, log-loss is {metrics['baseline_log_loss']:.4f}"
    return [
        ("Model", "conditional logistic regression, which has no intercept and no absolute risk"),
        ("Penalty", penalty_text(facts.penalty)),
        ("Fit", facts.message),
        ("Scores", f"conditional log-loss {loss:.4f} a set, concordance {concordance:.4f}"),
        ("", f"{facts.validation}; {baseline}"),
        ("Reference", str(facts.reference_note)),
    ]


def matched_page(
    facts: RunFacts,
    table: Table,
    findings: Findings,
    result: TrainingResult,
    explanation: Explanation,
    metrics: dict[str, float],
    command: str,
) -> str:
    # Matplotlib is slow to import.
    from logitlab.report.odds_ratios import interaction_tables, odds_ratio_tables
    from logitlab.report.page import template_environment
    from logitlab.report.spline_plots import spline_panels
    from logitlab.report.table_one import table_one_text

    model = result.model
    rows = [
        [line["term"], *(formats.number(line[name], ".4g") for name in ("estimate", "se"))]
        for line in result.coefficients.to_dict("records")
    ]
    header = ["Term", "Estimate", "Standard error"]
    values = {
        "facts": facts,
        "assessment": {"findings": findings, "read_log": table.read_log},
        "explanation": explanation,
        "fit_lines": _fit_lines(facts, metrics),
        "odds_ratios": odds_ratio_tables(explanation, model),
        "spline_panels": spline_panels(explanation, model),
        "interactions": interaction_tables(explanation, model),
        "effect_plots": [],
        "table_one": table_one_text(explanation.table_one),
        "equation": TextTable("Log-odds within a set", header, rows, [result.inference]),
        "command": command,
    }
    return template_environment().get_template("matched.html").render(values)
