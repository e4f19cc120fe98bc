"""Gather the evidence on a challenger, and put it before each rule of promotion.

The evidence is its validation, or those rows of a labelled file on which no model was trained.
"""

from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd

from logitlab.analysis.evaluation.leaderboard import Entry
from logitlab.analysis.evaluation.predictions import Predictions
from logitlab.analysis.evaluation.run_record import Origin
from logitlab.data.formats.raw_table import RawTable
from logitlab.data.loading import labelled_table
from logitlab.data.read_log import ReadLog
from logitlab.errors import UserError, counted
from logitlab.pipeline.promotion import rules
from logitlab.pipeline.promotion.overlap import outcomes_in
from logitlab.pipeline.promotion.rules import USE_A_FILE, Ruling
from logitlab.pipeline.promotion.seen_rows import (
    options_of,
    read_for,
    require_other_file,
    seen_rows,
)
from logitlab.pipeline.tracking.registry import Candidate
from logitlab.pipeline.tracking.store import Store
from logitlab.pipeline.workspace.project import Project
from logitlab.scoring.model import Model
from logitlab.scoring.prediction import typed_for

CHALLENGER = "the challenger"
CHAMPION = "the champion"


def judge(
    project: Project,
    store: Store,
    challenger: Candidate,
    champion: Candidate | None,
    new_rows: Path | None,
) -> list[Ruling]:
    """Apply every rule, so that the user sees all objections at once.

    The models are compared on the file `new_rows` if there is one, and else by their validation.
    """
    entry = challenger.entry
    assert entry
    rulings = rules.convergence(entry)
    if champion is None:
        rulings.append(Ruling(True, "There was no champion to compare it with."))
    elif champion.is_foreign:
        reason = f"The champion, version {champion.version}, was not logged by logitlab"
        rulings.append(Ruling(False, f"{reason}, so the two cannot be compared."))
        champion = None
    if new_rows is None:
        rulings += _by_validation(entry, champion)
        return rulings + change_of_decisions(store, challenger, champion)
    try:
        return rulings + _by_file(project, store, challenger, champion, new_rows)
    except UserError as error:  # an objection like any other, which --force overrules
        return [*rulings, Ruling(False, str(error))]


def change_of_decisions(
    store: Store, challenger: Candidate, champion: Candidate | None
) -> list[Ruling]:
    """Say how the threshold and the share flagged change, by what the two models store."""
    if champion is None:
        return []
    try:
        old = champion.load(store)
    except UserError:  # A champion that is damaged must not stand in the way of its successor.
        return [Ruling(True, "The champion cannot be loaded, so its threshold is not known.")]
    return rules.decisions_in_training(challenger.load(store), old)


def _by_validation(challenger: Entry, champion: Candidate | None) -> list[Ruling]:
    rulings = [rules.skill_in_validation(challenger)]
    old_model_md5 = challenger.record.old_model_md5
    if champion and old_model_md5 and old_model_md5 == champion.model_md5:
        rulings.append(rules.contest_with_old_model(challenger))
    elif champion and champion.entry:
        rulings.append(rules.contest_on_folds(challenger, champion.entry))
    elif champion:
        reason = "It cannot be compared with the champion, whose run was deleted."
        rulings.append(Ruling(False, f"{reason} {USE_A_FILE}"))
    return rulings


def _by_file(
    project: Project, store: Store, challenger: Candidate, champion: Candidate | None, file: Path
) -> list[Ruling]:
    assert challenger.entry
    model = challenger.load(store)
    contestants = [Contestant(CHALLENGER, model, challenger.origins)]
    if champion:
        contestants.append(Contestant(CHAMPION, champion.load(store), champion.origins))
    predictions, rulings = _score_new_rows(project, file, contestants)
    rulings.append(rules.skill_on_rows(challenger.entry, model, predictions[0]))
    if champion:
        rulings.append(rules.contest_on_rows(*predictions))
        rulings += rules.decisions_on_rows(model, contestants[1].model, *predictions)
    return rulings


@dataclass(frozen=True)
class Contestant:
    """A contestant is a model that is to be scored, as the challenger or as the champion."""

    role: str
    model: Model
    origins: list[Origin]  # its training file, and then the file of each recalibration

    @property
    def digests(self) -> list[str | None]:
        return [origin.get("data.md5") for origin in self.origins]

    def read(self, file: Path) -> RawTable:
        """Read a file as the last file that this model learnt from was read."""
        return read_for(self.model, file, options_of(self.origins[-1]))


