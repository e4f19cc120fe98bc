"""An alias is a term that is a linear combination of others, so that it can have no estimate."""

from collections import Counter
from functools import partial

import numpy as np
from scipy.linalg import lapack

from logitlab.arrays import Floats
from logitlab.features.terms import Term
from logitlab.model import kernels
from logitlab.model.linalg import Cholesky, independent_columns
from logitlab.model.rows import Rows
from logitlab.model.scaling import Moments
from logitlab.model.strategies import EVERY, Binary

MOST_TERMS_FOR_ALIASES = 2000  # The time that the search takes grows with the cube of the terms.
MOST_TERMS_OF_A_NUMBER = 7  # its value, a spline's terms and the indicator of its gaps
LEAST_PART_IN_ALIAS = 1e-6  # A smaller coefficient in a linear combination is rounding error.
# A term of which the others leave this share unexplained is far from being their combination.
CLEARLY_INDEPENDENT = 1e-6
# Terms that are independent in some rows are independent in all, so a sample is tried first. It
# has this many rows for each term, and is tried only if it is a small part of the rows.
SAMPLED_ROWS_A_TERM = 100
FEWEST_ROWS_A_SAMPLED_ROW = 5


def find_aliases(rows: Rows, terms: list[Term], moments: Moments) -> dict[Term, list[Term]]:
    """Return each term that is a linear combination of others, together with those others.

    With more terms than rows, any choice would be arbitrary, and a penalty deals with them.
    """
    candidates = _candidates(terms, moments)
    if not 1 < len(candidates) <= min(rows.count, MOST_TERMS_FOR_ALIASES):
        return {}
    candidates.sort(key=lambda i: _keeping_order(terms[i]))
    stride = rows.count // (SAMPLED_ROWS_A_TERM * len(candidates))
    if stride >= FEWEST_ROWS_A_SAMPLED_ROW:
        sample = rows.take(np.arange(0, rows.count, stride))
        if _are_clearly_independent(_correlations_of(candidates, sample)):
            return {}
    R = _correlations_of(candidates, rows)
    if _are_clearly_independent(R):
        return {}
    is_kept = independent_columns(R)
    if is_kept.all():
        return {}
    kept = np.array(candidates)[is_kept]
    aliased = np.array(candidates)[~is_kept]
    combinations = Cholesky(R[is_kept][:, is_kept]).solve(R[~is_kept][:, is_kept])
    aliases = {}
    for i, combination in zip(aliased, combinations, strict=True):
        aliases[terms[i]] = [terms[j] for j in kept[np.abs(combination) > LEAST_PART_IN_ALIAS]]
    return aliases


def correlations(rows: Rows) -> Floats:
    """Return the columns' correlations. A constant column has none, not even with itself.

    At zero coefficients, the Hessian of the log-loss is a multiple of the cross-products.
    So its kernel finds them on all cores, without a centred copy of X.
    """
    weight = np.ones(rows.count) if rows.weight is None else rows.weight
    centre = weight @ rows.X / weight.sum()
    zero = np.zeros((1, 1 + len(centre)))
    ((products,),) = rows.total(
        partial(kernels.hessian, Binary(2), zero, centre, EVERY, np.float64)
    )
    sums = products[0, 1:]
    covariance = products[1:, 1:] - np.outer(sums, sums) / products[0, 0]
    variance = covariance.diagonal()
    spread = np.sqrt(np.where(variance > 0, variance, np.inf))
    return covariance / spread / spread[:, None]


def _candidates(terms: list[Term], moments: Moments) -> list[int]:
    """List the terms to search. While they are too many, the widest category is left out."""
    varies = (moments.low < moments.high).tolist()
    candidates = [
        i for i, term in enumerate(terms) if varies[i] and term.kind not in ("word", "pixel")
    ]
    widths = Counter(terms[i].columns for i in candidates)
    for columns, width in widths.most_common():
        if len(candidates) <= MOST_TERMS_FOR_ALIASES or width <= MOST_TERMS_OF_A_NUMBER:
            break
        candidates = [i for i in candidates if terms[i].columns != columns]
    return candidates


def _correlations_of(candidates: list[int], rows: Rows) -> Floats:
    if rows.columns <= MOST_TERMS_FOR_ALIASES:
        return correlations(rows)[np.ix_(candidates, candidates)]  # This spares a copy of X.
    X = rows.X[:, candidates]
    return correlations(Rows(X, np.zeros(rows.count, int), rows.weight, Binary(2)))


def _are_clearly_independent(R: Floats) -> bool:
    """Tell from one factorisation by LAPACK that no search is needed, which is the usual case."""
    factor, failed = lapack.dpotrf(R, lower=True)
    return not failed and bool(factor.diagonal().min() ** 2 > CLEARLY_INDEPENDENT)


def _keeping_order(term: Term) -> tuple[bool, int, str]:
    """Prefer plain terms and then short names, so that the columns' order does not matter."""
    is_derived = term.kind in ("spline", "interaction")
    return is_derived, len(term.columns[0]), term.name
