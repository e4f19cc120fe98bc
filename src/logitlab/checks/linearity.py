"""Check that one straight line suits each number, and name the cause where it does not.

There are three causes: the gaps have a risk of their own, the numbers are codes for categories,
or the effect bends. Each is tested by adding terms to the model. The gaps of a category are tested
in the same way.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import chdtrc

from logitlab.analysis.fitting.design import JOINT_STRATEGY, Design
from logitlab.analysis.fitting.splits import holdout
from logitlab.arrays import Floats, dense
from logitlab.checks.finding import Finding, does_not_apply
from logitlab.checks.refits import SIGNIFICANCE_LEVEL, Refits, Test, significant
from logitlab.checks.study import Study
from logitlab.config import FeatureSettings
from logitlab.data.labels import MISSING
from logitlab.data.table import Table
from logitlab.errors import UserError, counted, listing, override, quoted
from logitlab.features.steps.spline import spline_basis, spline_knots
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.training import train

# Three knots add a single term to the straight line, which makes the simplest test of a bend.
KNOTS = 3
# That term is blind to an S, whose two bends cancel. A second spline has one knot more.
KNOTS_FOR_AN_S = 4
# Up to this many whole numbers, the test of categories sees an S as well.
MOST_CODES_WITHOUT_AN_S = 5

# A column with more different whole numbers than this is seldom a list of codes.
MOST_CODES = 20

# A likelihood-ratio test of a term that rests on fewer observations is not reliable.
FEWEST_OBSERVATIONS = 10

# The gain of an additive model is measured on a sample and with few pairs, so that it costs little.
ROWS_FOR_THE_GAIN = 8000
SHARE_TESTED_FOR_THE_GAIN = 1 / 3
PAIRS_FOR_THE_GAIN = 5
GAIN_TOLERANCE = 1e-6
GAIN_DECIMALS = 4


@dataclass
class Tests:
    """These are the tests of each cause, by column."""

    gaps: dict[str, Test] = field(default_factory=dict)
    splines: dict[str, Test] = field(default_factory=dict)
    s_shapes: dict[str, Test] = field(default_factory=dict)
    categories: dict[str, Test] = field(default_factory=dict)
    possible_codes: list[str] = field(default_factory=list)  # columns of a few whole numbers


def check(study: Study) -> Iterator[Finding]:
    if (form := study.settings.features.form) != "linear":
        yield does_not_apply(f"preset={form} gives each number a shape of its own")
        return
    if study.no_likelihood:
        yield does_not_apply(study.no_likelihood)
        return
    tests = _run_tests(study)
    if not tests.splines and not tests.gaps:
        reason = study.too_few_complete_rows or "no straight term is left to test for a bend"
        yield does_not_apply(reason)
        return

    with_telling_gaps = significant(tests.gaps)
    uneven = significant(tests.categories)
    curves = tests.splines | tests.s_shapes
    coded = [name for name in uneven if _beats(tests.categories[name], curves[name])]
    bends = _clear_bends(tests)
    bent = [name for name in bends if name not in coded]
    coded += [name for name in uneven if name not in coded and name not in bent]

    rows = (study.complete_refits or study.refits).file_rows
    scope = f"tested on {counted(rows, 'row')}"
    if study.design.has_gaps and study.complete_refits:
        scope += " with no gap"
    values = {
        "rows": rows,
        "spline_test": tests.splines,
        "s_shape_test": tests.s_shapes,
        "category_test": tests.categories,
        "gap_test": tests.gaps,
    }
    warnings = []
    if with_telling_gaps:
        message = (
            f"The gaps in {_described(with_telling_gaps, tests.gaps)} predict the outcome. "
            "Filling them in hides that."
        )
        indicators = [*study.settings.features.missing_indicators, *with_telling_gaps]
        remedy = f"Set {override('features.missing_indicators', indicators)}."
        warnings.append(Finding("warning", message, remedy, with_telling_gaps, values))
    if coded:
        message = (
            f"The few whole numbers in {_described(coded, tests.categories)} act as categories, "
            f"{scope}: one slope does not describe their risks."
        )
        remedy = f"Set {study.as_categories(coded)}."
        warnings.append(Finding("warning", message, remedy, coded, values))
    if bent:
        message = f"The log-odds bend with {_described(bent, bends)}, {scope}."
        remedy = f"Set {override('features.splines', [*study.settings.features.splines, *bent])}."
        if maybe_coded := [name for name in bent if name in tests.possible_codes]:
            remedy += (
                f" If the few values of {quoted(maybe_coded)} are codes for categories, "
                f"set {study.as_categories(coded + maybe_coded)} instead."
            )
        warnings.append(Finding("warning", message, remedy, bent, values))
    if warnings:
        yield from warnings[:-1]
        yield _with_gain_of_curves(warnings[-1], study)
    else:
        message = f"{_what_passed(tests)}, {scope}."
        if study.too_few_complete_rows:
            message += f" No bend was tried, since {study.too_few_complete_rows}."
        yield Finding("ok", message, values=values)


def _with_gain_of_curves(finding: Finding, study: Study) -> Finding:
    """Add what an additive model gains over this one, when both are fitted to the same rows."""
    table = study.table
    features = study.settings.features
    additive = features.model_copy(
        update={"form": "additive", "pairs": min(features.pairs, PAIRS_FOR_THE_GAIN)}
    )
    try:
        is_sampled = np.random.default_rng(0).random(len(table)) * len(table) < ROWS_FOR_THE_GAIN
        sample = table.weighted(table.weight * is_sampled)
        (split,) = holdout(sample, SHARE_TESTED_FOR_THE_GAIN, study.settings.seed)
        training, test = sample.weighted(split.train), sample.weighted(split.test)
        now, then = (_held_out_loss(training, test, each) for each in (features, additive))
    except UserError:  # The rows are too few to hold any out, or the preset refuses them.
        return finding
    rows = f"on {counted(len(test), 'held-out row')}"
    if then < now:
        advice = f"Or use preset=additive: {rows} it lowers the log-loss by {1 - then / now:.1%},"
    else:
        advice = f"preset=additive would gain nothing: {rows} the log-loss goes"
    advice += f" from {now:.3f} to {then:.3f}."
    gain = {"rows": len(test), "linear_log_loss": now, "additive_log_loss": then}
    values = finding.values | {"additive": gain}
    return replace(finding, remedy=f"{finding.remedy} {advice}", values=values)


def _held_out_loss(training: Table, test: Table, features: FeatureSettings) -> float:
    """A faint ridge keeps the linear fit finite where the sample is separated."""
    design = Design.learn(training, features)
    objective = design.objective(JOINT_STRATEGY, Penalty("ridge", 1 / training.weight.sum()))
    fit = train(objective, Training(tolerance=GAIN_TOLERANCE))
    beta = design.scaling.to_units(fit.theta)
    (loss,) = design.rows(JOINT_STRATEGY, test).summed_log_loss(beta[None])
    return round(float(loss / test.weight.sum()), GAIN_DECIMALS)


def _clear_bends(tests: Tests) -> dict[str, Test]:
    """Give each bent column's clearer test. Both splines share one chance of a false warning."""
    both = {
        (name, shape): test
        for shape, made in enumerate([tests.splines, tests.s_shapes])
        for name, test in made.items()
    }
    bends: dict[str, Test] = {}
    for name, shape in significant(both):
        bends.setdefault(name, both[name, shape])
    return bends


