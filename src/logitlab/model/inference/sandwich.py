"""Robust and clustered errors come from the sandwich estimator (White, 1982).

Its bread is the covariance that the model claims. Its meat is the variance that the rows'
gradients, called scores, are seen to have. A score times the bread is called an influence: it says
how far a row, or a cluster of rows, moves each parameter.

With few clusters, the plain sandwich is too small and varies much from sample to sample. The fit is
drawn towards each cluster, which shrinks that cluster's score. The correction called CR2 undoes
this, and Satterthwaite's degrees of freedom allow for the variation (Bell and McCaffrey, 2002).
Both need only each cluster's score and information. Many clusters get a cheaper correction.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.special import stdtridf, stdtrit

from logitlab.arrays import Floats, Ints
from logitlab.model.linalg import TINY
from logitlab.model.objective import LogLoss
from logitlab.model.ordinal import scores_and_roots
from logitlab.model.rows import Block, Sums, in_pieces
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import Ordinal, Strategy

# With fewer clusters, or fewer degrees of freedom, Student's t no longer describes the estimates.
FEWEST_CLUSTERS = 8
FEWEST_DF = 2.0
# A cluster that decides a coefficient alone has no residual for it, so its variance goes unseen.
LEAST_SEEN_SHARE = 0.5
UPPER_TAIL = 0.975  # of a 95% interval

# With more clusters than this, the cheaper correction gives much the same.
MOST_CLUSTERS = 200
MOST_OPERATIONS = 5e9  # at most about half a second
OPERATIONS_OF_EIGENVECTORS = 10  # times the cube of the matrix's size
# A cluster whose leverage is this near to 1 decides a direction alone, and has no residual in it.
LEVERAGE_MARGIN = 1e-8


@dataclass(frozen=True)
class Sandwich:
    """A sandwich is a covariance, with what is known of how well it is estimated."""

    covariance: Floats  # of the free parameters
    df: Floats  # Satterthwaite's degrees of freedom of each coefficient's variance
    seen_share: Floats  # the share of each coefficient's true variance that it has, on average


@dataclass(frozen=True)
class Strata:
    """A survey draws its units, the clusters, within strata. Both arrays are by cluster."""

    stratum: Ints  # numbered from 0
    units_drawn: Ints  # in the cluster's stratum, with any that have no row in this fit

    @property
    def design_df(self) -> int:
        return len(self.stratum) - int(self.stratum.max() + 1)

    def df(self, parameters: int) -> int:
        """Take the slopes from the design's degrees of freedom as svyglm does, if enough stay."""
        left = self.design_df - (parameters - 1)
        return left if left >= FEWEST_DF else self.design_df

    def covariance(self, influences: Floats) -> Floats:
        """Sum the variation among the units of each stratum. `influences` has a row for a unit.

        A stratum's only unit is compared with the mean of all, which is 0. That errs on the wide
        side, and is the option "adjust" of R's survey package.
        """
        drawn = self.units_drawn
        within = influences * np.sqrt(drawn / np.maximum(drawn - 1, 1))[:, None]
        shares = np.where(drawn > 1, drawn**-0.5, 0.0)
        of_means = sparse.csr_array((shares, (self.stratum, np.arange(len(drawn))))) @ within
        return within.T @ within - of_means.T @ of_means


def robust_covariance(objective: LogLoss, theta: Floats, bread: Floats) -> Floats:
    """Estimate the covariance, known as HC0, if each weight counts independent observations."""
    (covariance,) = objective.total(_observation_products, theta, objective.inner, bread)
    return covariance


def clustered_covariance(
    objective: LogLoss,
    theta: Floats,
    bread: Floats,
    contrasts: Floats,
    clusters: Ints | None,
    sampling: bool,
    strata: Strata | None = None,
) -> tuple[Floats, Floats]:
    """Give the free parameters' covariance, and each contrast's degrees of freedom.

    Those are NaN for a contrast that rests on too few clusters. `clusters` numbers each row's
    cluster from 0, and without it each row is one.
    """
    if strata:
        return _stratified(objective, theta, bread, clusters, strata)
    count = cluster_count(objective, clusters)
    if clusters is not None and _is_affordable(count, len(bread)):
        sandwich = _few_clusters(objective, theta, bread, contrasts, clusters, sampling)
    else:
        sandwich = _many_clusters(objective, theta, bread, clusters, sampling)
    is_valid = (sandwich.df >= FEWEST_DF) & (sandwich.seen_share >= LEAST_SEEN_SHARE)
    df = np.where(is_valid, sandwich.df, np.nan)

    # Survey software agrees on this factor, so its standard errors can be compared with ours.
    factor = count / (count - 1) if sampling else 1.0
    return factor * sandwich.covariance, _widened(df, factor * sandwich.seen_share)


