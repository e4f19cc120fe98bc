"""Rubin's (1987) rules pool the estimates from several completions of data that have gaps.

The total variance is the mean variance within a completion, plus the variance between the
completions. Data without gaps are one completion, and then these are Wald's intervals and tests.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, chdtri, fdtrc, stdtr, stdtrit

from logitlab.analysis.explanation.result import JointTest
from logitlab.arrays import Floats, Ints, Mask
from logitlab.model.inference import LongTails
from logitlab.model.linalg import TINY, Cholesky, independent_columns

UPPER_QUANTILE = 0.975  # of a 95% interval
# Li, Raghunathan and Rubin's degrees of freedom change their formula above this many.
FEW_BETWEEN_DF = 4


@dataclass(frozen=True)
class Intervals:
    """These arrays all have one shape. Where no error is valid, only `estimate` is not NaN."""

    estimate: Floats
    se: Floats
    p: Floats
    low: Floats
    high: Floats
    missing_information: Floats  # the share of what complete data would tell that the gaps hide


def pool(draws: Floats, within: Floats, complete_df: Floats | float) -> Intervals:
    """Pool estimates whose first axis runs over the completions, given their mean variances."""
    estimate = draws.mean(axis=0)
    variance = within
    df = np.broadcast_to(complete_df, estimate.shape)
    missing_information = np.zeros(estimate.shape)
    with np.errstate(divide="ignore", invalid="ignore"):
        if len(draws) > 1:
            between = (1 + 1 / len(draws)) * draws.var(axis=0, ddof=1)
            variance = within + between
            share = between / variance
            missing_information = share + (1 - share) * 2 / ((len(draws) - 1) / share**2 + 3)
            df = _barnard_rubin_df(share, len(draws), df)
        se = np.where(np.isnan(df), np.nan, np.sqrt(variance))
        p = 2 * stdtr(df, -np.abs(estimate / se))
    margin = stdtrit(df, UPPER_QUANTILE) * se
    return Intervals(estimate, se, p, estimate - margin, estimate + margin, missing_information)


def _barnard_rubin_df(share_from_gaps: Floats, completions: int, complete_df: Floats) -> Floats:
    """Return Barnard and Rubin's (1999) degrees of freedom, which stay below `complete_df`."""
    observed_df = (1 - 2 / (complete_df + 3)) * complete_df * (1 - share_from_gaps)
    return 1 / (share_from_gaps**2 / (completions - 1) + 1 / observed_df)


