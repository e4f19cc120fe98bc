"""`explain` turns a dataset and settings into an explanation."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from logitlab.analysis.explanation.completed import Completed
from logitlab.analysis.explanation.conditional import ConditionalEffects
from logitlab.analysis.explanation.effects import CrudeModel, Results, effects_table
from logitlab.analysis.explanation.fits import NoFit, PooledFits
from logitlab.analysis.explanation.imputation import (
    columns_to_impute,
    impute,
    without_unseen_products,
)
from logitlab.analysis.explanation.joint_tests import JointTests, affords_refits
from logitlab.analysis.explanation.predictors import chosen_steps, predictors_of
from logitlab.analysis.explanation.result import Explanation
from logitlab.analysis.explanation.risks import RiskDifferences
from logitlab.analysis.explanation.rubin import Intervals
from logitlab.analysis.explanation.table_one import table_one
from logitlab.analysis.fitting.coefficients import wants_profiles
from logitlab.analysis.fitting.dataset import Dataset, MemoryDataset
from logitlab.analysis.fitting.design import Design, counts_show_separation
from logitlab.analysis.fitting.errors import ErrorModel
from logitlab.arrays import Floats
from logitlab.config import Settings
from logitlab.data.labels import MISSING
from logitlab.errors import quoted
from logitlab.features.recipe import learn_recipe
from logitlab.model.fast.threads import one_blas_thread
from logitlab.model.objective import LogLoss
from logitlab.model.penalties import Penalty
from logitlab.model.rows import BLOCK_CELLS
from logitlab.model.strategies import Ordinal
from logitlab.model.training import Fit
from logitlab.progress import Progress

# With fewer observations of the rarest class for each term, no interval can be trusted.
FEWEST_EVENTS_A_TERM = 2
MOST_STORED_SHARE = 0.25  # of a design's cells, below which a sparse Hessian is the quicker one

LONG_TAILS = (
    "A term that separates the data, as a level with no events does, has a profile interval."
)
VAGUE_RISKS = (
    "A risk difference or a risk ratio has no interval where its term rests on so few events that "
    "the usual formula fails."
)
INDICATED_GAPS = (
    "The model that scores has a term for the gaps of {names}. That would bias the other odds "
    "ratios, so here those gaps are imputed."
)
PROPORTIONAL_ODDS = (
    "Each odds ratio is for a higher class against a lower one, wherever the scale is cut. "
    "There are no risk differences or risk ratios, since those differ from cut to cut."
)
SEPARATED_TERMS = (
    "There is no interval for {names}. Such a term separates the data, as a level with no events "
    "does, and a robust, clustered or design-based error would be far too small for it."
)


def explain(dataset: Dataset, settings: Settings) -> Explanation:
    """Return what the rows say about each column. A Dask dataset must be opened."""
    design = dataset.design
    steps = chosen_steps(dataset.table, settings.report.per)
    # Much of the study leaves a core idle, which describes the table meanwhile.
    with one_blas_thread(), ThreadPoolExecutor(1) as pool:
        of_all = (
            learn_recipe(dataset.table, settings.features) if design.selection else design.recipe
        )
        description = pool.submit(table_one, dataset.table, of_all)
        try:
            _require_terms_to_explain(design, design.joint_strategy(settings.strategy.name))
            with Progress("Estimating odds ratios", unit="fits") as progress:
                try:
                    study = _Study(dataset, settings, steps)
                    study.fit(progress)
                except _SeparatedLate:
                    study = _Study(dataset, settings, steps, is_separated=True)
                    study.fit(progress)
                return study.pooled(description.result())
        except NoFit as reason:
            return Explanation(description.result(), f"There are no odds ratios: {reason}.")


def _require_terms_to_explain(design: Design, strategy: str) -> None:
    if not design.terms:
        raise NoFit("the offset is the model's only column")
    if design.prior:
        raise NoFit("curves and bins have no single ratio. Their effects are in effects.csv")
    if design.has_text or design.has_pixels:
        raise NoFit("words and pixels act together, and cannot be read one by one")
    events = design.events(design.table.totals, strategy)
    too_few_events = events < FEWEST_EVENTS_A_TERM * len(design.terms)
    if too_few_events or not design.objective(strategy, Penalty()).has_room_for_hessian:
        raise NoFit(f"{len(design.terms):,} terms are too many for a fit without shrinkage")


def _is_quicker_sparse(design: Design) -> bool:
    """Say whether a dense design is worth converting for many fits, each step with a Hessian."""
    X = design.X
    if sparse.issparse(X) or X.size <= BLOCK_CELLS or design.scaling.has_offsets:
        return False
    return bool(np.count_nonzero(X) <= MOST_STORED_SHARE * X.size)


class _SeparatedLate(Exception):
    """A completion needs Firth's method, after others were kept without it. All need one method."""