def _what_passed(tests: Tests) -> str:
    tried = {"a spline": tests.splines, "categories": tests.categories, "a gap term": tests.gaps}
    parts = [f"{name} for {counted(len(made), 'column')}" for name, made in tried.items() if made]
    return f"Nothing that was tried clearly beats a straight line ({listing(parts)})"


def _described(names: list[str], tests: dict[str, Test]) -> str:
    return listing((f'"{name}" (p = {tests[name]["p_holm"]:.1g})' for name in names), 5)


def _beats(larger: Test, smaller: Test) -> bool:
    return larger["df"] > smaller["df"] and _beyond(larger, smaller)["p"] < SIGNIFICANCE_LEVEL


def _beyond(larger: Test, smaller: Test) -> Test:
    """Return the test of the terms that the larger model has and the smaller one lacks."""
    chi2 = max(0.0, larger["chi2"] - smaller["chi2"])
    df = larger["df"] - smaller["df"]
    return {"chi2": chi2, "df": df, "p": chdtrc(df, chi2)}


def _run_tests(study: Study) -> Tests:
    """Test the gaps on all rows. Test the shapes on complete rows, where no fill can bend them."""
    tests = Tests()
    terms = study.design.terms
    with_gap_term = {term.columns[0] for term in terms if term.name.endswith(f"={MISSING}")}
    with_gaps = [
        name
        for name in dict.fromkeys(term.columns[0] for term in terms)
        if name not in with_gap_term | study.causes and study.table.features[name].hasnans
    ]
    if with_gaps:
        tests.gaps = study.refits.tests_adding(_gap_terms(study.refits, with_gaps))
    straight = [
        position
        for position, term in enumerate(terms)
        if term.kind == "number" and not study.design.recipe.knots(term.name)
        if term.name not in study.causes
    ]
    if straight and study.complete_refits:
        _test_shapes(study.complete_refits, straight, tests)
    return tests


