"""Score a file with a frozen model, a piece at a time."""

import re
from collections import Counter
from pathlib import Path

import pandas as pd

from logitlab.errors import UserError, counted, listing, shell_word
from logitlab.evaluation.drift import Drift
from logitlab.io.names import match_names
from logitlab.io.raw_table import RawTable, ReadOptions
from logitlab.io.reading import stream_cells
from logitlab.io.writing import table_writer, written_columns
from logitlab.progress import Progress
from logitlab.report.summary import labelled
from logitlab.scoring.model import Model
from logitlab.scoring.prediction import score, typed_for
from logitlab.table.labels import as_text
from logitlab.workspace.destinations import require_apart, require_outside_project_data
from logitlab.workspace.models import reading_for
from logitlab.workspace.privacy import is_tracked, keep_out_of_git

MOST_KINDS = 1000  # of flag or spelling that are counted, so that memory stays level
OUR_COLUMNS = re.compile(r"prediction|probability_.*|flags|reason_\d+", re.DOTALL)


def predict(model: Model, file: Path, output: Path, options: ReadOptions) -> None:
    keep_out_of_git(file)
    _require_safe(output, file)
    keep_out_of_git(output)
    drift, predicted, flags = Drift(model), Counter[str](), Counter[str]()
    flagged, notes = 0, dict[str, list[str]]()
    respelt: set[str] = set()
    with table_writer(output) as write, Progress("Scoring", unit="rows") as progress:
        for cells in stream_cells(file, reading_for(model, options)):
            typed = typed_for(model, cells)
            scores = score(model, typed)
            write(_beside(cells, scores))
            drift.add(typed.features)
            predicted.update(scores["prediction"].value_counts().to_dict())
            raised = scores["flags"][scores["flags"] != ""]
            flagged, notes[cells.source] = flagged + len(raised), cells.notes
            if len(flags) < MOST_KINDS:
                flags.update(raised.str.split("; ").explode().value_counts().to_dict())
            if len(respelt) < MOST_KINDS:
                respelt |= _respellings(cells, typed.features)
            progress.advance(len(scores))
    drifted = listing(
        f'"{name}" ({shift:.0%} of rows moved)' for name, shift in drift.drifted().items()
    )
    lines = [
        ("Scored", f"{file.name}, {counted(progress.done, 'row')}"),
        ("Predicted", listing(f'"{label}" ({n:,})' for label, n in predicted.most_common())),
        ("Flagged", counted(flagged, "row")),
        *(("", f"{flag} ({n:,})") for flag, n in flags.most_common(8)),
        ("Drift", (drifted or "none that this many rows can show") * bool(drift.counts)),
        ("Note", listing(sorted(respelt), 5)),
        *(("Note", note) for own in list(notes.values())[:5] for note in own),
        ("Warning", f'The fit ended as "{model.status}".' * (model.status != "converged")),
    ]
    print(f"{labelled(lines)}\n\nPredictions: {output}")


def _require_safe(output: Path, file: Path) -> None:
    """Refuse an output that would cost the user a file, be read as data, or be committed."""
    require_apart(output, file, "--output")
    require_outside_project_data(output, "--output")
    if output.is_dir():
        raise UserError(f"{output} is a folder. Give the name of a file as --output.")
    if output.exists() and output.stat().st_size and not _holds_predictions(output):
        raise UserError(
            f"The predictions would replace {output}, which is not a file of predictions as "
            "logitlab writes them. Move it, or give another --output."
        )
    if is_tracked(output):
        raise UserError(
            f"Git tracks {output}, so the rows would be committed. Give another --output, "
            f"or first run: git rm --cached {shell_word(str(output))}"
        )


def _holds_predictions(path: Path) -> bool:
    """Our columns come last. One that follows them is the user's work, such as the outcomes."""
    columns = written_columns(path)
    if not {"prediction", "flags"} <= set(columns):
        return False
    added = columns[columns.index("prediction") :]
    return all(OUR_COLUMNS.fullmatch(name) for name in added)


def _beside(cells: RawTable, scores: pd.DataFrame) -> pd.DataFrame:
    """The input's own columns, renamed only where one has the name of one of ours."""
    given = cells.frame.iloc[:, :2] if cells.are_images else cells.frame
    for name in given.columns.intersection(scores.columns):
        new = f"input_{name}"
        while new in given:
            new = f"input_{new}"
        given = given.rename(columns={name: new})
    return pd.concat([given, scores], axis=1)


def _respellings(cells: RawTable, features: pd.DataFrame) -> set[str]:
    found = set()
    for name, own in match_names(features.select_dtypes("category"), cells.frame).items():
        given = as_text(cells.frame[own]).drop_duplicates()
        read = features[name][given.index].dropna().astype(str)
        odd = read[read != given[read.index]][:5]
        found |= {f'"{given[row]}" in {name} is read as "{level}"' for row, level in odd.items()}
    return found
