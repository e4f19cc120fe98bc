"""`fit_model` turns a dataset and settings into a model. Every fit of the pipeline is made here.

The model also stores what its reasons need: each term's training mean, and how aliases share.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from logitlab.analysis.fitting.dataset import Dataset
from logitlab.analysis.fitting.design import (
    JOINT_STRATEGY,
    Design,
    correlations,
    counts_show_separation,
    rows_of,
)
from logitlab.analysis.fitting.penalty import choose_penalty, is_separated, ridge_for_separated
from logitlab.analysis.fitting.result import Curve, Tick
from logitlab.analysis.fitting.splits import holdout
from logitlab.arrays import Floats, significant
from logitlab.config import Settings
from logitlab.model.objective import LogLoss
from logitlab.model.optimizers import Training, optimizer_named
from logitlab.model.penalties import Penalty
from logitlab.model.rows import AnyRows
from logitlab.model.scaling import Moments, Scaling
from logitlab.model.training import Fit, Status
from logitlab.model.tuning import FoldWeights, train_with_patience
from logitlab.scoring.model import Model
from logitlab.scoring.points import PointScale
from logitlab.scoring.reasons import TermPushes

# Early stopping holds out a fifth of the rows, as each of five folds would.
EARLY_STOPPING_SHARE = 0.2
# The last bits of a coefficient differ between processors. These digits are the same on all of
# them, and what is cut is far below any standard error.
PORTABLE_DECIMALS = 11
PORTABLE_DIGITS = 12

# A mean keeps this many digits of its term's range. Later ones differ between processors. Its own
# size is no guide, because the mean of a centred column is nothing but rounding error.
DIGITS_OF_RANGE = 9
# The mean of 512 prices can lie exactly between two rounded values, where its last bit would
# choose. So it is first rounded to this many more digits, which removes that bit.
GUARD_DIGITS = 3


@dataclass(frozen=True)
class FittedModel:
    """A fitted model has what inference and validation need, beside the model that is stored."""

    design: Design
    strategy: str
    objective: LogLoss
    fit: Fit
    curve: Curve
    scale: PointScale | None = None  # of a scorecard

    def model(self, with_profiles: bool = True) -> Model:
        """Return the model that scores rows. A fold's model needs no profiles and no means."""
        prior = self.design.prior
        theta = prior.in_exact_order(self.fit.theta) if prior else self.fit.theta
        coefficients = _portable_coefficients(self.objective.by_logit(theta), self.design.scaling)
        if self.scale:
            shares = self.design.moments.mean
            coefficients = self.scale.in_whole_points(coefficients, self.design.recipe, shares)
        model = Model.from_fit(
            self.design.table,
            self.design.recipe,
            strategy=self.strategy,
            coefficients=coefficients,
            scorecard=self.scale,
            status=self.fit.status.value,
            class_counts=self.design.table.totals,
            with_profiles=with_profiles,
        )
        if with_profiles:
            model = _with_reasons(model, self.design, self.objective.rows)
        return model.with_offset(self.design.table)


def fit_model(
    dataset: Dataset,
    settings: Settings,
    penalty: Penalty | None = None,
    *,
    held_out: AnyRows | None = None,
    may_stop_early: bool = True,
    tick: Tick = lambda: None,
) -> FittedModel:
    """Learn the design, choose the penalty unless one is given, and train.

    The curve has the log-loss of the `held_out` rows, if there are any, and otherwise that of the
    training rows. Held-out rows have no effect on the fit. A caller that needs the objective's
    minimum, whatever `optimizer.patience` says, passes `may_stop_early=False`.
    """
    design = dataset.design
    strategy = settings.strategy.name
    if penalty is None:
        penalty = choose_penalty(dataset, settings, tick).penalty
    objective = design.objective(strategy, penalty, dataset.rows(strategy))
    training = training_from(settings)
    patience = settings.optimizer.patience if may_stop_early else None
    has_default_training = is_default(training) and not patience
    is_in_memory = design.table.all_rows is None
    if penalty.is_none and has_default_training and is_in_memory and held_out is None:
        fit, losses = design.unpenalised_fit_and_curve(strategy, tick)
        curve = Curve(objective, tick, known_losses=list(losses))
        return FittedModel(design, strategy, objective, fit, curve)

    curve = Curve(objective, tick, held_out)

    def early_stopping_holdout() -> FoldWeights:
        (split,) = holdout(design.table, EARLY_STOPPING_SHARE, settings.seed)
        return split.train, split.test

    fit = train_with_patience(objective, training, patience, early_stopping_holdout, curve)
    is_card = settings.features.form == "scorecard"
    scale = PointScale(**settings.scorecard.model_dump()) if is_card else None
    return FittedModel(design, strategy, objective, fit, curve, scale)


def fit_resample(
    resample: Dataset, settings: Settings, penalty: Penalty, held_out: AnyRows, tick: Tick
) -> FittedModel:
    """Fit the training rows of a split. If they have no unpenalised estimate, use a tuned ridge.

    Every split starts from zero. Another fit has seen this split's held-out rows, so a start from
    it would flatter the curve of their loss.
    """
    if not (penalty.is_none and counts_show_separation(resample.design, settings.strategy.name)):
        fitted = fit_model(resample, settings, penalty, held_out=held_out, tick=tick)
        if not (penalty.is_none and _has_no_estimate(fitted)):
            return fitted
    ridge = ridge_for_separated(resample, settings, tick).penalty
    return fit_model(resample, settings, ridge, held_out=held_out, tick=tick)


