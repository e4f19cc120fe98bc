"""Score models on those rows of a labelled file that none of them was trained on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from logitlab.errors import UserError, counted
from logitlab.evaluation.predictions import Predictions
from logitlab.files import md5
from logitlab.io.raw_table import RawTable, ReadOptions
from logitlab.io.reading import estimated_cells, read_cells
from logitlab.memory import require_memory
from logitlab.promotion.overlap import trained_on
from logitlab.promotion.rules import USE_A_FILE, Verdict
from logitlab.promotion.training_files import find_training_file
from logitlab.scoring.model import Model
from logitlab.scoring.prediction import typed_for
from logitlab.table.loading import BYTES_A_CELL, labelled_table
from logitlab.table.parse import parse_outcomes
from logitlab.table.read_log import ReadLog
from logitlab.workspace.models import reading_for
from logitlab.workspace.project import Project

CHALLENGER = "the challenger"
CHAMPION = "the champion"


@dataclass(frozen=True)
class Contestant:
    """A contestant is a model that is to be scored, as the challenger or as the champion."""

    role: str
    model: Model
    origin: Mapping[str, str]  # what is recorded of the training file: data.md5, data.path, ...

    def read(self, file: Path, *, for_scoring: bool = True) -> RawTable:
        """Read a file as this model's training file was read."""
        options = ReadOptions(
            decimal=self.origin.get("data.decimal"),  # type: ignore[arg-type]
            encoding=self.origin.get("data.encoding"),
            separator=self.origin.get("data.separator"),
            header=self.origin.get("data.header") != str(False),
            sheet=self.origin.get("data.sheet"),
        )
        reading = replace(reading_for(self.model, options), for_scoring=for_scoring)
        require_memory(BYTES_A_CELL * estimated_cells(file, reading), f"Scoring {file.name}")
        return read_cells(file, reading)


def score_new_rows(
    project: Project, file: Path, contestants: list[Contestant]
) -> tuple[list[Predictions], list[Verdict]]:
    """Return each contestant's predictions of the same rows, and what is known of those rows."""
    digest = md5(file)
    for contestant in contestants:
        if contestant.origin.get("data.md5") == digest:
            raise UserError(
                f"{file} is the file that {contestant.role} was trained on. {USE_A_FILE}"
            )

    # Folders of images are read at each model's own size, so each model has its own cells.
    all_cells = [contestant.read(file) for contestant in contestants]
    is_labelled = np.ones(len(all_cells[0].frame), bool)
    is_seen = np.zeros(len(is_labelled), bool)
    verdicts = []
    for contestant, cells in zip(contestants, all_cells, strict=True):
        is_labelled &= parse_outcomes(contestant.model.data, cells) >= 0
        training = _training_cells(project, contestant, file)
        if training is None:
            verdicts.append(_training_file_is_gone(contestant))
        elif (seen := trained_on(cells, training, contestant.model.data)) is None:
            reason = f"Rows are too much alike to tell whether {contestant.role} had seen some."
            verdicts.append(Verdict(True, reason))
        else:
            is_seen |= seen

    left_out = int((is_labelled & is_seen).sum())
    is_kept = is_labelled & ~is_seen
    if left_out and not is_kept.any():
        raise UserError(f"Every row of {file} is one that a model was trained on. {USE_A_FILE}")
    all_cells = [replace(cells, frame=cells.frame[is_kept]) for cells in all_cells]
    predictions = _predictions([contestant.model for contestant in contestants], all_cells)
    reason = f"It was scored on {counted(len(predictions[0].y), 'row')} of {file.name}"
    if left_out:
        reason += f", leaving out {left_out:,} equal to rows that a model was trained on"
    return predictions, [Verdict(True, f"{reason}."), *verdicts]


def _training_cells(project: Project, contestant: Contestant, file: Path) -> RawTable | None:
    origin = contestant.origin
    if "data.md5" not in origin:
        return None
    with TemporaryDirectory() as scratch:
        path, digest = origin["data.path"], origin["data.md5"]
        training_file = find_training_file(project, path, digest, file, Path(scratch))
        return contestant.read(training_file, for_scoring=False) if training_file else None


def _training_file_is_gone(contestant: Contestant) -> Verdict:
    """Rows that a model has seen flatter it, so only the challenger's could promote it wrongly."""
    reason = f"The training file of {contestant.role} has changed or is gone"
    if contestant.role == CHAMPION:
        return Verdict(True, f"{reason}. Any of its rows that were scored favour the champion.")
    path = contestant.origin["data.path"]
    return Verdict(False, f"{reason}, so its rows cannot be left out. Put it back at {path}.")


def _predictions(models: list[Model], all_cells: list[RawTable]) -> list[Predictions]:
    """All models are scored with the same weights and groups: the first that any of them names."""
    schemas = [model.data for model in models]
    roles = {
        "weight": next((schema.weight for schema in schemas if schema.weight), None),
        "weight_kind": next((schema.weight_kind for schema in schemas if schema.weight), None),
        "group": next((schema.group for schema in schemas if schema.group), None),
    }
    predictions = []
    for model, cells in zip(models, all_cells, strict=True):
        schema = model.data.model_copy(update=roles)
        table = labelled_table(cells, schema, ReadLog(rows_read=len(cells.frame)))
        features = typed_for(model, cells).features.loc[table.rows.index]
        predictions.append(Predictions.of(model.log_probabilities(features), table))
    return predictions
