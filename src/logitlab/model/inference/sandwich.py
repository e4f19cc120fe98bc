"""Robust and clustered errors come from the sandwich estimator (White, 1982).

Its bread is the covariance that the model claims. Its meat is the variance that the rows'
gradients, called scores, are seen to have.
"""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from logitlab.arrays import Floats, Ints
from logitlab.model.blocks import Block
from logitlab.model.objective import Objective
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import Strategy


def sandwich(objective: Objective, theta: Floats, bread: Floats, clusters: Ints | None) -> Floats:
    """Estimate the free parameters' covariance. `clusters` numbers each row's cluster from 0."""
    if clusters is None:
        (meat,) = objective.total(_score_products, theta, objective.inner)
    else:
        (scores,) = objective.total(_cluster_scores, theta, objective.inner, clusters)
        count = len(np.unique(clusters))
        # The scores sum to zero at the estimate, which costs one degree of freedom.
        meat = scores.T @ scores * count / max(count - 1, 1)
    free = objective.free_parameters
    return bread @ meat[free, free] @ bread


def _score_products(
    strategy: Strategy, beta: Floats, scaling: Scaling, blocks: Iterable[Block]
) -> tuple[Floats]:
    """Sum the outer product of each row's score with itself."""
    products = np.zeros((beta.size, beta.size))
    for block in blocks:
        scores = _scores(strategy, beta, scaling, block)
        products += block.weighted(scores.T) @ scores
    return (products,)


def _cluster_scores(
    strategy: Strategy, beta: Floats, scaling: Scaling, clusters: Ints, blocks: Iterable[Block]
) -> tuple[Floats]:
    """Sum the scores of each cluster's rows."""
    sums = np.zeros((clusters.max() + 1, beta.size))
    for block in blocks:
        scores = _scores(strategy, beta, scaling, block)
        present, cluster_of_row = np.unique(clusters[block.rows], return_inverse=True)
        weights = block.weighted(np.ones(len(scores)))
        membership = sparse.csr_array((weights, (cluster_of_row, np.arange(len(scores)))))
        sums[present] += membership @ scores
    return (sums,)


def _scores(strategy: Strategy, beta: Floats, scaling: Scaling, block: Block) -> Floats:
    """Give each row's gradient by theta, (rows, size): its p - y for each logit, times the row."""
    z = strategy.family.block_logits(beta, block)
    _, residuals = strategy.loss.value_and_slope(z, block.target)
    A = scaling.standardised(block.X)
    return (residuals.T[:, :, None] * A[:, None, :]).reshape(len(A), -1)
