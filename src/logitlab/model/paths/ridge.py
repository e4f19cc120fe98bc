"""A ridge's coefficients change smoothly with its strength, so each fit predicts the next."""

from dataclasses import replace

from logitlab.arrays import Floats
from logitlab.model.curvature import Shared
from logitlab.model.objective import Objective
from logitlab.model.optimizers.auto import sample_of, suits_newton
from logitlab.model.optimizers.guided import shared_guess
from logitlab.model.paths.fold import ROUGH_TRAINING, Fold, without_unused_rows
from logitlab.model.training import train


class RidgePath:
    """This holds one fold's fits, by their position among evenly spaced log-strengths."""

    def __init__(self, fold: Fold, strengths: list[float]) -> None:
        self.fold = fold
        self.objective = without_unused_rows(fold.objective)
        self.strengths = strengths
        self.thetas: dict[int, Floats] = {}
        self.curvature: Shared | None = None

    def held_out_loss(self, position: int) -> float:
        penalty = replace(self.objective.penalty, strength=self.strengths[position])
        objective = self.objective.on(self.objective.rows, penalty)
        start = self._guess(position)
        if start is not None and not suits_newton(objective):
            objective = objective.guided_by(self._curvature_for(objective, start))
        fit = train(objective, ROUGH_TRAINING, start=start)
        self.thetas[position] = fit.theta
        return self.fold.loss(fit.theta)

    def _curvature_for(self, objective: Objective, theta: Floats) -> Shared:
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