def _gap_terms(refits: Refits, names: list[str]) -> Iterator[tuple[str, Floats]]:
    for name in names:
        is_gap = refits.table.features[name].isna().to_numpy()
        if refits.table.weight[is_gap].sum() >= FEWEST_OBSERVATIONS and not is_gap.all():
            yield name, is_gap[:, None].astype(float)


def _test_shapes(refits: Refits, positions: list[int], tests: Tests) -> None:
    """Try a spline for the numbers at these positions and, where they suit, categories."""
    weight = refits.table.weight
    numbers = dense(refits.design.X[:, positions]).T
    names = [refits.design.terms[position].name for position in positions]
    columns = dict(zip(names, numbers, strict=True))
    knots = {name: spline_knots(x, weight, KNOTS) for name, x in columns.items()}
    columns = {name: x for name, x in columns.items() if knots[name]}

    bends = ((name, spline_basis(x, knots[name])[:, :1]) for name, x in columns.items())
    for name, test in refits.tests_adding(bends).items():
        tests.splines[name] = {"knots": knots[name]} | test

    tests.possible_codes = [name for name, x in columns.items() if _may_be_codes(x)]
    few_codes = [
        name
        for name in tests.possible_codes
        if len(np.unique(columns[name])) <= MOST_CODES_WITHOUT_AN_S
    ]
    # A second spline is of no use where the first has shown a bend, unless it must rival codes.
    settled = {*few_codes, *(set(_clear_bends(tests)) - set(tests.possible_codes))}
    knots = {
        name: spline_knots(x, weight, KNOTS_FOR_AN_S)
        for name, x in columns.items()
        if name not in settled
    }
    s_shapes = (
        (name, spline_basis(columns[name], placed))
        for name, placed in knots.items()
        if len(placed) == KNOTS_FOR_AN_S
    )
    for name, test in refits.tests_adding(s_shapes, always_screen=True).items():
        tests.s_shapes[name] = {"knots": knots[name]} | test

    levels = ((name, _level_terms(columns[name], weight)) for name in tests.possible_codes)
    # A single further term is the spline's.
    tests.categories = refits.tests_adding(
        (name, terms) for name, terms in levels if terms.shape[1] > 1
    )


def _may_be_codes(x: Floats) -> bool:
    return bool((x == x.round()).all()) and len(np.unique(x)) <= MOST_CODES


def _level_terms(x: Floats, weight: Floats) -> Floats:
    """Return indicators of the common values. The intercept and the slope already fit two."""
    codes = np.unique(x)
    indicators = (x[:, None] == codes).astype(float)
    common = indicators[:, weight @ indicators >= FEWEST_OBSERVATIONS]
    return common[:, : len(codes) - 2]
