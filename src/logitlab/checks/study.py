"""Every check receives a study: the table, the settings, and the fits that the checks share."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from logitlab.analysis.fitting.dataset import MemoryDataset
from logitlab.analysis.fitting.design import Design
from logitlab.analysis.fitting.errors import ErrorModel
from logitlab.arrays import Floats
from logitlab.checks.finding import Finding, notices
from logitlab.checks.refits import Refits, sample_for_refits
from logitlab.config import Settings
from logitlab.data.table import Table
from logitlab.errors import override, overrides_adding
from logitlab.model.training import Fit
from logitlab.progress import Progress

# The checks of single terms invert matrices with a row for each parameter. The time for that grows
# with the cube of their number, and above this it would outlast the training.
MOST_PARAMETERS = 1500


@dataclass
class Study:
    """A study computes the design and each fit once, when a check first asks for it."""

    table: Table
    settings: Settings
    dataset: MemoryDataset | None = None  # the table's, if later stages will share its design
    progress: Progress = field(default_factory=lambda: Progress("Checking", unit="tests"))
    # Earlier checks have found a fault in these columns. Later ones do not report its symptoms.
    causes: set[str] = field(default_factory=set)

    @cached_property
    def design(self) -> Design:
        """This holds the matrix `X` that the model is fitted on, and the `terms` that name it."""
        dataset = self.dataset or MemoryDataset(self.table, self.settings.features.as_linear())
        return dataset.design

    @cached_property
    def fit(self) -> Fit:
        """This is the fit with no penalty. On separated data it goes as far as it can."""
        return self.design.unpenalised_fit("softmax")

    @cached_property
    def refits(self) -> Refits:
        """This tests terms with the run's errors, on a sample of the rows if there are many."""
        return self._refits_on(self.table.weight)

    @cached_property
    def complete_refits(self) -> Refits | None:
        """This makes such tests on the rows with no gap, since filled gaps would distort them.

        It is None if those rows are too few.
        """
        if not self.design.has_gaps:
            return self.refits
        if self.too_few_complete_rows:
            return None
        return self._refits_on(self._complete_weight)

    @cached_property
    def too_few_complete_rows(self) -> str:
        """This is the reason why the rows with no gap cannot stand for all, or "" if they can."""
        table = self.table
        if not self.design.has_gaps:
            return ""
        complete = np.bincount(table.y, self._complete_weight, len(table.schema.classes))
        is_lost = (complete <= len(self.design.terms)) & (complete < table.class_weights / 2)
        if not is_lost.any():
            return ""
        k = np.flatnonzero(is_lost)[0]
        return (
            f"only {complete[k]:,.0f} of the {table.class_weights[k]:,.0f} rows of class "
            f'"{table.schema.classes[k]}" have no gap'
        )

    @cached_property
    def _complete_weight(self) -> Floats:
        return self.table.weight * self.table.features.notna().all(axis=1).to_numpy()

    def _refits_on(self, weight: Floats) -> Refits:
        sample = sample_for_refits(self.design, weight, self.settings.seed)
        return Refits(sample, self.errors_of(sample), self.progress.tick)

    def errors_of(self, design: Design) -> ErrorModel:
        """Return the run's kind of standard errors, for the rows of this design."""
        dataset = MemoryDataset.from_design(design, self.settings.features)
        return ErrorModel.of(dataset, self.settings.inference)

    @cached_property
    def too_wide(self) -> str:
        """This is the reason why single terms cannot be examined, or "" if they can."""
        design = self.design
        if not design.terms:
            return "the offset is the only column"
        if design.has_text:
            return "the terms are words, which act together"
        if design.has_pixels:
            return "the terms are pixels, which act together"
        if len(design.terms) >= len(self.table):
            return "there are more terms than rows"
        classes = len(self.table.schema.classes)
        logits = 1 if classes == 2 else classes
        if len(design.terms) * logits > MOST_PARAMETERS:
            return f"there are over {MOST_PARAMETERS:,} parameters"
        return ""

    @property
    def no_likelihood(self) -> str:
        """This is the reason why likelihoods cannot be compared, or "" if they can."""
        if self.too_wide:
            return self.too_wide
        separation = self.fit.separation
        if separation and separation.kind == "complete":
            return "the data are completely separated, so every model fits them"
        return ""

    def notices(self, check: str) -> Iterator[Finding]:
        """Yield the check's notices, except any that spells a value too rare to be a level.

        Such a value might name a person, so it is kept out of the results.
        """
        for notice in notices(self.table, check):
            spellings = notice.values.get("spellings")
            if not spellings or sum(spellings.values()) >= self.settings.features.min_level_rows:
                yield notice

    def accepting(self, check: str) -> str:
        """Write the setting that overrules this check, besides those overruled already."""
        return override("checks.accept", [*self.settings.checks.accept, check])

    def excluding(self, columns: list[str]) -> str:
        """Write the setting that excludes these columns, besides those excluded already."""
        return override("data.exclude", [*self.table.read_log.excluded, *columns])

    def as_missing(self, tokens: list[str]) -> str:
        """Write the setting that reads these cells as missing, besides those read so already."""
        return override("data.missing", [*self.table.schema.missing, *tokens])

    def as_missing_in(self, tokens_by_column: dict[str, list[str]]) -> dict[str, str]:
        """Write, for each column, the setting that reads these cells of it as missing."""
        return overrides_adding("data.missing_in", self.table.schema.missing_in, tokens_by_column)

    def as_categories(self, columns: list[str]) -> str:
        """Write the setting that makes these columns categories, besides those that are already."""
        categories = [
            column.name for column in self.table.schema.columns if column.kind == "category"
        ]
        return override("data.categorical", [*categories, *columns])
