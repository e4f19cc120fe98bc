"""Score a frozen model on labelled rows that it has never seen."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from logitlab.checks.finding import Finding, notices
from logitlab.errors import UserError, counted, listing, shell_word
from logitlab.evaluation.drift import Drift
from logitlab.evaluation.metrics import baseline, score
from logitlab.evaluation.predictions import Predictions
from logitlab.files import md5, round_for_hashing, write_json, write_text
from logitlab.fitting.coefficients import estimates
from logitlab.io.raw_table import ReadOptions
from logitlab.io.reading import estimated_cells, read_cells
from logitlab.memory import require_memory
from logitlab.report.page import Page
from logitlab.report.summary import data_lines, finding_lines, labelled, score_lines
from logitlab.scoring import prediction
from logitlab.scoring.model import Model
from logitlab.table.loading import BYTES_A_CELL, labelled_table
from logitlab.table.read_log import ReadLog
from logitlab.table.table import Table
from logitlab.workspace.models import reading_for
from logitlab.workspace.ownership import is_standings_file
from logitlab.workspace.privacy import keep_out_of_git
from logitlab.workspace.results import publish, recover, require_publishable


def evaluate(model: Model, file: Path, out: Path, options: ReadOptions) -> None:
    keep_out_of_git(file)
    recover(out)
    if (out / "model.json").exists():
        raise UserError(f"{out} holds a model's own results. Give another --out.")
    require_publishable(out, ["metrics.json", "report.html"], file)
    reading, classes = reading_for(model, options), model.data.classes
    require_memory(BYTES_A_CELL * estimated_cells(file, reading), f"Evaluating on {file.name}")
    cells = read_cells(file, reading)
    table = labelled_table(cells, model.data, ReadLog(rows_read=len(cells.frame)))
    flags = prediction.score(model, prediction.typed_for(model, cells))["flags"]
    findings = _findings(model, table, flags[table.rows.index])
    predictions = Predictions.of(model.log_probabilities(table.features), table)
    scores = score(predictions, classes, model.threshold)
    unaided = score(baseline(predictions, model.class_counts), classes, model.threshold)
    metrics = scores.flat() | unaided.flat("baseline_", intervals=False)
    metrics = round_for_hashing({key: value for key, value in metrics.items() if pd.notna(value)})
    how = "of a frozen model on this file"
    about = {"source": file.name, "rows": len(table), "validation": how, "data_md5": md5(file)}
    about["message"] = f'The fit ended as "{model.status}".'
    command = f"logitlab evaluate {shell_word(file.name)} --model MODEL"
    facts = table.read_log, findings, about, command
    page = Page(model, estimates(model), predictions, scores, unaided, *facts)
    with TemporaryDirectory() as scratch:
        write_json(Path(scratch, "metrics.json"), metrics)
        write_text(Path(scratch, "report.html"), page.html())
        publish(list(Path(scratch).iterdir()), out, keep=is_standings_file)
    lines = data_lines(file.name, len(table), model.data.target, classes)
    lines += score_lines(metrics, how) + finding_lines(findings)
    print(f"{labelled(lines)}\n\nResults: {out}")


def _findings(model: Model, table: Table, flags: pd.Series) -> list[dict[str, Any]]:
    drift, findings = Drift(model), []
    drift.add(table.features)
    if drifted := drift.drifted():
        moved = listing(f'"{name}" ({shift:.0%} of rows moved)' for name, shift in drifted.items())
        findings.append(
            Finding("warning", f"These differ from training: {moved}.").as_json("drift")
        )
    # A flag ends in the cell's value, which may be private, so the report counts flags by column.
    kinds = flags.str.findall(_flag_pattern(model)).explode().value_counts()
    if len(odd := kinds[~kinds.index.str.startswith("imputed")]):
        which = listing(f"{flag} ({counted(rows, 'row')})" for flag, rows in odd.items())
        findings.append(Finding("warning", f"Flagged: {which}.").as_json("data_quality"))
    return findings + [notice.as_json("data_quality") for notice in notices(table, "data_quality")]


def _flag_pattern(model: Model) -> str:
    names = "|".join(re.escape(column.name) for column in model.data.columns)
    return rf"(?:^|; )([a-z ]+: (?:{names}|pixels))(?==|; |$)"
