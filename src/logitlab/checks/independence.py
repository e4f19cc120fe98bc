"""Check that rows are independent: not copies, not clustered, and not overdispersed counts.

Clusters are found by jumps. The risk at one age lies between those of the ages beside it, however
the effect bends. The risk of hospital 7 has nothing to do with those of hospitals 6 and 8. So the
mean residual of each value is compared with the line between its two neighbours, and we call the
difference a jump.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc, chdtri

from logitlab.arrays import Floats, Ints, Mask
from logitlab.checks.finding import Finding
from logitlab.checks.linearity import MOST_CODES
from logitlab.checks.refits import SIGNIFICANCE_LEVEL, Test, significant
from logitlab.checks.study import Study
from logitlab.errors import counted, listing, override, quoted
from logitlab.model.inference.sandwich import FEWEST_CLUSTERS
from logitlab.model.losses import logits, sigmoid
from logitlab.model.rows import part_of

# These are shares of the rows whose identifier is also in another row. A few repeats hardly move
# the scores. When most rows repeat, validation mainly tests subjects that the model has seen.
REPEATS_FOR_A_WARNING = 0.1
REPEATS_FOR_AN_ERROR = 0.5

# Up to this share of the rows, copies make the standard errors only a few percent too small.
COPIES_FOR_A_WARNING = 0.05

MOST_ROWS = 100_000  # A sample of this size shows clusters, and keeps the check quick.
MOST_CLASSES = 3  # Only the commonest classes are examined.
# A real effect may have a step or a spike, as at the age of retirement. That makes this many jumps.
JUMPS_IGNORED = 3
# Neighbouring jumps are correlated by -2/3 and 1/6, so this many are worth one independent jump.
JUMPS_PER_DF = 1 + 2 * ((2 / 3) ** 2 + (1 / 6) ** 2)
# The clusters' log-odds must have this standard deviation. A smooth effect leaves less.
NOTICEABLE_SPREAD = 0.2

# Up to this dispersion, the standard errors are less than a tenth too small.
NOTICEABLE_DISPERSION = 1.2
# A row that the model predicts with certainty, as under separation, has no variance to compare.
LEAST_VARIANCE = 1e-6


def check(study: Study) -> Iterator[Finding]:
    table = study.table
    has_copies = table.read_log.copy_count > 0
    repeated_subjects = [] if table.schema.group else list(_repeated_subjects(study))
    identifiers = [name for finding in repeated_subjects for name in finding.columns]
    clusters = list(_clustering(study, known=identifiers))

    yield from repeated_subjects
    yield from clusters
    if has_copies:
        yield _copies(study)
    if table.schema.group:
        yield _declared_subjects(study, table.schema.group)
    elif not (repeated_subjects or clusters or has_copies):
        message = (
            "No rows are equal beyond chance, and no column that was taken for an identifier "
            f"repeats in over {REPEATS_FOR_A_WARNING:.0%} of the rows."
        )
        yield Finding("ok", message, values={"duplicate_rows": 0})
    yield from _overdispersion(study)


def _repeated_subjects(study: Study) -> Iterator[Finding]:
    """Yield a finding for each column that looks like an identifier, and yet often repeats."""
    read_log = study.table.read_log
    for name, subjects in read_log.subjects.items():
        if subjects.share <= REPEATS_FOR_A_WARNING:
            continue
        message = (
            f'Column "{name}" looks like an identifier, yet {subjects.share:.0%} of the rows share '
            f"theirs with another row: it has {subjects.count:,} values. Scores are too good when "
            "one subject is both trained on and tested."
        )
        remedy = f"If they are subjects, set {override('data.group', name)}."
        values = {"duplicate_rows": read_log.copy_count, "subjects": subjects.count}
        if subjects.share > REPEATS_FOR_AN_ERROR:
            remedy += f" If they are not, set {study.accepting('independence')}."
            yield Finding("error", message, remedy, [name], values)
        else:
            yield Finding("warning", message, remedy, [name], values)


def _copies(study: Study) -> Finding:
    """Report the rows that repeat an earlier one. Within declared subjects they are expected."""
    read_log = study.table.read_log
    message = (
        f"Copies of an earlier row: {counted(read_log.copy_count, 'row')}, the first being "
        f"{listing(read_log.copies[:5])}. Validation keeps each with its original."
    )
    remedy = "If they are accidents, delete them: they make the standard errors too small."
    values = {"duplicate_rows": read_log.copy_count, "rows": read_log.copies, "notice": True}
    are_many = read_log.copy_count > COPIES_FOR_A_WARNING * read_log.rows_read
    if are_many and not study.table.schema.group:
        return Finding("warning", message, remedy, values=values)
    return Finding("ok", message, remedy, values=values)


def _declared_subjects(study: Study, group: str) -> Finding:
    count = len(np.unique(study.table.unit))
    message = f'Validation keeps together the rows of each of {count:,} subjects in "{group}".'
    values = {"duplicate_rows": study.table.read_log.copy_count, "subjects": count}
    return Finding("ok", message, "", [group], values)


@dataclass(frozen=True)
class Residuals:
    """These are the residuals of some rows, and what is known of how the rows depend."""

    values: Floats  # (classes, rows)
    weight: Floats
    unit: Ints | None  # None if no two rows share a unit
    is_whole: Mask  # false where the weight counts independent observations


def _clustering(study: Study, known: list[str]) -> Iterator[Finding]:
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
    strategy = study.design.rows("softmax").strategy
    z = logits(study.design.X[rows], beta, part_of(study.design.table.offset, rows))
    p = np.exp(strategy.log_probabilities(z))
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


def _overdispersion(study: Study) -> Iterator[Finding]:
    """Compare the counts with the fit by Pearson's statistic, unless the errors are clustered."""
    table = study.table
    schema = table.schema
    if not schema.trials or schema.group or schema.has_sampling_weights or study.no_likelihood:
        return
    beta = study.design.scaling.to_units(study.fit.theta)
    file_row = pd.factorize(table.rows.index)[0]
    rate = np.bincount(file_row, table.weight * table.y) / np.bincount(file_row, table.weight)
    is_first = ~table.rows.index.duplicated()
    trials = table.rows["trials"].to_numpy()[is_first]
    p = sigmoid(logits(study.design.X, beta, study.design.table.offset))[0, is_first]
    variance = p * (1 - p)

    is_telling = (trials > 1) & (variance > LEAST_VARIANCE)
    df = is_telling.sum() * (1 - beta.size / len(trials))
    if df < 1:
        return
    trials = trials[is_telling]
    variance = variance[is_telling]
    dispersion = (trials * (rate - p)[is_telling] ** 2 / variance).sum() / df
    # Small expected counts make the statistic vary more than chi-squared does.
    excess_variance = max(np.mean((1 - 6 * variance) / (2 * trials * variance)), 0)
    effective_df = df / (1 + excess_variance)
    p_value = chdtrc(effective_df, dispersion * effective_df)

    message = (
        f'The counts in "{schema.target}" have {dispersion:.2f} times the variance of '
        f"independent trials (p = {p_value:.1g})."
    )
    values = {"dispersion": dispersion, "p": p_value}
    if p_value >= SIGNIFICANCE_LEVEL or dispersion <= NOTICEABLE_DISPERSION:
        yield Finding("ok", message, "", [schema.target], values)
        return
    if not study.errors_of(study.design).trusts_likelihood:
        message += " The standard errors allow for that."
        yield Finding("ok", message, "", [schema.target], values)
        return
    message += " This overdispersion makes model-based standard errors too small."
    remedy = (
        "Use inference.errors=robust, which takes each row for a cluster of trials. "
        "A missing predictor or a bent effect can also be the cause."
    )
    yield Finding("warning", message, remedy, [schema.target], values)
