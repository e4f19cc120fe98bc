"""Find a column by whose values the outcomes cluster. This is part of `independence`.

The risk at one age lies between those of the ages beside it, however the effect bends. The risk
of hospital 7 has nothing to do with those of hospitals 6 and 8. So the mean residual of each value
is compared with the line between its two neighbours. We call the difference a jump.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc, chdtri, expit, softmax

from logitlab.arrays import Floats, Ints, Mask
from logitlab.checks.finding import Finding
from logitlab.checks.linearity import MOST_CODES
from logitlab.checks.refits import Test, significant
from logitlab.checks.study import Study
from logitlab.errors import override, quoted
from logitlab.model.inference.clustered import FEWEST_CLUSTERS

MOST_ROWS = 100_000  # A sample of this size shows clusters, and keeps the check quick.
MOST_CLASSES = 3  # Only the commonest classes are examined.
# A real effect may have a step or a spike, as at the age of retirement. That makes this many jumps.
JUMPS_IGNORED = 3
# Neighbouring jumps are correlated by -2/3 and 1/6, so this many are worth one independent jump.
JUMPS_PER_DF = 1 + 2 * ((2 / 3) ** 2 + (1 / 6) ** 2)
# The clusters' log-odds must have this standard deviation. A smooth effect leaves less.
NOTICEABLE_SPREAD = 0.2


@dataclass(frozen=True)
class Residuals:
    """These are the residuals of some rows, and what is known of how the rows depend."""

    values: Floats  # (classes, rows)
    weight: Floats
    unit: Ints | None  # None if no two rows share a unit
    is_whole: Mask  # false where the weight counts independent observations


def clustering(study: Study, known: list[str]) -> Iterator[Finding]:
    """Test every column but the `known` ones, which have been reported as identifiers."""
    if study.no_likelihood:
        return
    tests = {
        name: test
        for name, x, residuals in _candidates(study, {*known, *study.causes})
        if (test := _test(x, residuals))
    }
    found = [name for name in significant(tests) if tests[name]["is_widespread"]]
    if not found:
        return
    name = max(found, key=lambda name: tests[name]["groups"])
    test = tests[name]
    message = (
        f'Outcomes cluster by "{name}": the risks of {test["groups"]:,} of its values differ '
        f"beyond chance, and follow no curve (p = {test['p_holm']:.1g}). "
        "Standard errors that ignore clusters are too small."
    )
    if others := [other for other in found if other != name]:
        message += f" They also cluster by {quoted(others)}."
    remedy = f"If its values name sites or subjects, set {override('data.group', name)}."
    if name in study.table.numbers:
        remedy += f" If you want an effect for each, set {study.as_categories([name])} instead."
    # The linearity check has more to say about a few codes.
    is_cause = test["groups"] > MOST_CODES
    yield Finding("warning", message, remedy, found, {"cluster_test": tests}, is_cause=is_cause)


def _candidates(study: Study, skipped: set[str]) -> Iterator[tuple[str, Floats, Residuals]]:
    """Yield each column as numbers, with the residuals in which its clusters would show."""
    table = study.table
    unit = table.unit_numbers
    is_whole = table.rows["whole"].to_numpy()
    if table.schema.trials and not table.schema.group:
        # Trials that vary together within one row are a matter of overdispersion.
        unit = pd.factorize(table.rows.index)[0]
        is_whole = np.ones(len(table), bool)
    units = unit.max() + 1
    draws = np.random.default_rng(study.settings.seed).random(units)
    rows = np.flatnonzero(draws[unit] < MOST_ROWS / len(table))
    if not len(rows):
        return

    beta = study.design.scaling.to_units(study.fit.theta)
    z = beta[:, :1] + (study.design.X[rows] @ beta[:, 1:].T).T
    p = expit(np.vstack([-z, z])) if len(z) == 1 else softmax(z, axis=0)
    classes = np.array([1]) if len(p) == 2 else np.argsort(-table.class_weights)[:MOST_CLASSES]
    outcomes = table.y[rows] == classes[:, None]
    dependence = table.weight[rows], unit[rows] if units < len(table) else None, is_whole[rows]
    of_model = Residuals(outcomes - p[classes], *dependence)
    of_mean = Residuals(outcomes - outcomes.mean(axis=1, keepdims=True), *dependence)

    aliased = {
        term.columns[0]
        for dropped, kept in study.design.aliases.items()
        for term in (dropped, *kept)
        if term.columns
    }
    for name, column in table.features.items():
        name = str(name)
        if name in skipped:
            continue
        if name in table.numbers:
            yield name, table.numbers[name][rows], of_model
        elif isinstance(column.dtype, pd.CategoricalDtype):
            codes = column.cat.codes.to_numpy()[rows]
            if name in aliased:
                # Another column is constant within its levels, as when whole sites are treated.
                yield name, np.where(codes < 0, np.nan, codes), of_mean
                continue
            # A level with a term of its own leaves no residual, so only the pooled ones are tested.
            levels = table.level_counts(name)[0].index
            common = levels[table.common_levels(name, study.settings.features.min_level_rows)]
            is_pooled = np.append(~column.cat.categories.isin(common), False)  # A gap is last.
            yield name, np.where(is_pooled[codes], codes, np.nan), of_model


def _test(x: Floats, residuals: Residuals) -> Test | None:
    """Test the jumps between the values that several units share, if there are enough."""
    ordered = np.sort(x)
    shared = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    if len(shared) < FEWEST_CLUSTERS:
        return None
    group = pd.Index(shared).get_indexer(pd.Index(x))
    rows = np.flatnonzero(group >= 0)
    group = group[rows]
    weight = residuals.weight[rows]
    sums = weight * residuals.values[:, rows]
    is_whole = residuals.is_whole[rows]
    if residuals.unit is not None:
        # The rows of one unit that have one value count as a single row.
        keys = residuals.unit[rows] * len(shared) + group
        _, first, cell = np.unique(keys, return_index=True, return_inverse=True)
        group, is_whole = group[first], is_whole[first]
        weight = np.bincount(cell, weight).astype(float)
        sums = np.array([np.bincount(cell, of_class) for of_class in sums])
    is_used = np.bincount(group) > 1
    if is_used.sum() < FEWEST_CLUSTERS:
        return None

    def by_value(of_rows: Floats) -> Floats:
        return np.bincount(group, of_rows)[is_used].astype(float)

    observations = np.where(is_whole, 1.0, weight)
    sizes = by_value(weight)
    squared_weights = by_value(weight**2 / observations)
    tests = [
        _test_jumps(
            shared[is_used],
            means=by_value(of_class) / sizes,
            squares=by_value(of_class**2 / observations),
            squared_weights=squared_weights,
            sizes=sizes,
        )
        for of_class in sums
    ]
    clearest = min(tests, key=lambda test: test["p"])
    return clearest | {"p": min(1.0, len(tests) * clearest["p"])}


def _test_jumps(
    x: Floats, *, means: Floats, squares: Floats, squared_weights: Floats, sizes: Floats
) -> Test:
    """Each argument has one entry for each value. The means and squares are of the residuals."""

    def triples(values: Floats) -> Floats:
        return np.array([values[:-2], values[1:-1], values[2:]])

    before, at, after = triples(x)
    share = (at - before) / (after - before)
    contrast = np.array([share - 1, np.ones(len(at)), -share])
    jumps = (contrast * triples(means)).sum(axis=0)
    # The variance is the one seen nearby, since a model that misses a bend gets it wrong.
    row_variance = triples(squares).sum(axis=0) / triples(squared_weights).sum(axis=0)
    row_variance = np.maximum(row_variance, np.finfo(float).eps)
    by_chance = row_variance * (contrast**2 * triples(squared_weights / sizes**2)).sum(axis=0)
    # A small change in the log-odds moves the risk by that change times p (1 - p).
    by_spread = (NOTICEABLE_SPREAD * row_variance) ** 2 * (contrast**2).sum(axis=0)

    ratios = np.sort(jumps**2 / by_chance)
    chi2 = np.minimum(ratios, ratios[-1 - JUMPS_IGNORED]).sum() / JUMPS_PER_DF
    df = len(jumps) / JUMPS_PER_DF
    is_widespread = np.median(jumps**2 / (by_chance + by_spread)) > chdtri(1, 0.5)
    test = {"chi2": chi2, "df": df, "p": chdtrc(df, chi2)}
    return test | {"groups": len(x), "is_widespread": bool(is_widespread)}
