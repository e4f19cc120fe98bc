"""The ordinary optimisers fit the conditional likelihood, and whole sets tune its penalty."""

from dataclasses import replace

import numpy as np

from logitlab.arrays import Floats, Mask
from logitlab.model.likelihoods.conditional import ConditionalLoss
from logitlab.model.linalg import Cholesky
from logitlab.model.optimizers import Training, optimizer_named
from logitlab.model.optimizers.lbfgs import steepest
from logitlab.model.training import EXPLODED, Fit, Status, Watcher, ending_message, has_slowed
from logitlab.model.tuning import TUNING_FOLDS

STRENGTHS = np.logspace(1, -5, 19)  # of standardised terms, from no effect left to no shrinkage
RISES_TO_STOP = 3  # Weaker penalties are not tried after this many that were no better.
TUNING = Training(tolerance=1e-7)
# Under separation a fit ends where the likelihood is flat, with errors of 100,000 and more.
# One informative set already gives a standardised term an error near 1.
LEAST_SEPARATED_ERROR = 1e3


def fit_conditional(
    objective: ConditionalLoss,
    training: Training | None = None,
    start: Floats | None = None,
    watch: Watcher = lambda _: None,
) -> Fit:
    """Minimise the objective. The history holds the log-loss without the penalty."""
    training = training or Training()
    optimizer = optimizer_named(training.optimizer)
    training = training.with_defaults_of(optimizer)
    if optimizer.name == "auto":
        optimizer = optimizer_named("newton" if objective.l1 is None else "lbfgs")
    assert training.epochs is not None
    theta = objective.zero() if start is None else start
    values: list[float] = []
    losses = []
    status = Status.CONVERGED
    with np.errstate(over="ignore", invalid="ignore"):
        for point in optimizer.steps(objective, theta, training):  # type: ignore[arg-type]
            if not point.value < EXPLODED:
                status = Status.DIVERGED
                break
            theta = point.theta
            watch(point)
            values.append(point.value)
            losses.append(point.value - objective.penalty_at(theta))
            if not optimizer.knows_the_gap and has_slowed(values, training):
                slope = steepest(objective, point)
                gap = slope @ objective.curvature(theta)(slope) / 2
                if gap <= training.allowed_gap(objective, point):
                    break
            if len(values) > training.epochs:
                status = Status.DIVERGED if values[-1] > values[0] else Status.OUT_OF_STEPS
                break
    return Fit(theta, status, ending_message(status, values, None, training), np.array(losses))


def covariance_at(objective: ConditionalLoss, theta: Floats) -> Floats:
    return Cholesky(objective.n * objective.hessian(theta)).inverse()


def separating_terms(covariance: Floats) -> Mask:
    """Mark the terms whose estimates grow without limit, given the unpenalised fit's covariance."""
    return ~(covariance.diagonal() < LEAST_SEPARATED_ERROR**2)


def best_strength(objective: ConditionalLoss, seed: int) -> float:
    """Find the strength of the objective's kind of penalty that best predicts held-out sets."""
    numbers = np.concatenate([alike.numbers for alike in objective.sets])
    folds = min(TUNING_FOLDS, len(numbers))
    if folds < 2:
        return float(STRENGTHS[0])
    fold_of_set = np.zeros(numbers.max() + 1, int)
    fold_of_set[np.sort(numbers)] = np.random.default_rng(seed).permutation(len(numbers)) % folds
    splits = [
        (objective.of_sets(fold_of_set != fold), objective.of_sets(fold_of_set == fold))
        for fold in range(folds)
    ]
    thetas = [objective.zero()] * folds
    losses: list[float] = []
    for strength in STRENGTHS:
        penalty = replace(objective.penalty, strength=float(strength))
        loss = 0.0
        for fold, (train, test) in enumerate(splits):
            thetas[fold] = fit_conditional(train.with_penalty(penalty), TUNING, thetas[fold]).theta
            loss += sum(alike.derivatives(thetas[fold], 1)[0].sum() for alike in test.sets)
        losses.append(loss)
        if len(losses) > RISES_TO_STOP and min(losses[-RISES_TO_STOP:]) > min(losses):
            break
    return float(STRENGTHS[np.argmin(losses)])
