"""Robust and clustered errors come from the sandwich estimator (White, 1982).

Its bread is the covariance that the model claims. Its meat is the variance that the rows'
gradients, called scores, are seen to have. A score times the bread is called an influence: it says
how far a row, or a cluster of rows, moves each parameter.

This file serves many clusters. `few_clusters.py` has a finer correction, which costs more.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from logitlab.arrays import Floats, Ints
from logitlab.model.blocks import Block, Sums
from logitlab.model.inference.pieces import in_pieces
from logitlab.model.linalg import TINY
from logitlab.model.objective import Objective
from logitlab.model.scaling import Scaling
from logitlab.model.strategies import Strategy


@dataclass(frozen=True)
class Sandwich:
    """A sandwich is a covariance, with what is known of how well it is estimated."""

    covariance: Floats  # of the free parameters
    df: Floats  # Satterthwaite's degrees of freedom of each coefficient's variance
    seen_share: Floats  # the share of each coefficient's true variance that it has, on average


def robust_covariance(objective: Objective, theta: Floats, bread: Floats) -> Floats:
    """Estimate the covariance, known as HC0, if each weight counts independent observations."""
    (covariance,) = objective.total(_observation_products, theta, objective.inner, bread)
    return covariance


def many_clusters(
    objective: Objective, theta: Floats, bread: Floats, clusters: Ints | None, sampling: bool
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


def probabilities_and_residuals(
    strategy: Strategy, beta: Floats, block: Block
) -> tuple[Floats, Floats]:
    """Give p and p - y for each class after the first, as (classes - 1, rows)."""
    z = strategy.family.block_logits(beta, block)
    p = np.exp(strategy.log_probabilities(z))[1:]
    _, residuals = strategy.loss.value_and_slope(z, block.target)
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
        variances *= variance_weight(weight, sampling)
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
        membership = sparse.csr_array((variance_weight(weight, sampling), cells))
        cluster_variances[present] += membership @ variances
    return cluster_influences, cluster_variances


def variance_weight(weight: Floats, sampling: bool) -> Floats:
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
    p, residuals = probabilities_and_residuals(strategy, beta, block)
    # A pull is the influence that a residual of 1 in one class would have.
    pulls = np.empty((len(p), p.shape[1], len(bread)))
    for k, class_bread in enumerate(np.split(bread, len(p))):
        slopes = class_bread[1:] / scaling.scale[:, None]
        np.add(block.X @ slopes, class_bread[0] - scaling.centre @ slopes, out=pulls[k])
    influences = np.einsum("ki,kij->ij", residuals, pulls)
    variances = np.einsum("ki,kij,kij->ij", p, pulls, pulls)
    variances -= np.einsum("ki,kij->ij", p, pulls) ** 2
    return influences, variances
