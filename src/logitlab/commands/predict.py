"""`logitlab predict` scores a file with a frozen model, a piece at a time."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from logitlab.data.formats.raw_table import RawTable, ReadOptions
from logitlab.data.formats.reading import stream_cells
from logitlab.data.formats.writing import output_format, table_writer
from logitlab.data.labels import as_text
from logitlab.errors import UserError, shell_word
from logitlab.pipeline.workspace.ownership import (
    is_as_sealed,
    require_apart,
    require_outside_project_data,
    seal,
)
from logitlab.pipeline.workspace.privacy import (
    is_tracked,
    keep_out_of_git,
    warn_if_another_repository_sees,
)
from logitlab.progress import Progress
from logitlab.report.prediction_summary import PredictionSummary
from logitlab.scoring.model import Model
from logitlab.scoring.prediction import reading_for, score, typed_pieces
from logitlab.scoring.reasons import Reasons

# A folder of images is read as each image's file and label, and then its pixels.
COLUMNS_BEFORE_PIXELS = 2


def predict(
    model: Model,
    file: Path,
    output: Path,
    options: ReadOptions,
    reasons: int | None = None,
    drift_file: Path | None = None,
) -> None:
    """Write the rows of `file` to `output` with their scores, and print a summary."""
    keep_out_of_git(file)
    wanted_reasons = None if reasons is None else Reasons(model, reasons)
    _require_safe(output, file)
    if drift_file:
        _require_safe_for_drift(drift_file, file, output)
    keeps_types = output_format(output).keeps_types
    keep_out_of_git(output)
    summary = PredictionSummary(model, file.name, wanted_reasons)
    with table_writer(output) as write, Progress("Scoring", unit="rows") as progress:
        for cells, typed in typed_pieces(model, stream_cells(file, reading_for(model, options))):
            scores = score(model, typed, reasons=wanted_reasons)
            write(_with_scores(_input_columns(cells, keeps_types), scores))
            summary.add(cells, typed, scores)
            progress.advance(len(scores))
        _require_unedited(output, "--output")  # It may have been saved while we were scoring.
        if drift_file:
            summary.drift.save(drift_file)
            seal(drift_file)
    seal(output)
    warn_if_another_repository_sees(output)
    print(f"{summary.text()}\n\nPredictions: {output}")
    if drift_file:
        print(f"Drift: {drift_file}")


def _require_safe(output: Path, file: Path) -> None:
    """Refuse an output that would cost the user a file, be read as data, or be committed."""
    _require_place_for_file(output, file, "--output")
    if is_tracked(output):
        raise UserError(
            f"Git tracks {output}, so the rows would be committed. Give another --output, "
            f"or first run: git rm --cached {shell_word(str(output))}"
        )


def _require_safe_for_drift(drift_file: Path, file: Path, output: Path) -> None:
    """Refuse a drift file that would replace anything but an earlier one. It holds no rows."""
    if output.resolve().is_relative_to(drift_file.resolve()):
        raise UserError(f"The predictions go to {output}. Give another --drift.")
    _require_place_for_file(drift_file, file, "--drift")


def _require_place_for_file(path: Path, source: Path, option: str) -> None:
    require_apart(path, source, option)
    require_outside_project_data(path, option)
    if path.exists() and not path.is_file():
        kind = "a folder" if path.is_dir() else "a device or a pipe"
        raise UserError(f"{path} is {kind}. Give the name of a file as {option}.")
    _require_unedited(path, option)


def _require_unedited(path: Path, option: str) -> None:
    if path.exists() and path.stat().st_size > 0 and not is_as_sealed(path):
        raise UserError(
            f"The output would replace {path}, which was edited, or which `logitlab predict` has "
            f"no record of writing. Move it, or give another {option}."
        )


def _input_columns(cells: RawTable, keeps_types: bool) -> dict[str, pa.Array]:
    """Return the input's columns by name, in their stored types if the output can hold them."""
    if keeps_types and cells.stored is not None:
        # The frame has the names as the first file of a folder spells them.
        return dict(zip(cells.frame.columns, cells.stored.columns, strict=True))
    frame = cells.frame
    if cells.are_images:
        frame = frame.iloc[:, :COLUMNS_BEFORE_PIXELS]
    return {name: _as_arrow(column) for name, column in frame.items()}


def _as_arrow(cells: pd.Series) -> pa.Array:
    """An Arrow column has one type, so numbers that stand among text become text."""
    return pa.array(as_text(cells) if cells.dtype == object else cells)


def _with_scores(input_columns: dict[str, pa.Array], scores: pd.DataFrame) -> pa.Table:
    """Put the scores beside the input. An input column that has a score's name is renamed."""
    columns = {}
    for name, cells in input_columns.items():
        new_name = name
        if name in scores:
            while new_name in input_columns:
                new_name = f"input_{new_name}"
        columns[new_name] = cells
    return pa.table(columns | {name: pa.array(column) for name, column in scores.items()})
