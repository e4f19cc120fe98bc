"""`logitlab evaluate` scores a frozen model on labelled rows that it has never seen."""

from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from logitlab.checks.finding import Finding, Findings, notices
from logitlab.errors import UserError, counted, listing, shell_word
from logitlab.evaluation.assessment import Assessment, assess
from logitlab.evaluation.drift import Drift
from logitlab.evaluation.run_facts import RunFacts
from logitlab.files import md5
from logitlab.io.raw_table import ReadOptions
from logitlab.io.reading import estimated_cells, read_cells
from logitlab.memory import require_memory
from logitlab.report.folder import write_report, write_results
from logitlab.report.summary import Summary
from logitlab.scoring.model import Model
from logitlab.scoring.prediction import all_flags, typed_for
from logitlab.table.loading import BYTES_A_CELL, labelled_table
from logitlab.table.parse import Typed
from logitlab.table.read_log import ReadLog
from logitlab.table.table import Table
from logitlab.workspace.models import reading_for
from logitlab.workspace.ownership import is_leaderboard_file
from logitlab.workspace.privacy import keep_out_of_git
from logitlab.workspace.results import publish, recover, require_publishable


def evaluate(model: Model, file: Path, out: Path, options: ReadOptions) -> None:
    """Write the metrics and the report to `out`, and print a summary."""
    keep_out_of_git(file)
    recover(out)
    if (out / "model.json").exists():
        raise UserError(f"{out} holds a model's own results. Give another --out.")
    require_publishable(out, ["metrics.json", "report.html"], file)

    assessment = _assess_on_file(model, file, options)
    command = f"logitlab evaluate {shell_word(file.name)} --model MODEL"
    with TemporaryDirectory() as scratch:
        draft = Path(scratch)
        write_results(assessment, draft)
        write_report(assessment, command, draft)
        publish(list(draft.iterdir()), out, keep=is_leaderboard_file)
    print(f"{Summary.of(assessment).text()}\n\nResults: {out}")


def _assess_on_file(model: Model, file: Path, options: ReadOptions) -> Assessment:
    reading = reading_for(model, options)
    require_memory(BYTES_A_CELL * estimated_cells(file, reading), f"Evaluating on {file.name}")
    cells = read_cells(file, reading)
    typed = typed_for(model, cells)
    table = labelled_table(cells, model.data, ReadLog(rows_read=len(cells.frame)))
    findings = findings_on_new_rows(model, typed, table)
    facts = RunFacts(
        status=model.status,
        message=f'The fit ended as "{model.status}".',
        source=file.name,
        rows=table.read_log.rows_used,
        target=model.data.target,
        classes=model.data.classes,
        data_md5=md5(file),
        validation="of a frozen model on this file",
    )
    return assess(model, table, Findings(findings), facts)


def findings_on_new_rows(model: Model, typed: Typed, table: Table) -> list[Finding]:
    """Say how new rows differ from the training rows, and what was decided in reading them."""
    return [
        *_drift_findings(model, table),
        *_flag_findings(model, typed, table),
        *notices(table, "data_quality"),
    ]


def _drift_findings(model: Model, table: Table) -> list[Finding]:
    """Warn of the columns whose distribution differs from that in training."""
    drift = Drift(model)
    drift.add(table.file_features)
    shifts = drift.drifted()
    if not shifts:
        return []
    columns = listing(f'"{name}" ({shift:.0%} of rows moved)' for name, shift in shifts.items())
    return [Finding("warning", f"These differ from training: {columns}.", check="drift")]


def _flag_findings(model: Model, typed: Typed, table: Table) -> list[Finding]:
    """Warn of the flags that `predict` would give these rows, except those for a filled gap.

    A flag such as `unseen level: ward=north` ends in the cell's value, which may be private. The
    flags are therefore counted by their kind and column alone.
    """
    is_evaluated = typed.features.index.isin(table.rows.index)
    counts = Counter[str]()
    for flag in all_flags(model, typed):
        rows = int((flag.rows & is_evaluated).sum())
        if rows and flag.problem != "imputed":
            counts[f"{flag.problem}: {flag.column}"] += rows
    if not counts:
        return []
    flagged = listing(f"{flag} ({counted(rows, 'row')})" for flag, rows in counts.most_common())
    return [Finding("warning", f"Flagged: {flagged}.", check="data_quality")]