def _score_new_rows(
    project: Project, file: Path, contestants: list[Contestant]
) -> tuple[list[Predictions], list[Ruling]]:
    """Return each contestant's predictions of the same rows, and what is known of those rows."""
    for contestant in contestants:
        require_other_file(file, contestant.origins, contestant.role, USE_A_FILE)

    # Folders of images are read at each model's own size, so each model has its own cells.
    all_cells = [contestant.read(file) for contestant in contestants]
    is_labelled = np.ones(len(all_cells[0].frame), bool)
    is_seen = np.zeros(len(is_labelled), bool)
    rulings = []
    for contestant, cells in zip(contestants, all_cells, strict=True):
        is_labelled &= outcomes_in(cells, contestant.model.data) >= 0
        seen = seen_rows(project, contestant.model, contestant.origins, file, cells)
        is_seen |= seen.rows
        rulings += [_file_is_gone(contestant, lost, contestants) for lost in seen.lost_files]
        if seen.are_too_alike:
            reason = f"Rows are too much alike to tell whether {contestant.role} had seen some."
            rulings.append(Ruling(True, reason))
    rulings = list(dict.fromkeys(rulings))

    left_out = int((is_labelled & is_seen).sum())
    is_kept = is_labelled & ~is_seen
    if left_out and not is_kept.any():
        raise UserError(f"Every row of {file} is one that a model was trained on. {USE_A_FILE}")
    all_cells = [replace(cells, frame=cells.frame[is_kept]) for cells in all_cells]
    predictions = _predictions([contestant.model for contestant in contestants], all_cells)
    reason = f"It was scored on {counted(len(predictions[0].y), 'row')} of {file.name}"
    if left_out:
        reason += f", leaving out {left_out:,} that a model was trained on"
    return predictions, [Ruling(True, f"{reason}."), *rulings]


def _file_is_gone(contestant: Contestant, position: int, contestants: list[Contestant]) -> Ruling:
    """Rows that a model has seen flatter it, so only the challenger's could promote it wrongly."""
    origin = contestant.origins[position]
    kind = "training" if position == 0 else "recalibration"
    reason = f"The {kind} file of {contestant.role} has changed or is gone"
    if contestant.role == CHAMPION:
        return Ruling(True, f"{reason}. Any of its rows that were scored favour the champion.")
    if not origin:
        reason = "The challenger was recalibrated from a model whose training file is not recorded"
        return Ruling(True, f"{reason}, so any rows of that file cannot be left out.")
    if position < len(contestant.origins) - 1:
        if position > 0:
            return Ruling(True, "The file of an earlier recalibration has changed or is gone.")
        if any(origin["data.md5"] in champion.digests for champion in contestants[1:]):
            return Ruling(True, f"{reason}. The champion was trained on it too.")
    path = origin["data.path"]
    return Ruling(False, f"{reason}, so its rows cannot be left out. Put it back at {path}.")


def _predictions(models: list[Model], all_cells: list[RawTable]) -> list[Predictions]:
    """All models are scored with the same weights and groups: the first that any of them names."""
    schemas = [model.data for model in models]
    roles = {
        "weight": next((schema.weight for schema in schemas if schema.weight), None),
        "weight_kind": next((schema.weight_kind for schema in schemas if schema.weight), None),
        "group": next((schema.group for schema in schemas if schema.group), None),
        "strata": next((schema.strata for schema in schemas if schema.strata), None),
    }
    predictions = []
    for model, cells in zip(models, all_cells, strict=True):
        schema = model.data.model_copy(update=roles)
        table = labelled_table(cells, schema, ReadLog(rows_read=len(cells.frame)))
        features = typed_for(model, cells).features.loc[table.rows.index]
        predictions.append(Predictions.of(model.log_probabilities(features), table))
    # A row without its offset gets no score from one model, and so is left out for all.
    first, *others = (scored.rows.index for scored in predictions)
    shared = reduce(pd.Index.intersection, others, first)
    return [scored.where(scored.rows.index.isin(shared)) for scored in predictions]
