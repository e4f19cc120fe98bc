"""With few clusters, the plain sandwich is too small and varies much from sample to sample.

The fit is drawn towards each cluster, which shrinks that cluster's score. The correction called
CR2 undoes this, and Satterthwaite's degrees of freedom allow for the variation (Bell and McCaffrey,
2002). Both need only each cluster's score and information, however many rows it has.
"""

from collections.abc import Iterable

import numpy as np

from logitlab.arrays import Floats, Ints
from logitlab.model.blocks import Block, Sums
from logitlab.model.inference.pieces import in_pieces
from logitlab.model.inference.sandwich import Sandwich, probabilities_and_residuals, variance_weight
from logitlab.model.linalg import TINY
from logitlab.model.objective import Objective
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import Strategy

# With more clusters than this, the cheaper correction in `sandwich.py` gives much the same.
MOST_CLUSTERS = 200
MOST_OPERATIONS = 5e9  # about half a second
OPERATIONS_OF_EIGENVECTORS = 10  # times the cube of the matrix's size
# A cluster whose leverage is this near to 1 decides a direction alone, and has no residual in it.
LEVERAGE_MARGIN = 1e-8


def is_affordable(cluster_count: int, parameters: int) -> bool:
    for_each_cluster = parameters**2 * (cluster_count + OPERATIONS_OF_EIGENVECTORS * parameters)
    return cluster_count <= MOST_CLUSTERS and cluster_count * for_each_cluster <= MOST_OPERATIONS


def few_clusters(
    objective: Objective,
    theta: Floats,
    bread: Floats,
    contrasts: Floats,
    clusters: Ints,
    sampling: bool,
) -> Sandwich:
    """Estimate the covariance by CR2. With `sampling` it is left uncorrected."""
    scores, information, score_variance = objective.total(
        _cluster_sums, theta, objective.inner, clusters, sampling
    )
    # In these coordinates the whole information is the identity, and a cluster's is its leverage.
    root = np.linalg.cholesky(bread)
    leverage = root.T @ information @ root
    score_variance = root.T @ score_variance @ root
    correction: Floats
    if sampling:
        correction = np.broadcast_to(np.eye(len(bread)), leverage.shape)
    else:
        correction = _inverse_root(np.eye(len(bread)) - leverage)
    influences = np.einsum("gij,gj->gi", correction, scores @ root) @ root.T
    df, seen_share = _satterthwaite(root.T @ contrasts.T, correction, leverage, score_variance)
    return Sandwich(influences.T @ influences, df, seen_share)


def _inverse_root(matrices: Floats) -> Floats:
    """Raise symmetric matrices to the power -1/2, leaving out the directions where they are 0."""
    values, vectors = np.linalg.eigh(matrices)
    factors = np.where(values > LEVERAGE_MARGIN, values, np.inf) ** -0.5
    return (vectors * factors[:, None, :]) @ vectors.mT


def _satterthwaite(
    directions: Floats, correction: Floats, leverage: Floats, score_variance: Floats
) -> tuple[Floats, Floats]:
    """Give the degrees of freedom and the seen share of the variance along each direction.

    The estimated variance is the sum of the clusters' squared influences. So its mean and its own
    variance follow from the covariance that those influences have if the model is right.
    """
    total_variance = score_variance.sum(axis=0)
    corrected = correction @ directions  # (clusters, parameters, directions)
    fitted_parts = leverage @ corrected
    varying_parts = score_variance @ corrected
    df = []
    seen_share = []
    for j, direction in enumerate(directions.T):
        fitted = np.ascontiguousarray(fitted_parts[:, :, j])
        varying = np.ascontiguousarray(varying_parts[:, :, j])
        before_fitting = np.diag(np.vecdot(corrected[:, :, j], varying))
        shared = varying @ fitted.T
        covariance = before_fitting - shared - shared.T + fitted @ total_variance @ fitted.T
        df.append(covariance.trace() ** 2 / max((covariance**2).sum(), TINY))
        seen_share.append(covariance.trace() / (direction @ total_variance @ direction))
    return np.array(df), np.array(seen_share)


def _cluster_sums(
    strategy: Strategy,
    beta: Floats,
    scaling: Scaling,
    clusters: Ints,
    sampling: bool,
    blocks: Iterable[Block],
) -> Sums:
    """Sum each cluster's score, its information, and the variance that its score should have."""
    size = (strategy.classes - 1) * len(scaling.divisors)
    scores = np.zeros((clusters.max() + 1, size))
    information = np.zeros((len(scores), size, size))
    score_variance = np.zeros_like(information) if sampling else information
    for block in in_pieces(blocks, beta.shape[1]):
        p, residuals = probabilities_and_residuals(strategy, beta, block)
        A = scaling.standardised(block.X)
        weight = block.weighted(np.ones(len(A)))
        cluster_of_row = clusters[block.rows]
        for cluster in np.unique(cluster_of_row):
            rows = np.flatnonzero(cluster_of_row == cluster)
            scores[cluster] += ((residuals[:, rows] * weight[rows]) @ A[rows]).ravel()
            information[cluster] += _information(A[rows], p[:, rows], weight[rows])
            if sampling:
                squared_weight = variance_weight(weight[rows], sampling)
                score_variance[cluster] += _information(A[rows], p[:, rows], squared_weight)
    return scores, information, score_variance


def _information(A: Floats, p: Floats, weight: Floats) -> Floats:
    """Sum the rows' information about the parameters of each class after the first."""
    width = A.shape[1]
    information = np.empty((len(p), width, len(p), width))
    for first, second in np.ndindex(len(p), len(p)):
        outcome_covariance = p[first] * ((first == second) - p[second])
        information[first, :, second] = (A.T * (weight * outcome_covariance)) @ A
    return information.reshape(len(p) * width, -1)
