"""Check that no column is nearly, or exactly, a combination of the others."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse.csgraph import connected_components

from logitlab.analysis.fitting.design import correlations
from logitlab.arrays import Floats
from logitlab.checks.finding import Finding, does_not_apply
from logitlab.checks.study import Study
from logitlab.errors import counted, listing, quoted
from logitlab.model.linalg import Cholesky

# This is the customary limit. At it, the other columns explain 90% of a column's variance.
HIGH_INFLATION = 10

# Two inflated columns are put in one group if their partial correlation is above this, which is
# the customary border between a weak correlation and a moderate one.
LINKING_CORRELATION = 0.3

# These keep the results finite when the correlation matrix is singular to within rounding.
LARGEST_LOG_INFLATION = 700
SMALLEST_EIGENVALUE = 1e-16


def check(study: Study) -> Iterator[Finding]:
    if study.too_wide:
        yield does_not_apply(study.too_wide)
    else:
        yield _inflation(study)
    yield from _aliased_terms(study)


def _aliased_terms(study: Study) -> Iterator[Finding]:
    """Yield one warning for the terms that were dropped as exact combinations of others."""
    aliases = study.design.aliases
    if not aliases:
        return
    names = {term.name: [other.name for other in others] for term, others in aliases.items()}
    (first, others), *further = names.items()
    relation = "carries the same information as" if len(others) == 1 else "is a combination of"
    message = f'Term "{first}" {relation} {quoted(others)}, and is dropped.'
    if further:
        message += f" So are {quoted(name for name, _ in further)}, for the same kind of reason."
    remedy = "No setting is needed: without a penalty, the probabilities are the same either way."
    terms = [term for aliased, others in aliases.items() for term in (aliased, *others)]
    columns = list(dict.fromkeys(name for term in terms for name in term.columns))
    values = {"aliased": first, "with": others, "aliases": names}
    yield Finding("warning", message, remedy, columns, values)


def _inflation(study: Study) -> Finding:
    """Report each column's generalised variance inflation factor (Fox and Monette, 1992)."""
    terms = study.design.terms
    # Splines and interactions are left out, because they are collinear by construction.
    plain = [i for i, term in enumerate(terms) if term.kind in ("number", "indicator")]
    column_of_term = np.array([terms[i].columns[0] for i in plain])
    correlation = correlations(study.design.rows("softmax"))[np.ix_(plain, plain)]
    inverse = Cholesky(correlation).inverse()

    inflation = {}
    inflated = []
    for name in dict.fromkeys(column_of_term.tolist()):
        is_of_column = column_of_term == name
        block = np.ix_(is_of_column, is_of_column)
        log_inflation = _log_determinant(correlation[block]) + _log_determinant(inverse[block])
        inflation[name] = np.exp(min(log_inflation, LARGEST_LOG_INFLATION))
        # A category's factor grows with its number of terms, so it is judged for each term.
        if log_inflation / is_of_column.sum() > np.log(HIGH_INFLATION):
            inflated.append(name)

    condition = _condition_number(correlation)
    values = {"vif": inflation, "condition_number": condition}
    if not inflated:
        message = (
            f"No variance inflation is above {HIGH_INFLATION} for each of a column's terms. "
            f"The condition number is {condition:,.1f}."
        )
        return Finding("ok", message, values=values)

    groups = _linked_groups(inflated, column_of_term, inverse)
    worst_first = sorted(inflated, key=lambda name: -inflation[name])
    described = listing((f'"{name}" ({inflation[name]:,.0f})' for name in worst_first), 4)
    message = (
        f"Variance inflation is high for {described}, in {counted(len(groups), 'group')}. "
        f"The condition number is {condition:,.0f}. "
        "Predictions are sound, but these coefficients cannot be read one by one."
    )
    remedy = (
        f"To read the others, set {study.excluding(worst_first[:1])}. "
        "To steady them all, use penalty=ridge."
    )
    if study.causes.issuperset(inflated):  # A code that several columns share correlates them.
        return Finding("ok", message, "", inflated, values | {"groups": groups})
    return Finding("warning", message, remedy, inflated, values | {"groups": groups})


def _log_determinant(matrix: Floats) -> float:
    return np.linalg.slogdet(matrix).logabsdet


def _condition_number(correlation: Floats) -> float:
    eigenvalues = np.linalg.eigvalsh(correlation)
    return np.sqrt(eigenvalues.max() / max(eigenvalues.min(), SMALLEST_EIGENVALUE))


def _linked_groups(
    columns: list[str], column_of_term: np.ndarray, inverse_correlation: Floats
) -> list[list[str]]:
    """Group the columns that stay correlated once all other terms are allowed for."""
    diagonal = inverse_correlation.diagonal()
    partial_correlation = np.abs(inverse_correlation) / np.sqrt(np.outer(diagonal, diagonal))
    linked_terms = partial_correlation > LINKING_CORRELATION

    # Two columns are linked if any term of one is linked to any term of the other.
    membership = (column_of_term[:, None] == np.array(columns)).astype(float)  # (terms, columns)
    linked_columns = membership.T @ linked_terms @ membership
    group_count, group_of_column = connected_components(linked_columns, directed=False)

    groups: list[list[str]] = [[] for _ in range(group_count)]
    for name, group in zip(columns, group_of_column, strict=True):
        groups[group].append(name)
    return groups
