"""A path fits one fold at a series of strengths, and starts each fit from those before it.

A ridge's coefficients change smoothly, so each fit predicts the next. A lasso uses few columns, so
on wide data each fit is made on a working set of them. The gradient of all columns then shows
whether any other would leave zero (the Karush-Kuhn-Tucker conditions). If so it joins the set, and
the fit goes on. So screening changes no answer.
"""

from dataclasses import replace

import numpy as np

from logitlab.arrays import Floats, Ints, Mask
from logitlab.model.fast.curvature import Shared
from logitlab.model.fast.guided import shared_guess
from logitlab.model.fast.lasso import largest_by_column
from logitlab.model.objective import LogLoss
from logitlab.model.optimizers import Training
from logitlab.model.optimizers.auto import sample_of, suits_newton
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows
from logitlab.model.scaling import Scaling
from logitlab.model.training import objective_for, train

ROUGH_TRAINING = Training(tolerance=1e-4, epochs=300)  # This is close enough to rank strengths.
MOST_COPIED_CELLS = 3_000_000  # Five folds of this many cells take about 100 MB.
OVERWHELMING_LASSO = 1e12  # This strength holds every penalised coefficient at zero.
# A working set has the columns in use, as many again of the most promising, and this many more.
SPARE_COLUMNS = 200
LARGEST_WORKING_SHARE = 0.25  # To copy more of the columns would cost what it saves.
MOST_ROWS = 3000  # Principal components cost the cube of the rows, which is seconds here.
ZERO_EIGENVALUE = 1e-13  # As a share of the largest, anything less is rounding error.


class Fold:
    """A fold has the objective without the held-out rows, and measures the log-loss on them.

    A class that the fold never sees is not measured. Its intercept falls for as long as the fit
    runs, so its loss would tell the number of steps and nothing about the model.
    """

    def __init__(self, objective: LogLoss, fitted: Floats, held_out: Floats) -> None:
        rows = _rows_in_memory(objective)
        self.objective = objective.on(rows.reweighted(fitted))
        is_seen = self.objective.rows.class_weights[rows.y] > 0
        self.held_out_rows = rows.reweighted(held_out).take(np.flatnonzero(held_out * is_seen))

    def loss(self, theta: Floats) -> float:
        beta = self.objective.coefficients(theta)
        return self.held_out_rows.summed_log_loss(beta[None])[0]


def _without_unused_rows(objective: LogLoss) -> LogLoss:
    """Copy the rows that have weight, if they are few. The others cost time in every pass."""
    rows = _rows_in_memory(objective)
    if rows.weight is None or rows.cells > MOST_COPIED_CELLS:
        return objective
    used = rows.take(np.flatnonzero(rows.weight))
    if np.all(used.weight == 1):  # The kernels are quicker with no weights.
        used = Rows(used.X, used.y, None, used.strategy, used.offset)
    return objective.on(used)


def _rows_in_memory(objective: LogLoss) -> Rows:
    """Return the objective's rows. Those of a cluster are tuned on a sample that is in memory."""
    assert isinstance(objective.rows, Rows)
    return objective.rows


class RidgePath:
    """This holds one fold's fits, by their position among evenly spaced log-strengths."""

    def __init__(self, fold: Fold, strengths: list[float]) -> None:
        self.fold = fold
        self.objective = _without_unused_rows(fold.objective)
        self.strengths = strengths
        self.thetas: dict[int, Floats] = {}
        self.curvature: Shared | None = None

    def held_out_loss(self, position: int) -> float:
        penalty = replace(self.objective.penalty, strength=self.strengths[position])
        objective = self.objective.on(self.objective.rows, penalty)
        start = self._guess(position)
        has_guess = objective.strategy.models == 1 and not objective.shares_slopes
        if start is not None and has_guess and not suits_newton(objective):
            objective = objective.guided_by(self._curvature_for(objective, start))
        fit = train(objective, ROUGH_TRAINING, start=start)
        self.thetas[position] = fit.theta
        return self.fold.loss(fit.theta)

    def _curvature_for(self, objective: LogLoss, theta: Floats) -> Shared:
        """Measure the rows' curvature once. Along the path, little changes but the ridge."""
        if self.curvature is None:
            self.curvature = shared_guess(objective, sample_of(objective), theta)
            return self.curvature
        return self.curvature.with_ridge_of(objective)

    def _guess(self, position: int) -> Floats | None:
        """Repeat the path's last move. Other folds' fits would bring in the held-out rows."""
        direction = 1 if position - 1 in self.thetas else -1
        nearest = self.thetas.get(position - direction)
        second_nearest = self.thetas.get(position - 2 * direction)
        if nearest is None or second_nearest is None:
            return nearest
        return 2 * nearest - second_nearest