@dataclass(frozen=True)
class Estimates:
    """These are a model's coefficients in every completion, in the user's units."""

    draws: Floats  # (completions, logits, 1 + terms), against the first class
    within: Floats  # the mean covariance of one flattened draw; NaN if none is valid
    variances: Floats  # of the coefficients in each completion, shaped like `draws`
    df: Floats  # of each coefficient, had the data no gaps; NaN where its error is withheld
    tails: LongTails | None  # of the completion that is nearest to separation, in Firth's fit

    @property
    def separates(self) -> Mask:
        return self.tails.separates if self.tails else np.zeros(self.df.shape, bool)

    def coefficients(self) -> Intervals:
        """Return the intervals of the coefficients, as (logits, 1 + terms)."""
        variances = self.within.diagonal().reshape(self.draws.shape[1:])
        intervals = pool(self.draws, variances, self.df)
        for logit, term in np.argwhere(self.separates[:, 1:]):
            self._profile(intervals, (logit, 1 + term), np.array([term]), np.ones(1))
        return intervals

    def contrasts(self, terms: Ints, changes: Floats) -> Intervals:
        """Return the log odds ratio of each row of changes to these terms, as (logits, rows)."""
        variances = [
            np.vecdot(changes @ self.within[np.ix_(positions, positions)], changes)
            for positions in self._positions(terms)
        ]
        draws = self.draws[:, :, 1 + terms] @ changes.T
        intervals = pool(draws, np.array(variances), self._df_of(terms))
        for logit, row in np.argwhere(self.separates[:, 1 + terms] @ (np.abs(changes) > 0).T):
            self._profile(intervals, (logit, row), terms, changes[row])
        return intervals

    def _profile(
        self, intervals: Intervals, place: tuple[int, int], terms: Ints, change: Floats
    ) -> None:
        """Replace one of Wald's intervals by the pooled profile of that change to the terms."""
        assert self.tails
        positions = self._positions(terms)[place[0]]
        flattened = np.zeros(len(self.within))
        flattened[positions] = change
        mean_variance = change @ self.within[np.ix_(positions, positions)] @ change
        # Near separation the errors differ much between completions, so each needs its own.
        sizes = self.variances[:, place[0], 1 + terms] @ change**2
        se = np.sqrt(mean_variance * sizes / sizes.mean())
        estimates = self.draws[:, place[0], 1 + terms] @ change
        low, high, p = self.tails.interval(flattened, estimates, se)
        intervals.low[place], intervals.high[place], intervals.p[place] = low, high, p

    def wald_test(self, terms: Ints) -> JointTest | None:
        """Test that these terms are zero. There is no test if the errors cannot support one."""
        positions = self._positions(terms).ravel()
        count = len(positions)
        within = self.within[np.ix_(positions, positions)]
        df = self._df_of(terms)
        if np.isnan(within).any() or not count <= df or not independent_columns(within).all():
            return None
        if count == 1 and self.separates[0, 1 + terms[0]]:
            p = self.contrasts(terms, np.ones((1, 1))).p[0, 0]
            return JointTest(method="likelihood ratio", chi2=chdtri(1, max(p, TINY)), df=1, p=p)
        completions = len(self.draws)
        draws = self.draws.reshape(completions, -1)[:, positions]
        estimate = draws.mean(axis=0)
        factor = Cholesky(within)
        chi2 = estimate @ factor.solve(estimate)
        if completions == 1:
            return JointTest(method="Wald", chi2=chi2, df=count, p=_wald_p(chi2, count, df))

        # This is the statistic D1 of Li, Raghunathan and Rubin (1991).
        deviations = draws - estimate
        between = np.vecdot(deviations, factor.solve(deviations)).sum() / (completions - 1)
        increase = (1 + 1 / completions) * between / count
        chi2 /= 1 + increase
        if count == 1:
            p = pool(draws, within[0], df).p[0]
        else:
            p = _wald_p(chi2, count, df, _imputation_df(increase, count, completions))
        return JointTest(method="pooled Wald", chi2=chi2, df=count, p=p)

    def _df_of(self, terms: Ints) -> float:
        """A statement about several terms has the degrees of freedom of the weakest of them."""
        return float(self.df[:, 1 + terms].min())

    def _positions(self, terms: Ints) -> Ints:
        """Say where these terms stand in a flattened draw, as (logits, terms)."""
        _, logits, width = self.draws.shape
        return width * np.arange(logits)[:, None] + 1 + terms


def _imputation_df(increase: float, count: int, completions: int) -> float:
    """Return the denominator's degrees of freedom of D1, given the variance's relative increase."""
    if increase == 0:
        return np.inf
    between_df = count * (completions - 1)
    if between_df > FEW_BETWEEN_DF:
        return 4 + (between_df - 4) * (1 + (1 - 2 / between_df) / increase) ** 2
    return between_df * (1 + 1 / count) * (1 + 1 / increase) ** 2 / 2


def _wald_p(chi2: float, count: int, df: float, imputation_df: float = np.inf) -> float:
    """A covariance that rests on few clusters calls for Hotelling's F in place of chi-square."""
    hotelling_df = df - count + 1
    reciprocal_df = 1 / hotelling_df + 1 / imputation_df
    if reciprocal_df == 0:
        return float(chdtrc(count, chi2))
    f = chi2 / count * (1 - (count - 1) / df)
    return float(fdtrc(count, 1 / reciprocal_df, f))
