"""A joint test asks whether a set of terms matters: a column's, an interaction's or a spline's."""

from scipy.special import chdtrc, chdtri

from logitlab.analysis.explanation.fits import ExplanatoryFit
from logitlab.analysis.explanation.result import JointTest, portable
from logitlab.analysis.explanation.rubin import Estimates
from logitlab.arrays import Ints
from logitlab.model.fast.threads import one_blas_thread
from logitlab.model.inference.profile import HeldFits

# The work is the cells of X that one pass reads, times the columns. This much takes about a second.
MOST_REFIT_WORK = 2e8
# A statistic is a difference of two large sums. Near zero, its later digits vary by processor.
CHI2_DECIMALS = 6


def affords_refits(fitted: ExplanatoryFit, columns: int) -> bool:
    objective = fitted.objective
    work = objective.rows.cells * objective.strategy.logits * columns
    if fitted.is_firth:
        work *= objective.size // 3  # Each step then needs a Hessian.
    return work <= MOST_REFIT_WORK


class JointTests:
    """The tests compare likelihoods if they are given a fit, and are Wald's otherwise."""

    def __init__(self, estimates: Estimates, fitted: ExplanatoryFit | None) -> None:
        self.estimates = estimates
        self.fitted = fitted
        self.refits = HeldFits(fitted.objective, fitted.fit.theta) if fitted else None

    def of(self, terms: Ints) -> JointTest | None:
        """Test that these terms of the design are zero in every class."""
        if not len(terms):
            return None
        test: JointTest | None
        if known := self._profiled_test(terms):
            test = known
        elif self.refits:
            with one_blas_thread():
                loss = self.refits.loss_without(terms)
            chi2 = max(2 * self.refits.objective.n * loss, 0.0)
            df = len(terms) * self.estimates.draws.shape[1]
            test = JointTest(method="likelihood ratio", chi2=chi2, df=df, p=chdtrc(df, chi2))
        else:
            test = self.estimates.wald_test(terms)
        if test is None:
            return None
        chi2 = round(float(test.chi2), CHI2_DECIMALS)
        return test.model_copy(update={"chi2": portable(chi2), "p": portable(test.p)})

    def _profiled_test(self, terms: Ints) -> JointTest | None:
        """Firth's profile has made the test of a single coefficient already."""
        fitted = self.fitted
        if not (fitted and fitted.is_firth and fitted.is_profiled and fitted.inference):
            return None
        p = fitted.inference.p[:, 1 + terms].ravel()
        if len(p) > 1 or not p[0] > 0:
            return None
        return JointTest(method="likelihood ratio", chi2=chdtri(1, p[0]), df=1, p=p[0])
