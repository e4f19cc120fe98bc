"""A penalty is added to the mean log-loss. The intercept is never penalised."""

from dataclasses import dataclass

from logitlab.errors import UserError, suggestion

PENALTIES = ("none", "ridge", "lasso", "elasticnet", "firth")
LEARNT = "learnt"  # the penalty of `smoothing.py`, whose strengths come from the data


@dataclass(frozen=True)
class Penalty:
    """Ridge, lasso and elastic net shrink by a strength. Firth's penalty has none."""

    name: str = "none"
    strength: float = 0.0
    l1_ratio: float = 0.5  # the lasso's share of an elastic net

    def __post_init__(self) -> None:
        if self.name not in (*PENALTIES, LEARNT):
            hint = suggestion(str(self.name), PENALTIES)
            raise UserError(f'There is no penalty "{self.name}". {hint}')
        if not (0 <= self.strength < float("inf") and 0 <= self.l1_ratio <= 1):
            raise UserError("A penalty needs a strength from 0 up, and an l1_ratio from 0 to 1.")

    @property
    def has_strength(self) -> bool:
        return self.name in ("ridge", "lasso", "elasticnet")

    @property
    def l1(self) -> float:
        """Give the factor of sum(abs(w)), the lasso term."""
        if self.name == "lasso":
            return float(self.strength)
        if self.name == "elasticnet":
            return self.strength * self.l1_ratio
        return 0.0

    @property
    def l2(self) -> float:
        """Give the factor of sum(w ** 2) / 2, the ridge term."""
        return self.strength - self.l1 if self.has_strength else 0.0

    @property
    def shrinks(self) -> bool:
        return self.name == LEARNT or (self.has_strength and self.strength > 0)

    @property
    def reduces_bias(self) -> bool:
        """Say whether this is Firth's penalty, which depends on the rows."""
        return self.name == "firth"

    @property
    def is_none(self) -> bool:
        """Say whether the fit is by plain maximum likelihood, as it also is at zero strength."""
        return not self.shrinks and not self.reduces_bias