class _Study:
    """A study makes the adjusted and crude fits of each completion, and then pools them."""

    def __init__(
        self,
        dataset: Dataset,
        settings: Settings,
        steps: dict[str, float],
        is_separated: bool = False,
    ) -> None:
        self.settings = settings
        self.strategy = dataset.design.joint_strategy(settings.strategy.name)
        self.is_ordinal = dataset.design.is_ordinal(self.strategy)
        self.notes: list[str] = [PROPORTIONAL_ODDS] if self.is_ordinal else []
        dataset = self._without_gap_terms(dataset)
        imputed = columns_to_impute(dataset.design)
        self.is_imputed = bool(imputed)
        self.dataset = self._rows_to_study(dataset)
        design = without_unseen_products(self.dataset.design)
        if design is not self.dataset.design:
            self.dataset = MemoryDataset.from_design(design, settings.features)
        wants_firth = settings.penalty.name == "firth"
        starts_with_firth = (
            wants_firth
            or is_separated
            or (not design.table.is_sample and counts_show_separation(design, self.strategy))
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

        def wants_crude_profiles(objective: LogLoss) -> bool:
            """Crude intervals are of the adjusted ones' kind, unless profiles are too dear."""
            return adjusted.latest.is_profiled and affords_profiles(objective)

        self.adjusted = adjusted
        self.crude = {
            name: CrudeModel(
                predictor, self.strategy, name in imputed, wants_firth, wants_crude_profiles
            )
            for name, predictor in self.predictors.items()
            if len(predictor.terms_of_kind("number", "indicator"))
            if not len(predictor.terms_of_kind("spline"))  # A line would not describe it.
        }
        self.risks = RiskDifferences(self.predictors, settings.seed)

    def fit(self, progress: Progress) -> None:
        design = self.dataset.design
        rows = self.dataset.rows(self.strategy)
        # Where gaps were filled, this fit is only the start of their imputation.
        is_kept = not self.is_imputed
        beta = self.adjusted.add(rows, design.scaling, self.errors, self._shared_fit(), is_kept)
        if is_kept:
            self._add_other_fits(None, beta, progress)
            return

        def fit_completion(completed: Completed, is_kept: bool) -> tuple[Floats, Floats]:
            errors = completed.errors(self.errors)
            beta = self.adjusted.add(completed.rows(), design.scaling, errors, is_kept=is_kept)
            if self.adjusted.is_firth and self.adjusted.has_plain_draws:
                raise _SeparatedLate
            if is_kept:
                self._add_other_fits(completed, beta, progress)
            return beta, self.adjusted.latest.covariance

        start = beta, self.adjusted.latest.covariance
        count = self.settings.inference.imputations
        impute(design, start, fit_completion, self.settings.seed, count, self.strategy)

    def _add_other_fits(
        self, completed: Completed | None, beta: Floats, progress: Progress
    ) -> None:
        """Add the risks and the crude fits of one completion, or of a design that has no gaps."""
        progress.tick()
        if not self.is_ordinal:
            self.risks.add(completed or self.dataset.design, beta, self.adjusted.latest.covariance)
        for model in self.crude.values():
            model.add(completed, self.errors)
            progress.tick()

    def _without_gap_terms(self, dataset: Dataset) -> Dataset:
        """Learn the design again without `features.missing_indicators`, if they made any term."""
        design = dataset.design
        names = [
            term.columns[0]
            for term in design.recipe.all_terms
            if term.name == f"{term.columns[0]}={MISSING}"
            and design.table.features[term.columns[0]].hasnans
        ]
        if not names or not self.settings.features.missing_indicators:
            return dataset
        self.notes.append(INDICATED_GAPS.format(names=quoted(names)))
        features = self.settings.features.model_copy(update={"missing_indicators": []})
        return MemoryDataset(design.table, features)

    def _complete_case(self) -> tuple[Intervals | None, int]:
        """Fit the rows that have no gap, and count them. Every term must vary among them."""
        design = self.dataset.design
        table = design.table
        is_complete = table.features[columns_to_impute(design)].notna().all(axis=1).to_numpy()
        count = int(table.rows.index[is_complete].nunique())
        counts = np.bincount(table.y, table.weight * is_complete, len(table.schema.classes))
        if design.events(counts, self.strategy) < FEWEST_EVENTS_A_TERM * len(design.terms):
            return None, count
        if self.errors.trusts_likelihood:  # Rows without weight need no copy of the design.
            rows, errors = (
                design.rows(self.strategy).reweighted(table.weight * is_complete),
                self.errors,
            )
        else:
            part = MemoryDataset.from_design(
                design.reweighted(table.weight * is_complete), self.settings.features
            )
            rows, errors = (
                part.design.rows(self.strategy),
                ErrorModel.of(part, self.settings.inference),
            )
        fits = self.adjusted.started_from_latest()
        try:
            fits.add(rows, design.scaling, errors)
        except NoFit:
            return None, count
        return (fits.intervals(counts.sum()) if fits.latest.inference else None), count

    def _shared_fit(self) -> Fit | None:
        """Return the design's maximum-likelihood fit, if it is wanted and is of all rows."""
        if self.adjusted.is_firth or self.dataset.table.is_sample:
            return None
        return self.dataset.design.unpenalised_fit(self.strategy)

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

        labels = [Ordinal.OUTCOME] if self.is_ordinal else table.schema.classes[1:]
        adjusted = self.adjusted.intervals(observations)
        complete_case, complete_rows = self._complete_case() if self.is_imputed else (None, 0)
        risks = self.risks.pooled(estimates.df)
        results = Results(adjusted, complete_case, self.crude, risks, estimates.separates)
        effects = effects_table(self.predictors, labels, results)
        conditional = ConditionalEffects(self.predictors, estimates, tests, labels)
        estimator = "Firth" if self.adjusted.is_firth else "maximum likelihood"
        return Explanation(
            table_one=description,
            method=self._method(errors, len(estimates.draws)),
            estimator=estimator,
            effects=effects,
            complete_rows=complete_rows,
            notes=[*self.notes, *self._limits(results, effects)],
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

    def _limits(self, results: Results, effects: pd.DataFrame) -> Iterator[str]:
        """Say what is approximate or withheld."""
        latest = self.adjusted.latest
        adjusted = results.adjusted
        is_separated = np.broadcast_to(self.adjusted.is_separated, adjusted.p.shape)[:, 1:]
        if latest.withheld:
            yield latest.withheld
        elif (np.isnan(adjusted.p[:, 1:]) & ~is_separated).any():
            yield "A term that rests on too few clusters or rows has no interval."
        if is_separated.any():
            terms = self.dataset.design.terms
            names = [terms[term].name for term in np.flatnonzero(is_separated.any(axis=0))]
            yield SEPARATED_TERMS.format(names=quoted(names))
        if results.separates[:, 1:].any() and not latest.is_profiled:
            yield LONG_TAILS
        has_risks = effects[["risk_difference", "low"]].notna().all(axis=1)
        if effects["risk_difference_low"][has_risks].hasnans:
            yield VAGUE_RISKS
        if self.risks.sampled_rows:
            yield f"Risk differences are averaged over {self.risks.sampled_rows:,} sampled rows."
