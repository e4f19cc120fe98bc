"""Refuse a large batch in which a predictor, or a source of one, is wholly blank.

A gap is filled and flagged. But a column of nothing but gaps was most likely lost on its way here,
and every score would be wrong. The whole file is judged, wherever its pieces are cut.
"""

import pandas as pd

from logitlab.data.labels import MISSING
from logitlab.errors import UserError, counted, quoted
from logitlab.features.steps.text import Text
from logitlab.scoring.estimated_means import word_shares
from logitlab.scoring.model import Model
from logitlab.scoring.sources import summarised_sources

# Fewer rows may be one patient's visits or one day's cases, which can all lack the same value.
FEWEST_ROWS_TO_REFUSE = 100
# A batch is refused if gaps at the training rate would fill it less often than this.
SMALLEST_CHANCE = 1e-6
# A column with this share of gaps records something rare, which even a large batch may not have.
NEARLY_ALWAYS_BLANK = 0.95


class BlankColumns:
    """This finds the predictors that have no value in any of the pieces seen so far."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.rows = 0
        self.sources: set[str] = set()
        sources = summarised_sources(model.data)
        self.gap_shares = {column.name: summary.gap_share for column, summary in sources}
        self.blank = [*model.data.columns, *(column for column, _ in sources)]

    def add(self, features: pd.DataFrame, source: str) -> None:
        """Look at one piece of the file that is named `source`."""
        self.rows += len(features)
        self.sources.add(source)
        if not self.blank:
            return
        # The first row clears most columns, which spares a wide table a call for each.
        starts_with_gap = set(features.columns[features.iloc[:1].isna().all().to_numpy()])
        still_blank = []
        for column in self.blank:
            if column.kind == "text":
                is_blank = (features[column.name].fillna("").str.strip() == "").all()
            else:
                is_blank = column.name in starts_with_gap and features[column.name].isna().all()
            if is_blank:
                still_blank.append(column)
        self.blank = still_blank

    def require_none(self) -> None:
        """Raise a UserError if a predictor is blank in more rows than chance can explain."""
        if self.rows < FEWEST_ROWS_TO_REFUSE:
            return
        lost = [column.name for column in self.blank if self._is_lost(column.name)]
        if not lost:
            return
        source = min(self.sources) if len(self.sources) == 1 else "The folder"
        problem = f"column {quoted(lost)} is" if len(lost) == 1 else f"columns {quoted(lost)} are"
        advice = "Restore the values, or train a model without them by setting data.exclude."
        derived = self.model.data.derived
        if derived and not set(lost).isdisjoint([*derived.names, *self.gap_shares]):
            advice = f"Restore the values from which {derived.file} derives its columns."
        raise UserError(
            f"{source}: {problem} blank in all {counted(self.rows, 'row')}, which the gaps in "
            f"training cannot explain.\n{advice} If the rows were chosen for their gaps, score "
            "them together with the other rows."
        )

    def _is_lost(self, name: str) -> bool:
        share = self.gap_shares.get(name) or _training_share_of_gaps(self.model, name)
        return share < NEARLY_ALWAYS_BLANK and share**self.rows < SMALLEST_CHANCE


def _training_share_of_gaps(model: Model, name: str) -> float:
    """Return the share of a predictor's training cells that were blank."""
    if profile := model.profiles.get(name):
        levels = model.recipe.levels(name) or []
        return profile.shares[levels.index(MISSING) if MISSING in levels else -1]
    for step in model.recipe.steps:
        if isinstance(step, Text) and step.column == name:
            # Text has no profile. At most, the rows without its commonest word were blank.
            return 1 - float(word_shares(model, step).max(initial=0.0))
    return 0.0  # An image has all its pixels, and any other source had no gaps.
