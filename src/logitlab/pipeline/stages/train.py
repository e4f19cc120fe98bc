"""These are the steps that fit models, in the order in which they run."""

from dataclasses import replace
from functools import partial

from logitlab.analysis.evaluation.reference import compare
from logitlab.analysis.evaluation.resampling import Validation, fit_resamples
from logitlab.analysis.explanation.explain import explain
from logitlab.analysis.fitting.coefficients import coefficients
from logitlab.analysis.fitting.dataset import Dataset
from logitlab.analysis.fitting.effects import effects_with_bands
from logitlab.analysis.fitting.fit import fit_model
from logitlab.analysis.fitting.penalty import (
    PenaltyChoice,
    ResamplePenalties,
    choose_penalty,
    for_resample,
    is_separated,
)
from logitlab.analysis.fitting.result import TrainingResult
from logitlab.checks.finding import Findings, Stopped
from logitlab.checks.separation import with_separation_as_error
from logitlab.config import Settings
from logitlab.errors import UserError
from logitlab.files import round_for_hashing
from logitlab.model.fast.threads import one_blas_thread
from logitlab.pipeline.stages import Build
from logitlab.pipeline.stages.check import prepared_rows
from logitlab.progress import Progress

OF_ALL_CANDIDATES = (
    "Odds ratios and tests come from the model of all candidate columns, since those of the "
    "selected ones would look too sure."
)


def run_explain(settings: Settings, build: Build) -> None:
    """Estimate odds ratios and risk differences, without shrinkage."""
    is_selected = settings.features.select and settings.features.form == "linear"
    if is_selected:  # Intervals are valid only for columns that were chosen beforehand.
        settings = settings.model_copy(update={"features": settings.features.as_linear()})
    with dataset_of(settings, build).opened(settings.compute) as dataset:
        explanation = explain(dataset, settings)
    if is_selected:
        explanation = replace(explanation, method=f"{OF_ALL_CANDIDATES} {explanation.method}")
    build.write("explain", explanation)


def run_tune(settings: Settings, build: Build) -> None:
    """Settle the penalty, for all rows and for each resample. No optimiser setting affects it."""
    dataset = dataset_of(settings, build)
    with Progress("Choosing the penalty", unit="fits") as progress:
        choice = choose_penalty(dataset, settings, progress.tick)
        _require_an_estimate(choice, dataset, settings, build)
        resample_choices = [
            for_resample(choice, dataset, split, settings, progress.tick)
            for split in dataset.splits(settings.validation, settings.seed)
        ]
    build.write("tune", choice)
    build.write("tune", ResamplePenalties(choices=resample_choices))


def run_train(settings: Settings, build: Build) -> None:
    """Fit the delivered model on all rows."""
    penalty = build.read("tune", PenaltyChoice).penalty
    with (
        dataset_of(settings, build).opened(settings.compute) as dataset,
        Progress("Training") as progress,
    ):
        fitted = fit_model(dataset, settings, penalty, tick=progress.tick)
        model = fitted.model()
        losses = fitted.curve.losses()
        inferred = coefficients(model, fitted, dataset, settings.inference)
        effects = effects_with_bands(model, fitted)
    selection, fewest_rows = fitted.design.selection, settings.features.min_level_rows
    result = TrainingResult(
        model=model,
        coefficients=inferred.table,
        status=fitted.fit.status,
        message=fitted.fit.message,
        inference=inferred.method,
        statistics=round_for_hashing(inferred.statistics),
        curve=round_for_hashing(losses),
        effects=effects,
        selection=selection.table(dataset.table, fewest_rows) if selection else None,
    )
    build.write("train", result)


def run_reference(settings: Settings, build: Build) -> None:
    """Fit scikit-learn to the same objective, and fail if a converged fit disagrees with it."""
    design = prepared_rows(settings, build).design
    model = build.read("train", TrainingResult).model
    penalty = build.read("tune", PenaltyChoice).penalty
    with one_blas_thread():  # these problems are small, and a busy core would stall a second thread
        comparison = compare(design, model, penalty, settings)
    build.write("reference", comparison)
    if comparison.verdict == "disagrees":
        raise UserError(
            "The fit claims to have converged, but it disagrees with scikit-learn: by "
            f"{comparison.objective_gap:.2g} of the objective and up to "
            f"{comparison.probability_gap:.2g} in probability. Try optimizer=newton."
        )


def run_validate(settings: Settings, build: Build) -> None:
    """Run the whole recipe on each resample, and predict the rows that it left out."""
    penalties = [choice.penalty for choice in build.read("tune", ResamplePenalties).choices]
    if penalties:
        with dataset_of(settings, build).opened(settings.compute) as dataset:
            validation = fit_resamples(dataset, settings, penalties)
    else:
        validation = Validation(predictions=None, curve=[], failure="")
    build.write("validate", validation)


def dataset_of(settings: Settings, build: Build) -> Dataset:
    """Return the dataset of all rows. This is the one place that chooses between its two kinds."""
    in_memory = prepared_rows(settings, build)
    if in_memory.table.all_rows is None:
        return in_memory
    from logitlab.pipeline.cluster.dataset import DaskDataset  # it is slow to import

    return DaskDataset.of(in_memory, build.source.absolute(), partial(build.read, "prepare"))


def _require_an_estimate(
    choice: PenaltyChoice, dataset: Dataset, settings: Settings, build: Build
) -> None:
    """Stop the run if these data have no estimate under the chosen penalty."""
    design = dataset.design
    strategy = settings.strategy.name
    design.objective(strategy, choice.penalty)  # This refuses a penalty that the data rule out.
    if not choice.penalty.is_none:
        return
    if settings.penalty.name == "auto" and settings.penalty.strength is None:
        return  # The automatic choice has tested for separation already.
    if dataset.table.is_sample:
        return  # A sample may be separated where all rows are not.
    if is_separated(design, strategy):
        findings = with_separation_as_error(build.read("check", Findings), design, strategy)
        raise Stopped(dataset.table.source, findings)
