"""Errors for clusters or sampling weights come with degrees of freedom, or are withheld."""

import numpy as np
from scipy.special import stdtridf, stdtrit

from logitlab.arrays import Floats, Ints
from logitlab.model.inference.few_clusters import few_clusters, is_affordable
from logitlab.model.inference.sandwich import many_clusters
from logitlab.model.objective import Objective

# With fewer clusters, or fewer degrees of freedom, Student's t no longer describes the estimates.
FEWEST_CLUSTERS = 8
FEWEST_DF = 2.0
# A cluster that decides a coefficient alone has no residual for it, so its variance goes unseen.
LEAST_SEEN_SHARE = 0.5
UPPER_TAIL = 0.975  # of a 95% interval


def clustered_covariance(
    objective: Objective,
    theta: Floats,
    bread: Floats,
    contrasts: Floats,
    clusters: Ints | None,
    sampling: bool,
) -> tuple[Floats, Floats]:
    """Give the free parameters' covariance, and each contrast's degrees of freedom.

    Those are NaN for a contrast that rests on too few clusters. `clusters` numbers each row's
    cluster from 0, and without it each row is one.
    """
    count = cluster_count(objective, clusters)
    if clusters is not None and is_affordable(count, len(bread)):
        sandwich = few_clusters(objective, theta, bread, contrasts, clusters, sampling)
    else:
        sandwich = many_clusters(objective, theta, bread, clusters, sampling)
    is_valid = (sandwich.df >= FEWEST_DF) & (sandwich.seen_share >= LEAST_SEEN_SHARE)
    df = np.where(is_valid, sandwich.df, np.nan)

    # Survey software agrees on this factor, so its standard errors can be compared with ours.
    factor = count / (count - 1) if sampling else 1.0
    return factor * sandwich.covariance, _widened(df, factor * sandwich.seen_share)


def cluster_count(objective: Objective, clusters: Ints | None) -> int:
    return objective.rows.count if clusters is None else int(clusters.max()) + 1


def _widened(df: Floats, seen_share: Floats) -> Floats:
    """Lower the degrees of freedom until a 95% interval makes up for the variance not seen."""
    is_too_small = (seen_share < 1) & ~np.isclose(seen_share, 1) & ~np.isnan(df)
    quantile = stdtrit(df[is_too_small], UPPER_TAIL) / np.sqrt(seen_share[is_too_small])
    lowered = df.copy()
    lowered[is_too_small] = stdtridf(UPPER_TAIL, quantile)
    return lowered