def in_row_space(objective: LogLoss) -> LogLoss:
    """Restate a ridge on its principal components if that makes it smaller, or else return it.

    A ridge's coefficients are a combination of the rows, and its penalty does not change when the
    columns are rotated. So the principal components, of which there are no more than rows, give the
    same predictions at every strength (Hastie and Tibshirani, 2004). That holds for any number of
    classes, and for any fold of these rows. The rotation does not look at the outcome.
    """
    rows = _rows_in_memory(objective)
    if rows.is_sparse or rows.count >= rows.columns or rows.count > MOST_ROWS:
        return objective
    standardised = rows.X - objective.scaling.centre
    standardised /= objective.scaling.scale
    eigenvalues, eigenvectors = np.linalg.eigh(standardised @ standardised.T)
    is_kept = eigenvalues >= ZERO_EIGENVALUE * eigenvalues[-1]
    components = np.ascontiguousarray(eigenvectors[:, is_kept] * np.sqrt(eigenvalues[is_kept]))
    columns = components.shape[1]
    rotated = Rows(components, rows.y, rows.weight, rows.strategy, rows.offset)
    return objective_for(rotated, objective.penalty, Scaling(np.zeros(columns), np.ones(columns)))


class LassoPath:
    """This holds one fold's latest fit. It must be walked from strong to weak."""

    def __init__(self, fold: Fold, strengths: list[float]) -> None:
        self.fold = fold
        self.strengths = strengths
        self.theta = fold.objective.zero()
        self.pulls = _pulls(fold.objective, self.theta)

    def held_out_loss(self, position: int) -> float:
        penalty = replace(self.fold.objective.penalty, strength=self.strengths[position])
        self._fit(self.fold.objective.on(self.fold.objective.rows, penalty))
        return self.fold.loss(self.theta)

    def _fit(self, objective: LogLoss) -> None:
        is_working = largest_by_column(objective, self.theta) > 0
        while True:
            is_working = self._with_promising_columns(is_working)
            if is_working.mean() > LARGEST_WORKING_SHARE:
                self.theta = train(objective, ROUGH_TRAINING, start=self.theta).theta
                return
            columns = np.flatnonzero(is_working)
            positions = objective.positions(columns)
            start = self.theta[positions]
            fit = train(_on_columns(objective, columns), ROUGH_TRAINING, start=start)
            self.theta[positions] = fit.theta
            self.pulls = _pulls(objective, self.theta)
            if (self.pulls[~is_working] <= objective.penalty.l1).all():
                return

    def _with_promising_columns(self, is_working: Mask) -> Mask:
        """Add the columns that pull hardest. The set grows each time, so the search must end."""
        waiting = np.flatnonzero(~is_working)
        hardest_first = waiting[np.argsort(-self.pulls[waiting])]
        enlarged = is_working.copy()
        enlarged[hardest_first[: is_working.sum() + SPARE_COLUMNS]] = True
        return enlarged


def lasso_at_first_entry(objective: LogLoss) -> float:
    """Return the lasso strength below which the first coefficient leaves zero."""
    overwhelmed = objective.on(objective.rows, Penalty("lasso", OVERWHELMING_LASSO))
    first_column = np.array([0])  # It stays at zero, so only the intercepts are fitted.
    theta = objective.zero()
    intercepts_only = train(_on_columns(overwhelmed, first_column), ROUGH_TRAINING)
    theta[objective.positions(first_column)] = intercepts_only.theta
    return float(_pulls(objective, theta).max())


def _pulls(objective: LogLoss, theta: Floats) -> Floats:
    """Return the lasso strength that would hold each unused column at zero."""
    # A one-vs-one pair has fewer rows, and so feels a larger strength.
    gradient = objective.at(theta).gradient / np.maximum(objective.is_penalised, 1.0)
    return largest_by_column(objective, gradient)


def _on_columns(objective: LogLoss, columns: Ints) -> LogLoss:
    """Return the objective in which all other columns are held at zero."""
    rows = _rows_in_memory(objective)
    scaling = objective.scaling
    narrow_rows = Rows(rows.X[:, columns], rows.y, rows.weight, rows.strategy, rows.offset)
    narrow_scaling = replace(scaling, centre=scaling.centre[columns], scale=scaling.scale[columns])
    return objective_for(narrow_rows, objective.penalty, narrow_scaling)
