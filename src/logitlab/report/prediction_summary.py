"""`logitlab predict` ends with a summary, which is gathered a piece of the file at a time."""

from collections import Counter
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from logitlab.analysis.evaluation.drift import Drift
from logitlab.data.formats.raw_table import RawTable, match_names
from logitlab.data.labels import as_text
from logitlab.data.parse import Typed
from logitlab.errors import counted, listing, quoted
from logitlab.report.formats import labelled
from logitlab.scoring.model import Model
from logitlab.scoring.prediction import FLAG_SEPARATOR
from logitlab.scoring.reasons import Reasons, columns_with_rough_means
from logitlab.scoring.refusals import OPEN_MARK_ADVICE, columns_with_open_mark

# Flags and spellings hold the cells' text, so there may be one for each row. They are no longer
# collected once there are this many, which keeps the memory level.
MOST_TEXTS_COLLECTED = 1000
# These limits keep the summary within one screen.
MOST_FLAGS_SHOWN = 8
MOST_RESPELLINGS_SHOWN = 5
MOST_FILES_WITH_NOTES = 5


class PredictionSummary:
    """What was predicted, which rows were flagged, and which columns have drifted."""

    def __init__(self, model: Model, file_name: str, reasons: Reasons | None) -> None:
        self.model = model
        self.file_name = file_name
        self.reasons = reasons
        self.drift = Drift(model)
        self.rows_by_prediction = Counter[str]()
        self.rows_by_flag = Counter[str]()
        self.flagged_rows = 0
        self.respellings: set[str] = set()
        self.with_open_mark: set[str] = set()
        self.notes_by_file: dict[str, list[str]] = {}

    def add(self, cells: RawTable, typed: Typed, scores: pd.DataFrame) -> None:
        """Count one piece of the file, from its raw cells, its typed columns and its scores."""
        headings = [f"probability_{label}" for label in self.model.data.classes]
        self.drift.add(typed.features, scores[headings].to_numpy().T)
        self.with_open_mark |= columns_with_open_mark(self.model.data, typed)
        self.rows_by_prediction.update(scores["prediction"].value_counts().to_dict())
        self.notes_by_file[cells.source] = cells.notes
        flags = scores["flags"][scores["flags"] != ""]
        self.flagged_rows += len(flags)
        if len(self.rows_by_flag) < MOST_TEXTS_COLLECTED:
            for joined_flags, rows in flags.value_counts(sort=False).items():
                for flag in joined_flags.split(FLAG_SEPARATOR):
                    self.rows_by_flag[flag] += rows
        if len(self.respellings) < MOST_TEXTS_COLLECTED:
            self.respellings |= _respellings(cells, typed.features)

    def text(self) -> str:
        """Return the summary as it is printed."""
        predictions = self.rows_by_prediction.most_common()
        lines = [
            ("Scored", f"{self.file_name}, {counted(self.rows_by_prediction.total(), 'row')}"),
            (
                "Predicted",
                listing(f'"{label}" ({rows:,})' for label, rows in predictions) or "none",
            ),
            ("Flagged", counted(self.flagged_rows, "row")),
        ]
        for flag, rows in self.rows_by_flag.most_common(MOST_FLAGS_SHOWN):
            lines.append(("", f"{flag} ({rows:,})"))
        if self.reasons:
            lines.append(("Reasons", self._reasons_text()))
        if self.model.profiles or self.model.score_profile:
            first, *rest = self._drift_texts()
            lines += [("Drift", first), *(("", text) for text in rest)]
        if self.with_open_mark:
            columns = quoted(sorted(self.with_open_mark))
            lines.append(("Warning", f"Some cells of {columns} are unreadable. {OPEN_MARK_ADVICE}"))
        if self.respellings:
            lines.append(("Note", listing(sorted(self.respellings), MOST_RESPELLINGS_SHOWN)))
        for notes in list(self.notes_by_file.values())[:MOST_FILES_WITH_NOTES]:
            lines += [("Note", note) for note in notes]
        if self.model.status != "converged":
            lines.append(("Warning", f'The fit ended as "{self.model.status}".'))
        return labelled(lines)

    def _reasons_text(self) -> str:
        classes = self.model.data.classes
        target = f'"{classes[1]}"' if len(classes) == 2 else "its predicted class"
        if self.model.classifier.name == "ordinal":
            target = "the higher classes"
        text = f"the columns that push a row most toward {target}, against the training average"
        if rough := columns_with_rough_means(self.model):
            text += (
                f". This model was saved without its averages, so for {quoted(rough)} they are "
                "approximate. Train it again for exact reasons."
            )
        return text

    def _drift_texts(self) -> list[str]:
        texts = []
        if change := self.drift.change_of_score():
            texts.append(f"the score: {change}")
        if shifts := self.drift.drifted().items():
            texts.append(listing(f'"{name}" ({shift:.0%} of rows moved)' for name, shift in shifts))
        return texts or ["none that this many rows can show"]


def _are_spelt_as_levels(text: pd.Series, labels: Any) -> bool:
    codes = pa.array(labels.codes, mask=labels.codes < 0)
    levels = pa.array(labels.categories.array).take(codes)
    return not pc.any(pc.not_equal(pa.array(text.array), levels)).as_py()


def _respellings(cells: RawTable, features: pd.DataFrame) -> set[str]:
    """Describe the cells that were read as a level which is spelt differently."""
    descriptions = set()
    names_in_file = match_names(features.select_dtypes("category"), cells.frame)
    for name, name_in_file in names_in_file.items():
        text = as_text(cells.frame[name_in_file])
        if _are_spelt_as_levels(text, features[name].array):
            continue
        spellings = text.drop_duplicates()
        levels = features[name].loc[spellings.index].dropna().astype(str)
        respelt = levels[levels != spellings.loc[levels.index]]
        for row, level in respelt.head(MOST_RESPELLINGS_SHOWN).items():
            descriptions.add(f'"{spellings[row]}" in {name} is read as "{level}"')
    return descriptions