def _stratified(
    objective: LogLoss, theta: Floats, bread: Floats, clusters: Ints | None, strata: Strata
) -> tuple[Floats, Floats]:
    """Only the variation among the units of one stratum is due to the sampling (Binder, 1983)."""
    arguments = objective.inner, bread, True, clusters
    influences, variances = objective.total(_cluster_sums, theta, *arguments)
    effective_clusters = variances.sum(axis=0) ** 2 / (variances**2).sum(axis=0)
    df = np.minimum(strata.df(len(bread)), np.where(effective_clusters > FEWEST_DF, np.inf, 0))
    return strata.covariance(influences), np.where(df >= FEWEST_DF, df, np.nan)


def cluster_count(objective: LogLoss, clusters: Ints | None) -> int:
    return objective.rows.count if clusters is None else int(clusters.max()) + 1


def _widened(df: Floats, seen_share: Floats) -> Floats:
    """Lower the degrees of freedom until a 95% interval makes up for the variance not seen."""
    is_too_small = (seen_share < 1) & ~np.isclose(seen_share, 1) & ~np.isnan(df)
    quantile = stdtrit(df[is_too_small], UPPER_TAIL) / np.sqrt(seen_share[is_too_small])
    lowered = df.copy()
    lowered[is_too_small] = stdtridf(UPPER_TAIL, quantile)
    return lowered


def _many_clusters(
    objective: LogLoss, theta: Floats, bread: Floats, clusters: Ints | None, sampling: bool
) -> Sandwich:
    """Estimate the covariance in one pass. Without `clusters`, each row is a cluster.

    A parameter may rest on few of the clusters, as that of a rare level does. Their effective
    number (Carter, Schnepel and Steigerwald, 2017) gives its degrees of freedom, less the one that
    the fit uses up. With `sampling` the covariance is left uncorrected.
    """
    arguments = objective.inner, bread, sampling
    if clusters is None:
        covariance, total, squares = objective.total(_row_sums, theta, *arguments)
    else:
        influences, variances = objective.total(_cluster_sums, theta, *arguments, clusters)
        covariance, total, squares = _summed(influences, variances)
    effective_clusters = total**2 / squares
    seen_share = np.maximum(1 - 1 / effective_clusters, TINY)
    if sampling:
        return Sandwich(covariance, effective_clusters - 1, seen_share)
    # A parameter of fewer than two clusters is withheld, and must not inflate any other.
    inflation = 1 / np.sqrt(np.maximum(seen_share, 1 / 2))
    corrected = covariance * np.outer(inflation, inflation)
    return Sandwich(corrected, effective_clusters - 1, np.ones(len(bread)))


def _probabilities_and_residuals(
    strategy: Strategy, beta: Floats, block: Block
) -> tuple[Floats, Floats]:
    """Give p and p - y for each class after the first, as (classes - 1, rows)."""
    z = block.logits(beta)
    p = np.exp(strategy.log_probabilities(z))[1:]
    _, residuals = strategy.likelihood.loss_and_slope(z, block.y)
    return p, residuals[-len(p) :]


def _observation_products(
    strategy: Strategy, beta: Floats, scaling: Scaling, bread: Floats, blocks: Iterable[Block]
) -> Sums:
    products = np.zeros_like(bread)
    for block in in_pieces(blocks, len(bread)):
        influences, _ = _influences(strategy, beta, scaling, bread, block)
        products += block.weighted(influences.T) @ influences
    return (products,)


def _row_sums(
    strategy: Strategy,
    beta: Floats,
    scaling: Scaling,
    bread: Floats,
    sampling: bool,
    blocks: Iterable[Block],
) -> Sums:
    products = np.zeros_like(bread)
    total = np.zeros(len(bread))
    squares = np.zeros(len(bread))
    for block in in_pieces(blocks, len(bread)):
        influences, variances = _influences(strategy, beta, scaling, bread, block)
        weight = block.weighted(np.ones(len(influences)))[:, None]
        influences *= weight
        variances *= _variance_weight(weight, sampling)
        block_products, block_total, block_squares = _summed(influences, variances)
        products += block_products
        total += block_total
        squares += block_squares
    return products, total, squares