def _has_no_estimate(fitted: FittedModel) -> bool:
    """Say whether an unpenalised fit's rows are separated. A fit that ran to its end knows."""
    if fitted.fit.separation is not None:
        return True
    if fitted.fit.status == Status.CONVERGED and not fitted.fit.stopped_early:
        return False
    return is_separated(fitted.design, fitted.strategy)


def is_default(training: Training) -> bool:
    """Say whether these settings give the fit that the checks have made. Its seed has no effect."""
    default = Training(seed=training.seed)
    optimizer = optimizer_named(default.optimizer)
    return training.with_defaults_of(optimizer) == default.with_defaults_of(optimizer)


def training_from(settings: Settings) -> Training:
    """Translate the optimiser's settings for `model/`, which knows nothing of `conf/`."""
    values = settings.optimizer.model_dump(exclude={"name", "patience"})
    return Training(optimizer=settings.optimizer.name, seed=settings.seed, **values)


def _portable_coefficients(theta: Floats, scaling: Scaling) -> Floats:
    """Return the coefficients in the user's units, with the same digits on every processor.

    The intercept is worked out from the slopes as they were cut, so that a column far from zero
    does not magnify the cut.
    """
    theta = theta.reshape(-1, len(scaling.divisors)).round(PORTABLE_DECIMALS)
    slopes = significant(theta[:, 1:] / scaling.scale, PORTABLE_DIGITS)
    intercepts = (theta[:, 0] - slopes @ scaling.centre).round(PORTABLE_DECIMALS)
    return np.column_stack([intercepts, slopes]) + 0.0  # Adding zero turns -0.0 into 0.0.


def _with_reasons(model: Model, design: Design, rows: AnyRows) -> Model:
    """Return the model with all that it needs to give reasons."""
    means = term_means(design, rows)
    shared = _shared_coefficients(model, design, means) if design.aliases else None
    return model.model_copy(update={"term_means": means, "shared_coefficients": shared})


def _shared_coefficients(model: Model, design: Design, means: list[float]) -> list[list[float]]:
    """Of all coefficients that give the model's scores, return those whose pushes vary least.

    Adding an aliased term, and taking away the combination that equals it, changes no score.
    The sum of the pushes' variances is quadratic in such moves, so least squares finds its minimum.
    That minimum does not depend on units, on reference levels or on which term was dropped.
    """
    terms = design.recipe.all_terms
    pushes = TermPushes(design.recipe, [column.name for column in model.data.columns], means)
    tied = {
        name
        for term, others in design.aliases.items()
        for t in (term, *others)
        for name in t.columns
    }
    linked = tied.union(*(term.columns for term in terms if tied.intersection(term.columns)))
    linked = linked.union(*(term.columns for term in terms if linked.intersection(term.columns)))
    used = [i for i, term in enumerate(terms) if linked.issuperset(term.columns)]
    X = pushes.recipe.matrix(design.table.features)[:, used]
    deviation = np.sqrt(design.moments.variance[used])
    R = correlations(rows_of(X, design.table, JOINT_STRATEGY))
    covariance = R * np.outer(deviation, deviation)

    place = {terms[i]: j for j, i in enumerate(used)}
    moves = np.zeros((len(design.aliases), len(terms)))
    for move, (aliased, others) in zip(moves, design.aliases.items(), strict=True):
        one, rest = place[aliased], [place[other] for other in others]
        move[used[one]] = 1 / deviation[one]
        move[np.take(used, rest)] = (
            -np.linalg.solve(R[np.ix_(rest, rest)], R[rest, one]) / deviation[rest]
        )

    def slopes(coefficients: Floats) -> sparse.csr_array:
        return pushes.slope_matrix(coefficients).tocsr()[used]

    fitted = design.recipe.with_dropped(np.array(model.coefficients)[:, 1:])
    of_all = sparse.vstack([slopes(row).reshape(1, -1) for row in (*moves, *fitted)], "csr")
    products = np.array([of_all @ (covariance @ slopes(move)).ravel() for move in moves])
    steps = np.linalg.lstsq(products[:, : len(moves)], products[:, len(moves) :])[0]
    shared = fitted - steps.T @ moves
    # The last digits differ between processors. Adding zero turns -0.0 into 0.0.
    scale = design.moments.standard_scale()
    rounded = (shared * scale).round(DIGITS_OF_RANGE) / scale
    return (significant(rounded, DIGITS_OF_RANGE) + 0.0).tolist()


def term_means(design: Design, rows: AnyRows) -> list[float]:
    """Return the weighted mean of each of the recipe's `all_terms`, over all training rows.

    Under Dask the design has seen only a sample, so `rows` are read once more. They lack the
    dropped terms, which keep the sample's means.
    """
    means = _portable_means(design.moments)
    if design.table.all_rows is not None:
        kept = np.delete(np.arange(len(means)), design.recipe.dropped)
        means[kept] = _portable_means(Moments.of(rows))
    return means.tolist()


def _portable_means(moments: Moments) -> Floats:
    """Round the means, so that they have the same digits on every processor."""
    varies = moments.low < moments.high
    ranges = np.where(varies, moments.high - moments.low, 1.0)
    decimals = DIGITS_OF_RANGE - np.log10(ranges).round().astype(int)
    rounded = [
        round(round(mean, places + GUARD_DIGITS), places)
        for mean, places in zip(moments.mean.tolist(), decimals.tolist(), strict=True)
    ]
    return np.where(varies, rounded, moments.low) + 0.0  # Adding zero turns -0.0 into 0.0.
