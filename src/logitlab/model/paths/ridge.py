"""A ridge's coefficients change smoothly with its strength, so each fit predicts the next."""

from dataclasses import replace

from logitlab.arrays import Floats
from logitlab.model.paths.fold import ROUGH_TRAINING, Fold, without_unused_rows
from logitlab.model.training import train


class RidgePath:
    """This holds one fold's fits, by their position among evenly spaced log-strengths."""

    def __init__(self, fold: Fold, strengths: list[float]) -> None:
        self.fold = fold
        self.objective = without_unused_rows(fold.objective)
        self.strengths = strengths
        self.thetas: dict[int, Floats] = {}

    def held_out_loss(self, position: int) -> float:
        objective = self.objective
        penalty = replace(objective.penalty, strength=self.strengths[position])
        start = self._guess(position)
        fit = train(objective.on(objective.rows, penalty), ROUGH_TRAINING, start=start)
        self.thetas[position] = fit.theta
        return self.fold.loss(fit.theta)

    def _guess(self, position: int) -> Floats | None:
        """Repeat the path's last move. Other folds' fits would bring in the held-out rows."""
        direction = 1 if position - 1 in self.thetas else -1
        nearest = self.thetas.get(position - direction)
        second_nearest = self.thetas.get(position - 2 * direction)
        if nearest is None or second_nearest is None:
            return nearest
        return 2 * nearest - second_nearest
