"""scikit-learn fits the same design to the same objective, as an independent check of our fit."""

import math
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AllowInfNan, BeforeValidator, PlainSerializer
from scipy import sparse

from logitlab.analysis.evaluation.reference_problems import reference_problems
from logitlab.analysis.fitting.dataset import MemoryDataset
from logitlab.analysis.fitting.design import Design
from logitlab.analysis.fitting.fit import fit_model
from logitlab.analysis.fitting.splits import holdout
from logitlab.arrays import Floats, Matrix
from logitlab.config import Settings
from logitlab.data.schema import Record
from logitlab.files import read_json, round_for_hashing, write_json
from logitlab.model.penalties import Penalty
from logitlab.model.strategies import Strategy
from logitlab.model.training import Fit, Status
from logitlab.scoring.model import Model

# These limits keep scikit-learn's fit to about a second. Work is the cells times the logits.
MOST_ROWS = 20_000
MOST_WORK = 1e7
LASSO_SLOWDOWN = 10  # scikit-learn takes about this many times as long for a lasso
FEWEST_ROWS = 1000  # a smaller subsample would prove little, however much work it saved

# Our objective may exceed scikit-learn's by this share, or by ten times the optimiser's tolerance.
OBJECTIVE_LIMIT = 1e-7
TOLERANCES_ALLOWED = 10
PROBABILITY_LIMIT = 1e-3  # a smaller difference would change no decision

# Smaller gaps are rounding noise, which differs between processors, and are stored as zero.
OBJECTIVE_DECIMALS = 11
PROBABILITY_DECIMALS = 7
SMALLEST_OBJECTIVE_GAP = 10.0**-OBJECTIVE_DECIMALS
SMALLEST_PROBABILITY_GAP = 10.0**-PROBABILITY_DECIMALS
GAP_DIGITS = 3

Verdict = Literal["agrees", "fits at least as well", "disagrees", "stopped early"]
# A fit that diverged may have no finite gap. That is NaN in memory, and null in JSON.
Gap = Annotated[
    float,
    AllowInfNan(),
    BeforeValidator(lambda gap: math.nan if gap is None else gap),
    PlainSerializer(lambda gap: gap if math.isfinite(gap) else None),
]


class ReferenceComparison(Record):
    """This record says how close our fit is to scikit-learn's."""

    verdict: Verdict
    rows: int
    subsample: bool
    objective_gap: Gap  # our objective less scikit-learn's, as a share of scikit-learn's
    probability_gap: Gap  # the largest difference in any row's probability

    def save(self, folder: Path) -> None:
        write_json(folder / "reference.json", self.model_dump())

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.model_validate(read_json(folder / "reference.json"))


def compare(
    design: Design, model: Model, penalty: Penalty, settings: Settings
) -> ReferenceComparison:
    """Compare the model with scikit-learn's fit. On large data, both fit the same subsample."""
    strategy = model.classifier
    status = model.status
    theta = design.scaling.from_units(np.array(model.coefficients))

    share = _affordable_share(design, strategy, penalty)
    is_subsample = share < 1 or design.table.is_sample
    if share < 1:
        split = holdout(design.table, share, settings.seed)[0]
        design = design.reweighted(split.test)
    if is_subsample and status == Status.CONVERGED:
        fit, penalty = _refit(design, penalty, settings)
        theta = fit.theta.reshape(theta.shape)
        status = fit.status

    X, ours = _standardised(design, theta)
    theirs, objective_gap = _fit_with_scikit_learn(X, design, strategy, penalty, ours)
    differences = _probabilities(strategy, X, ours) - _probabilities(strategy, X, theirs)
    probability_gap = np.abs(differences).max()
    return ReferenceComparison(
        verdict=_verdict(status, objective_gap, probability_gap, settings.optimizer.tolerance),
        rows=len(design.table),
        subsample=is_subsample,
        objective_gap=round_for_hashing(round(objective_gap, OBJECTIVE_DECIMALS), GAP_DIGITS),
        probability_gap=round_for_hashing(round(probability_gap, PROBABILITY_DECIMALS), GAP_DIGITS),
    )


def _affordable_share(design: Design, strategy: Strategy, penalty: Penalty) -> float:
    """Return the share of the rows that scikit-learn can fit quickly. It may be above 1."""
    rows = len(design.table)
    work = design.X.size * strategy.logits_a_row
    if penalty.l1:
        work *= LASSO_SLOWDOWN
    share_by_work = max(MOST_WORK / work, FEWEST_ROWS / rows)
    return min(MOST_ROWS / rows, share_by_work)


def _refit(subsample: Design, penalty: Penalty, settings: Settings) -> tuple[Fit, Penalty]:
    """Fit the subsample with our trainer. Return the fit, and the penalty that it used."""
    dataset = MemoryDataset.from_design(subsample, settings.features)
    fit = fit_model(dataset, settings, penalty, may_stop_early=False).fit
    if fit.separation:  # the subsample lacks the rows that kept some estimate finite
        penalty = Penalty("ridge", 1 / subsample.table.weight.sum())
        fit = fit_model(dataset, settings, penalty, may_stop_early=False).fit
    return fit, penalty


def _standardised(design: Design, theta: Floats) -> tuple[Matrix, Floats]:
    """Return the columns on the scale to which the penalty applies, and our coefficients there."""
    centre = design.scaling.centre
    scale = design.scaling.scale
    if not sparse.issparse(design.X):
        return (design.X - centre) / scale, theta
    # Centring would fill a sparse matrix, so the centre goes into the intercept instead.
    beta = theta.copy()
    beta[:, 0] -= beta[:, 1:] @ (centre / scale)
    return design.X @ sparse.diags_array(1 / scale), beta


def _fit_with_scikit_learn(
    X: Matrix, design: Design, strategy: Strategy, penalty: Penalty, ours: Floats
) -> tuple[Floats, float]:
    """Return scikit-learn's coefficients, and the share by which our objective exceeds theirs."""
    problems = reference_problems(X, design.table.y, design.table.weight, strategy, penalty)
    our_objective = 0.0
    their_objective = 0.0
    theirs = []
    for problem, our_beta in zip(problems, np.split(ours, strategy.problems), strict=True):
        if penalty.reduces_bias:
            problem = problem.with_firths_rows(our_beta[0])
        their_beta = problem.solve(our_beta)
        theirs.append(their_beta)
        our_objective += problem.objective(our_beta)
        their_objective += problem.objective(their_beta)
    return np.vstack(theirs), (our_objective - their_objective) / their_objective


def _probabilities(strategy: Strategy, X: Matrix, beta: Floats) -> Floats:
    logits = X @ beta[:, 1:].T + beta[:, 0]
    return np.exp(strategy.log_probabilities(logits.T))


def _verdict(
    status: str, objective_gap: float, probability_gap: float, tolerance: float
) -> Verdict:
    if status != Status.CONVERGED:
        return "stopped early"
    if objective_gap > max(OBJECTIVE_LIMIT, TOLERANCES_ALLOWED * tolerance):
        return "disagrees"
    if probability_gap < PROBABILITY_LIMIT:
        return "agrees"
    # Two fits this close in a convex objective can differ only where it is flat, or where
    # scikit-learn stopped short.
    return "fits at least as well"