def _cluster_sums(
    strategy: Strategy,
    beta: Floats,
    scaling: Scaling,
    bread: Floats,
    sampling: bool,
    clusters: Ints,
    blocks: Iterable[Block],
) -> Sums:
    """Sum the influences of each cluster's rows, and their variances."""
    cluster_influences = np.zeros((clusters.max() + 1, len(bread)))
    cluster_variances = np.zeros_like(cluster_influences)
    for block in in_pieces(blocks, len(bread)):
        influences, variances = _influences(strategy, beta, scaling, bread, block)
        weight = block.weighted(np.ones(len(influences)))
        present, cluster_of_row = np.unique(clusters[block.rows], return_inverse=True)
        cells = cluster_of_row, np.arange(len(weight))
        cluster_influences[present] += sparse.csr_array((weight, cells)) @ influences
        membership = sparse.csr_array((_variance_weight(weight, sampling), cells))
        cluster_variances[present] += membership @ variances
    return cluster_influences, cluster_variances


def _variance_weight(weight: Floats, sampling: bool) -> Floats:
    """A count of w adds w variances, while a sampling weight multiplies one score by w."""
    return weight**2 if sampling else weight


def _summed(influences: Floats, variances: Floats) -> Sums:
    squares = np.einsum("ij,ij->j", variances, variances)
    return influences.T @ influences, variances.sum(axis=0), squares


def _influences(
    strategy: Strategy, beta: Floats, scaling: Scaling, bread: Floats, block: Block
) -> tuple[Floats, Floats]:
    """Give the influence of one observation of each row, and its variance if the model is right.

    Both have the shape (rows, free parameters).
    """
    if isinstance(strategy, Ordinal):
        scores, roots = scores_and_roots(beta, scaling, block)
        return scores @ bread, ((roots @ bread) ** 2).sum(axis=0)
    p, residuals = _probabilities_and_residuals(strategy, beta, block)
    # A pull is the influence that a residual of 1 in one class would have.
    pulls = np.empty((len(p), p.shape[1], len(bread)))
    for k, class_bread in enumerate(np.split(bread, len(p))):
        slopes = class_bread[1:] / scaling.scale[:, None]
        np.add(block.X @ slopes, class_bread[0] - scaling.centre @ slopes, out=pulls[k])
    influences = np.einsum("ki,kij->ij", residuals, pulls)
    variances = np.einsum("ki,kij,kij->ij", p, pulls, pulls)
    variances -= np.einsum("ki,kij->ij", p, pulls) ** 2
    return influences, variances


def _is_affordable(cluster_count: int, parameters: int) -> bool:
    for_each_cluster = parameters**2 * (cluster_count + OPERATIONS_OF_EIGENVECTORS * parameters)
    return cluster_count <= MOST_CLUSTERS and cluster_count * for_each_cluster <= MOST_OPERATIONS


def _few_clusters(
    objective: LogLoss,
    theta: Floats,
    bread: Floats,
    contrasts: Floats,
    clusters: Ints,
    sampling: bool,
) -> Sandwich:
    """Estimate the covariance by CR2. With `sampling` it is left uncorrected."""
    size = len(bread)
    scores, information, score_variance = objective.total(
        _information_sums, theta, objective.inner, clusters, sampling, size
    )
    # In these coordinates the whole information is the identity, and a cluster's is its leverage.
    root = np.linalg.cholesky(bread)
    scores = scores @ root
    directions = root.T @ contrasts.T
    B = _square_roots(information) @ root  # A cluster's leverage is B'B.
    if sampling:
        C = _square_roots(score_variance) @ root
        df, seen_share = _satterthwaite(directions, B, B @ directions, C, C @ directions)
    else:
        # CR2 multiplies a score by (I - B'B) ** -1/2. BB' has the same eigenvalues, and is small.
        leverage, vectors = np.linalg.eigh(B @ B.mT)
        B = vectors.mT @ B
        factor = np.where(1 - leverage > LEVERAGE_MARGIN, 1 - leverage, np.inf) ** -0.5
        # This is (factor - 1) / leverage, in a form that holds for a leverage of 0 too.
        gain = np.where(factor > 0, factor**2 / (1 + factor), -1.0)
        scores = scores + np.vecmat(gain * np.matvec(B, scores), B)
        corrected = factor[:, :, None] * (B @ directions)
        df, seen_share = _satterthwaite(directions, B, corrected, B, corrected)
    influences = scores @ root.T
    return Sandwich(influences.T @ influences, df, seen_share)


