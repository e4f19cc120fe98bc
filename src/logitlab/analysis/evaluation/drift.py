"""A column has drifted when new rows are not spread over it as the training rows were.

The score is tested in the same way, since small shifts in many columns can add up in it.
"""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import chdtrc, xlogy

from logitlab.arrays import Floats, Ints
from logitlab.files import round_for_hashing, write_json
from logitlab.model.strategies import decide
from logitlab.scoring.model import Model
from logitlab.scoring.profiles import Profile

# This is the chance of a false alarm in any test. The tests share it equally (Bonferroni).
ALPHA = 0.01
# A large batch can prove a tiny shift. One that moves a smaller share of the rows is harmless.
SMALLEST_SHIFT = 0.1
# The logarithm of an empty bin's share would make the PSI infinite. This is the usual stand-in.
SHARE_OF_EMPTY_BIN = 1e-4
SHIFT_DECIMALS = 9  # A profile's shares are rounded, so later digits are noise.


@dataclass(frozen=True)
class ColumnDrift:
    """These numbers compare one column of the new rows, or their scores, with its profile."""

    psi: float  # the population stability index
    p_value: float  # of the G-test, before any allowance for the number of columns
    share_moved: float
    share_blank: float
    drifted: bool


class Drift:
    """This counts new rows in the bins of the model's profiles, a piece of the file at a time."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.rows = 0
        self.gaps = dict.fromkeys(model.profiles, 0)
        self.counts = {
            name: np.zeros(len(profile.shares)) for name, profile in model.profiles.items()
        }
        scores = model.score_profile
        self.score_counts = np.zeros(len(scores.profile.shares) if scores else 0)
        self.flagged_rows = 0

    def add(self, features: pd.DataFrame, probabilities: Floats) -> None:
        """Count some more rows, whose probabilities are shaped (classes, rows)."""
        self.rows += len(features)
        if self.model.score_profile:
            has_score = ~np.isnan(probabilities[0])  # A row that lacks its offset has none.
            probabilities = probabilities[:, has_score]
            self.score_counts += self.model.score_profile.counts(probabilities)
            self.flagged_rows += int(np.sum(decide(probabilities, self.model.threshold) == 1))
        for name, profile in self.model.profiles.items():
            counts = self._counts_in(name, features)
            self.counts[name] += counts
            if profile.spread:
                self.gaps[name] += int(counts[-1])
            else:  # A category's last bin holds its unseen levels too.
                self.gaps[name] += int(features[name].isna().sum())

    def columns(self) -> dict[str, ColumnDrift]:
        """Compare each column that has a profile, in the model's order."""
        return {
            name: self._compare(profile, self.counts[name], self.gaps[name])
            for name, profile in self.model.profiles.items()
        }

    def score(self) -> ColumnDrift | None:
        """Compare the scores, unless there are none, or the model has no profile of them."""
        scores = self.model.score_profile
        if not scores or not self.score_counts.any():
            return None
        return self._compare(scores.profile, self.score_counts, gaps=0)

    def shares_flagged(self) -> tuple[float | None, float | None]:
        """Return the share predicted as the event in training, and now.

        The first is unknown once the threshold is edited, and several classes have neither.
        """
        scores = self.model.score_profile
        if scores is None or scores.share_flagged is None or not self.score_counts.any():
            return None, None
        then = scores.share_flagged if scores.threshold == self.model.threshold else None
        return then, self.flagged_rows / float(self.score_counts.sum())

    def change_of_score(self) -> str:
        """Say how the score has drifted, or nothing if it has not."""
        score = self.score()
        if not score or not score.drifted:
            return ""
        text = f"{score.share_moved:.0%} of rows moved"
        then, now = self.shares_flagged()
        if now is not None:
            text += f', and {now:.0%} are predicted "{self.model.data.classes[1]}"'
        if then is not None:
            text += f", against {then:.0%} in training"
        return text

    def drifted(self) -> dict[str, float]:
        """Return the share of rows that have moved in each drifted column, the largest first."""
        columns = self.columns().items()
        shifts = {name: column.share_moved for name, column in columns if column.drifted}
        return dict(sorted(shifts.items(), key=lambda item: -item[1]))

    def save(self, path: Path) -> None:
        """Write the comparison as JSON, for a scheduler to read."""
        columns = self.columns()
        predictors = [column.name for column in self.model.data.columns]
        score = self.score()
        then, now = self.shares_flagged()
        flagged = {"share_flagged_in_training": then, "share_flagged": now}
        content = {
            "drifted": any(test.drifted for test in [score, *columns.values()] if test),
            "rows": self.rows,
            "score": asdict(score) | flagged if score else None,
            "columns": {name: asdict(column) for name, column in columns.items()},
            "not_tested": [name for name in predictors if name not in columns],
        }
        write_json(path, round_for_hashing(content))

    def _compare(self, profile: Profile, counts: Floats, gaps: int) -> ColumnDrift:
        tests = len(self.counts) + bool(self.model.score_profile)
        training_shares = np.array(profile.shares)
        training_rows = sum(self.model.class_counts)
        shares = counts / counts.sum()
        p_value = float(_g_test(training_shares * training_rows, counts))
        # A row that moves leaves one bin and enters another, so the sum counts it twice.
        share_moved = float(np.abs(shares - training_shares).sum() / 2)
        return ColumnDrift(
            psi=_population_stability_index(training_shares, shares),
            p_value=p_value,
            share_moved=round(share_moved, SHIFT_DECIMALS),
            share_blank=gaps / self.rows,
            drifted=p_value < ALPHA / tests and share_moved > SMALLEST_SHIFT,
        )

    def _counts_in(self, name: str, features: pd.DataFrame) -> Ints:
        spread = self.model.profiles[name].spread
        if spread is None:
            codes = self.model.recipe.level_codes(name, features)
            return np.bincount(codes, minlength=len(self.counts[name]))
        return spread.counts(features[name].to_numpy())


def _population_stability_index(training_shares: Floats, new_shares: Floats) -> float:
    """Return the sum over the bins of (new - training) * log(new / training)."""
    training = np.where(training_shares > 0, training_shares, SHARE_OF_EMPTY_BIN)
    new = np.where(new_shares > 0, new_shares, SHARE_OF_EMPTY_BIN)
    return float(np.sum((new - training) * np.log(new / training)))


def _g_test(first: Floats, second: Floats) -> float:
    """Return the p-value of the hypothesis that two sets of counts have one distribution."""
    is_used = first + second > 0
    observed = np.array([first[is_used], second[is_used]])
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / observed.sum()
    statistic = 2 * xlogy(observed, observed / expected).sum()
    degrees_of_freedom = max(is_used.sum() - 1, 1)
    return chdtrc(degrees_of_freedom, max(statistic, 0))  # rounding can make it negative
