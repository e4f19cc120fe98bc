"""What is added to the mean log-loss. The intercept is never penalised."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Penalty:
    name: str = "none"
    strength: float = 0.0

    @property
    def l2(self) -> float:
        """The factor of sum(w ** 2) / 2."""
        return self.strength if self.name == "ridge" else 0.0
