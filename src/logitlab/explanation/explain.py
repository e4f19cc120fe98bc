"""`explain` turns a dataset and settings into an explanation."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from logitlab.config import Settings
from logitlab.errors import quoted
from logitlab.explanation.completed import Completed
from logitlab.explanation.conditional import ConditionalEffects
from logitlab.explanation.crude import CrudeModel
from logitlab.explanation.effects import effects_table
from logitlab.explanation.fits import NoFit, PooledFits
from logitlab.explanation.imputations import columns_to_impute, imputations
from logitlab.explanation.joint_tests import JointTests, affords_refits
from logitlab.explanation.predictors import chosen_steps, predictors_of
from logitlab.explanation.result import Explanation
from logitlab.explanation.risks import RiskDifferences
from logitlab.explanation.rubin import Intervals
from logitlab.explanation.table_one import table_one
from logitlab.fitting.coefficients import wants_profiles
from logitlab.fitting.dataset import Dataset, MemoryDataset
from logitlab.fitting.design import Design
from logitlab.fitting.empty_levels import counts_show_separation
from logitlab.fitting.errors import ErrorModel
from logitlab.model.curvature import fits_exactly
from logitlab.model.objective import Objective
from logitlab.model.penalties import Penalty
from logitlab.model.rows import BLOCK_CELLS
from logitlab.model.threads import one_blas_thread
from logitlab.model.training import Fit
from logitlab.progress import Progress

# With fewer observations of the rarest class for each term, no interval can be trusted.
FEWEST_EVENTS_A_TERM = 2
MOST_STORED_SHARE = 0.25  # of a design's cells, below which a sparse Hessian is the quicker one

LONG_TAILS = (
    "Where a term separates the data, as a level with no events does, the limit that lies away "
    "from 1 is extended to about where a profile interval would put it."
)
SEPARATED_TERMS = (
    "There is no interval for {names}. Such a term separates the data, as a level with no events "
    "does, and a robust, clustered or design-based error would be far too small for it."
)


def explain(dataset: Dataset, settings: Settings) -> Explanation:
    """Return what the rows say about each column. A Dask dataset must be opened."""
    design = dataset.design
    steps = chosen_steps(design.table, settings.report.per)
    # Much of the study leaves a core idle, which describes the table meanwhile.
    with one_blas_thread(), ThreadPoolExecutor(1) as pool:
        description = pool.submit(table_one, design.table, design.recipe)
        try:
            _require_terms_to_explain(design)
            with Progress("Estimating odds ratios", unit="fits") as progress:
                study = _Study(dataset, settings, steps)
                study.fit(progress)
                return study.pooled(description.result())
        except NoFit as reason:
            return Explanation(description.result(), f"There are no odds ratios: {reason}.")


def _require_terms_to_explain(design: Design) -> None:
    if design.has_text or design.has_pixels:
        raise NoFit("words and pixels act together, and cannot be read one by one")
    too_few_events = design.table.totals.min() < FEWEST_EVENTS_A_TERM * len(design.terms)
    if too_few_events or not fits_exactly(design.objective("softmax", Penalty())):
        raise NoFit(f"{len(design.terms):,} terms are too many for a fit without shrinkage")


def _is_quicker_sparse(design: Design) -> bool:
    """Say whether a dense design is worth converting for many fits, each step with a Hessian."""
    X = design.X
    if sparse.issparse(X) or X.size <= BLOCK_CELLS or design.scaling.has_offsets:
        return False
    return bool(np.count_nonzero(X) <= MOST_STORED_SHARE * X.size)


class _Study:
    """A study makes the adjusted and crude fits of each completion, and then pools them."""

    def __init__(self, dataset: Dataset, settings: Settings, steps: dict[str, float]) -> None:
        self.settings = settings
        self.notes: list[str] = []
        imputed = columns_to_impute(dataset.design)
        self.is_imputed = bool(imputed)
        self.dataset = self._rows_to_study(dataset)
        design = self.dataset.design
        wants_firth = settings.penalty.name == "firth"
        starts_with_firth = wants_firth or (
            not design.table.is_sample and counts_show_separation(design)
        )
        if imputed and starts_with_firth and _is_quicker_sparse(design):
            design = replace(design, X=sparse.csr_array(design.X))
            self.dataset = MemoryDataset.from_design(design, settings.features)
        self.errors = ErrorModel.of(self.dataset, settings.inference)
        self.predictors = predictors_of(design, steps)

        # No rule refers to the study, since such a cycle would keep its large arrays alive.
        affords_profiles = partial(
            wants_profiles, dataset=self.dataset, settings=settings.inference
        )
        # Pooled estimates have no likelihood to profile.
        adjusted = PooledFits(
            starts_with_firth,
            lambda objective: not imputed and affords_profiles(objective),
        )

        def wants_crude_profiles(objective: Objective) -> bool:
            """Crude intervals are of the adjusted ones' kind, unless profiles are too dear."""
            return adjusted.latest.is_profiled and affords_profiles(objective)

        self.adjusted = adjusted
        self.crude = {
            name: CrudeModel(predictor, name in imputed, wants_firth, wants_crude_profiles)
            for name, predictor in self.predictors.items()
            if len(predictor.terms_of_kind("number", "indicator"))
        }
        self.risks = RiskDifferences(self.predictors, settings.seed)

    def fit(self, progress: Progress) -> None:
        if not self.is_imputed:
            self._add(None, progress)
            return
        design = self.dataset.design
        rows = design.rows("softmax")
        if rows.cells > BLOCK_CELLS and (filled_fit := self._shared_fit()):
            self.adjusted.start_near(design.objective("softmax", Penalty()), filled_fit)
        for completion in imputations(design, self.settings.seed):
            self._add(Completed(design, completion, rows), progress)
            del completion  # so that its memory is free for the next

    def _add(self, completed: Completed | None, progress: Progress) -> None:
        """Make all fits to one completion, or to the design itself if it has no gaps."""
        design = self.dataset.design
        errors = self.errors
        if completed:
            beta = self.adjusted.add(completed.rows(), design.scaling, completed.errors(errors))
        else:
            rows = self.dataset.rows("softmax")
            beta = self.adjusted.add(rows, design.scaling, errors, self._shared_fit())
        progress.tick()
        self.risks.add(completed or design, beta, self.adjusted.latest.covariance)
        for model in self.crude.values():
            model.add(completed, errors)
            progress.tick()

    def _shared_fit(self) -> Fit | None:
        """Return the design's maximum-likelihood fit, if it is wanted and is of all rows."""
        if self.adjusted.is_firth or self.dataset.table.is_sample:
            return None
        return self.dataset.design.unpenalised_fit("softmax")

    def _rows_to_study(self, dataset: Dataset) -> Dataset:
        """Gaps are imputed in memory, so with them only a sample of larger data is studied."""
        table = dataset.table
        if not table.is_sample:
            return dataset
        if not self.is_imputed:
            self.notes.append(f"Crude odds ratios come from a sample of {len(table):,} rows.")
            return dataset
        self.notes.append(f"These figures come from a sample of {len(table):,} rows.")
        design = replace(dataset.design, table=replace(table, all_rows=None))
        return MemoryDataset.from_design(design, self.settings.features)

    def pooled(self, description: pd.DataFrame) -> Explanation:
        errors = self.errors
        table = self.dataset.table
        observations = table.effective_counts.sum()
        estimates = self.adjusted.estimates(observations)
        fitted = self.adjusted.latest
        compares_likelihoods = (
            not self.is_imputed
            and errors.trusts_likelihood
            and self.dataset.allows_profiles
            and affords_refits(fitted, len(self.predictors))
        )
        tests = JointTests(estimates, fitted if compares_likelihoods else None)
        by_column = {name: tests.of(predictor.terms) for name, predictor in self.predictors.items()}
        column_tests = {name: test for name, test in by_column.items() if test}

        labels = table.schema.classes[1:]
        adjusted = self.adjusted.intervals(observations)
        risks = self.risks.intervals(estimates.df)
        conditional = ConditionalEffects(self.predictors, estimates, tests, labels)
        estimator = "Firth" if self.adjusted.is_firth else "maximum likelihood"
        return Explanation(
            table_one=description,
            method=self._method(errors, len(estimates.draws)),
            estimator=estimator,
            effects=effects_table(self.predictors, labels, adjusted, self.crude, risks),
            notes=[*self.notes, *self._limits(adjusted)],
            column_tests=column_tests,
            interactions=list(conditional.interactions()),
            splines=list(conditional.splines(column_tests)),
        )

    def _method(self, errors: ErrorModel, completions: int) -> str:
        if not self.adjusted.is_firth:
            sentences = ["The estimates are by maximum likelihood."]
        elif self.settings.penalty.name == "firth":
            sentences = ["The estimates are by Firth's method."]
        else:
            sentences = ["The data are separated, so the estimates are by Firth's method."]
        if self.adjusted.latest.inference:
            kind = "profile" if self.adjusted.latest.is_profiled else "Wald"
            sentences.append(f"{errors.description}, and 95% {kind} intervals.")
        if self.is_imputed:
            sentences.append(f"Gaps were imputed {completions} times, and pooled by Rubin's rules.")
        return " ".join(sentences)

    def _limits(self, adjusted: Intervals) -> Iterator[str]:
        """Say what is approximate or withheld."""
        latest = self.adjusted.latest
        is_separated = np.broadcast_to(self.adjusted.is_separated, adjusted.p.shape)[:, 1:]
        if latest.withheld:
            yield latest.withheld
        elif (np.isnan(adjusted.p[:, 1:]) & ~is_separated).any():
            yield "A term that rests on too few clusters or rows has no interval."
        if is_separated.any():
            terms = self.dataset.design.terms
            names = [terms[term].name for term in np.flatnonzero(is_separated.any(axis=0))]
            yield SEPARATED_TERMS.format(names=quoted(names))
        if latest.has_long_tail.any() and not latest.is_profiled:
            yield LONG_TAILS
        if self.adjusted.took_single_steps:
            yield "Each imputation after the first was fitted by one Newton step from the first."
        if self.risks.sampled_rows:
            yield f"Risk differences are averaged over {self.risks.sampled_rows:,} sampled rows."