def _square_roots(matrices: Floats) -> Floats:
    """Give an R for which R'R is each matrix. Clusters of few rows need only few rows of R."""
    # An outlier leaves its column tiny values. Unscaled, they would pass for rounding error.
    scale = np.sqrt(matrices.sum(axis=0).diagonal())
    roots = np.zeros(matrices.shape)
    highest_rank = 1
    for matrix, R in zip(matrices, roots, strict=True):
        # This Cholesky factor takes the largest pivot first, and ends when nothing is left.
        triangle, order, rank, _ = lapack.dpstrf(matrix / np.outer(scale, scale))
        R[:rank, order - 1] = np.triu(triangle[:rank])
        highest_rank = max(highest_rank, rank)
    return roots[:, :highest_rank] * scale


def _satterthwaite(
    directions: Floats, B: Floats, times_B: Floats, C: Floats, times_C: Floats
) -> tuple[Floats, Floats]:
    """Give the degrees of freedom and the seen share of the variance along each direction.

    The estimated variance is the sum of the clusters' squared influences. So its mean and its own
    variance follow from the covariance that those influences have if the model is right.

    A cluster's leverage is B'B, and the variance of its score is C'C. `times_B` and `times_C` are
    their products with the corrected directions, as (clusters, rows of B or C, directions).
    """
    total_variance = np.tensordot(C, C, axes=([0, 1], [0, 1]))
    before_fitting = (times_C**2).sum(axis=1)
    fitted_parts, varying_parts = times_B.mT @ B, times_C.mT @ C
    df = []
    seen_share = []
    for j, direction in enumerate(directions.T):
        fitted = fitted_parts[:, j]
        shared = (varying_parts[:, j] - fitted @ total_variance / 2) @ fitted.T
        covariance = np.diag(before_fitting[:, j]) - shared - shared.T
        df.append(covariance.trace() ** 2 / max(np.vdot(covariance, covariance), TINY))
        seen_share.append(covariance.trace() / (direction @ total_variance @ direction))
    return np.array(df), np.array(seen_share)


def _information_sums(
    strategy: Strategy,
    beta: Floats,
    scaling: Scaling,
    clusters: Ints,
    sampling: bool,
    size: int,
    blocks: Iterable[Block],
) -> Sums:
    """Sum each cluster's score, its information, and the variance that its score should have."""
    scores = np.zeros((clusters.max() + 1, size))
    information = np.zeros((len(scores), size, size))
    score_variance = np.zeros_like(information) if sampling else information
    for block in in_pieces(blocks, 3 * size):
        row_scores, information_of = _scores_and_information(strategy, beta, scaling, block)
        weight = block.weighted(np.ones(len(row_scores)))
        cluster_of_row = clusters[block.rows]
        for cluster in np.unique(cluster_of_row):
            rows = np.flatnonzero(cluster_of_row == cluster)
            scores[cluster] += weight[rows] @ row_scores[rows]
            information[cluster] += information_of(rows, weight[rows])
            if sampling:
                squared_weight = _variance_weight(weight[rows], sampling)
                score_variance[cluster] += information_of(rows, squared_weight)
    return scores, information, score_variance


def _scores_and_information(
    strategy: Strategy, beta: Floats, scaling: Scaling, block: Block
) -> tuple[Floats, Callable[[Ints, Floats], Floats]]:
    """Give each row's score, and a function that sums the information of some weighted rows."""
    if isinstance(strategy, Ordinal):
        scores, roots = scores_and_roots(beta, scaling, block)
        return scores, lambda rows, weight: ((roots[:, rows].mT * weight) @ roots[:, rows]).sum(0)
    p, residuals = _probabilities_and_residuals(strategy, beta, block)
    A = scaling.standardised(block.X)
    scores = np.hstack([of_class[:, None] * A for of_class in residuals])
    return scores, lambda rows, weight: _information(A[rows], p[:, rows], weight)


def _information(A: Floats, p: Floats, weight: Floats) -> Floats:
    """Sum the rows' information about the parameters of each class after the first."""
    width = A.shape[1]
    information = np.empty((len(p), width, len(p), width))
    for first, second in np.ndindex(len(p), len(p)):
        outcome_covariance = p[first] * ((first == second) - p[second])
        information[first, :, second] = (A.T * (weight * outcome_covariance)) @ A
    return information.reshape(len(p) * width, -1)
