"""In the ordinal likelihood the classes have an order, and a cut lies between each two of them.

Logit k is the log-odds of a class above cut k: z_k = x'w - cut_k. All logits share the slopes w,
which is why the model is said to have proportional odds (McCullagh, 1980).

A class lies above one cut and below the next. If these have the logits u and v, its probability is

    sigmoid(u) - sigmoid(v) = sigmoid(u) * sigmoid(-v) * (1 - exp(v - u)).

The product loses no digits. It also shows that a row's loss is that of two binary outcomes, plus
a term for the gap u - v between the cuts.
"""

from dataclasses import dataclass

import numpy as np

from logitlab.arrays import Floats, Ints
from logitlab.model.losses import LARGEST_EXPONENT, log_sigmoid, sigmoid

NARROWEST_GAP = 1e-100  # A class without rows has cuts that meet, and must keep a finite loss.


def log_probabilities(z: Floats) -> Floats:
    """Turn the logits of the cuts into log-probabilities, as (classes, rows)."""
    log_p = np.zeros((len(z) + 1, z.shape[1]))
    log_p[1:] += log_sigmoid(z)
    log_p[:-1] += log_sigmoid(-z)
    log_p[1:-1] += np.log(-np.expm1(-np.maximum(z[:-1] - z[1:], NARROWEST_GAP)))
    return log_p


@dataclass(frozen=True)
class Between:
    """Each row lies between two cuts. Beyond the first and the last, the logit is infinite."""

    u: Floats  # the logit of the cut below the row's class
    v: Floats  # the logit of the cut above it
    gap: Floats  # u - v, which a large x'w would round away

    @classmethod
    def of(cls, shared: Floats, intercepts: Floats, y: Ints) -> "Between":
        """Place rows whose logits are `shared` plus each cut's intercept."""
        ends = np.r_[np.inf, intercepts, -np.inf]
        gaps = np.maximum(-np.diff(ends), NARROWEST_GAP)
        return cls(shared + ends[y], shared + ends[y + 1], gaps[y])

    def losses(self) -> Floats:
        return -log_sigmoid(self.u) - log_sigmoid(-self.v) - np.log(-np.expm1(-self.gap))

    def slopes(self) -> tuple[Floats, Floats, Floats]:
        """Give the derivatives of the loss's three parts: by u, by v and by the gap."""
        return -sigmoid(-self.u), sigmoid(self.v), -self._pull()

    def curvatures(self) -> tuple[Floats, Floats, Floats]:
        """Give the second derivatives of the same parts. None is negative."""
        odds_u, odds_v, pull = np.exp(-np.abs(self.u)), np.exp(-np.abs(self.v)), self._pull()
        return odds_u / (1 + odds_u) ** 2, odds_v / (1 + odds_v) ** 2, pull * (1 + pull)

    def _pull(self) -> Floats:
        return 1 / np.expm1(np.minimum(self.gap, LARGEST_EXPONENT))
