"""What a command prints when it ends."""

import textwrap
from pathlib import Path
from typing import Any

from logitlab.errors import counted, quoted
from logitlab.files import read_json

HEADLINES = {"log_loss": "log-loss", "roc_auc": "ROC AUC", "brier": "Brier", "accuracy": "accuracy"}
MOST_NOTES = 8
Lines = list[tuple[str, str]]


def summary(folder: Path) -> str:
    about, metrics = read_json(folder / "run.json"), read_json(folder / "metrics.json")
    penalty, reference = about["penalty"], about["reference"]
    strength = f" at {penalty['strength']:.3g}" if penalty["strength"] else ""
    subsample = f", on a subsample of {reference['rows']:,} rows" if reference["subsample"] else ""
    threshold = metrics.get("threshold", 0.5)
    lines = [
        *data_lines(about["source"], about["rows"], about["target"], about["classes"]),
        ("Sample", about.get("sample", "")),
        ("Penalty", f"{penalty['name']}{strength} ({penalty['reason']})"),
        ("Fit", about["message"]),
        ("Threshold", f"{threshold:.3g} ({about['threshold']})" * (threshold != 0.5)),
        *score_lines(metrics, about["validation"]),
        (
            "Reference",
            f"{reference['verdict']}: probabilities are within "
            f"{max(reference['probability_gap'], 1e-7):.1g} of scikit-learn's{subsample}",
        ),
    ]
    return labelled(lines + finding_lines(read_json(folder / "checks.json")["findings"]))


def data_lines(source: str, rows: int, target: str, classes: list[str]) -> Lines:
    outcome = f'the event is "{classes[1]}"' if len(classes) == 2 else quoted(classes, 10)
    return [("Data", f"{source}, {counted(rows, 'row')}"), ("Target", f"{target}: {outcome}")]


def score_lines(metrics: dict[str, Any], how: str) -> Lines:
    prefix = "" if "log_loss" in metrics else "train_"
    known = {prefix + key: label for key, label in HEADLINES.items() if prefix + key in metrics}
    scores = ", ".join(f"{label} {metrics[key]:.4f}" for key, label in known.items())
    unaided = f"{how}; with no predictors, log-loss is {metrics['baseline_log_loss']:.4f}"
    return [("Scores", scores), ("", unaided)]


def finding_lines(findings: list[dict[str, Any]]) -> Lines:
    notes = [
        finding["message"]
        for finding in findings
        if finding["values"].get("notice") and finding["severity"] == "ok"
    ]
    lines = note_lines(notes)
    for finding in findings:
        if finding["severity"] != "ok":
            lines += [("Warning", finding["message"]), ("", finding["remedy"])]
    return lines


def note_lines(notes: list[str]) -> Lines:
    more = [f"{len(notes) - MOST_NOTES} more are in the report."] * (len(notes) > MOST_NOTES)
    return [("Note", note) for note in notes[:MOST_NOTES] + more]


def labelled(lines: Lines) -> str:
    """A line with no label is never wrapped: it may hold a setting to paste."""
    return "\n".join(
        textwrap.fill(
            text,
            100,
            initial_indent=f"{label:<10}",
            subsequent_indent=" " * 10,
            break_long_words=False,
            break_on_hyphens=False,
        )
        if label
        else " " * 10 + text
        for label, text in lines
        if text
    )
