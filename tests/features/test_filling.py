"""A gap is filled from the other predictors of its row."""

import numpy as np
import pandas as pd
import pytest
from fills import ridge_fill
from support import defaults, findings, patients, table_of

from logitlab.analysis.fitting.design import Design
from logitlab.features.recipe import Recipe, learn_recipe


def related(rows=400):
    """Dose and ward both go with age, and both have gaps."""
    frame = patients(rows)
    ward = frame.ward.where(frame.age < 60, "west")
    dose = (frame.dose + frame.age / 10).round(2)
    return frame.assign(dose=dose.mask(frame.index % 4 == 0), ward=ward.mask(frame.index % 7 == 1))


def fitted(frame, weight=None, **settings):
    table = table_of(frame, "ill")
    if weight is not None:
        table = table.weighted(weight)
    return learn_recipe(table, defaults().features.model_copy(update=settings)), table


def terms_of(frame, **settings):
    recipe, table = fitted(frame, **settings)
    stored = Recipe.model_validate_json(recipe.model_dump_json())
    stored.check(table.schema)
    return pd.DataFrame(stored.matrix(table.features), columns=[t.name for t in stored.terms])


def test_a_number_is_filled_by_ridge_and_known_values_are_untouched():
    frame = related().drop(columns="ward")
    dose = terms_of(frame).dose
    assert dose.to_numpy() == pytest.approx(frame.dose.fillna(ridge_fill(frame, "dose")))
    assert dose[frame.dose.notna()].equals(frame.dose.dropna())


@pytest.mark.parametrize("outlier", [1e4, 1e7, 1e12])
def test_an_outlier_in_a_row_with_a_gap_leaves_the_other_fills_alone(outlier):
    frame = related().drop(columns="ward").astype({"age": float})
    frame.loc[0, "age"] = outlier
    expected = frame.dose.fillna(ridge_fill(frame, "dose"))
    assert terms_of(frame).dose.to_numpy() == pytest.approx(expected, rel=1e-8)


def test_a_regressor_that_is_constant_where_the_column_is_known_has_no_slope():
    frame = related().drop(columns="ward")
    frame["visits"] = np.where(frame.dose.isna(), frame.index, 3.3)
    expected = frame.dose.fillna(ridge_fill(frame, "dose"))
    assert terms_of(frame).dose.to_numpy() == pytest.approx(expected)


def test_a_category_is_filled_with_the_chances_of_its_levels():
    frame = related()
    X = terms_of(frame)
    chances = ridge_fill(frame, "ward")
    assert list(X) == ["age", "dose", "ward=north", "ward=west"]
    for level in ("north", "west"):
        expected = chances[level].where(frame.ward.isna(), 1.0 * (frame.ward == level))
        assert X[f"ward={level}"].to_numpy() == pytest.approx(expected)
    recipe, table = fitted(frame)
    assert set(recipe.level_codes("ward", table.features)[frame.ward.isna()]) == {3}


def test_neither_the_outcome_nor_other_rows_change_a_fill():
    frame = related()
    recipe, table = fitted(frame)
    assert fitted(frame.assign(ill=frame.ill.to_numpy()[::-1]))[0] == recipe
    one_by_one = [recipe.matrix(table.features.iloc[[row]])[0] for row in range(10)]
    assert np.array_equal(one_by_one, recipe.matrix(table.features)[:10])


def test_a_fill_stays_within_the_training_range():
    frame = related()
    recipe, _ = fitted(frame)
    ward = pd.Categorical([None, None])
    X = recipe.matrix(pd.DataFrame({"age": [-1e308, 1e308], "dose": np.nan, "ward": ward}))
    assert X[:, 1].tolist() == [frame.dose.min(), frame.dose.max()]
    assert ((X[:, 2:] >= 0) & (X[:, 2:] <= 1)).all()


def test_counts_fill_as_repeated_rows_do():
    frame = related()
    counts = 1 + np.arange(len(frame)) % 3
    weighted, table = fitted(frame, counts * 1.0)
    repeated, _ = fitted(frame.loc[frame.index.repeat(counts)])
    assert weighted.matrix(table.features) == pytest.approx(repeated.matrix(table.features))


def test_a_column_that_is_missing_in_the_same_rows_is_no_regressor():
    frame = related().drop(columns="ward")
    X = terms_of(frame.assign(grams=frame.dose * 1000))
    assert X.dose.to_numpy() == pytest.approx(frame.dose.fillna(ridge_fill(frame, "dose")))


def test_a_regression_is_small_and_holds_no_rare_value():
    frame = related()
    frame.loc[2:3, "ward"] = "secret"
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(frame), 40))).add_prefix("x")
    recipe, _ = fitted(frame.join(noise))
    (step,) = (s for s in recipe.steps if s.kind == "imputation" and s.regression)
    names = [regressor.column for regressor in step.regression.regressors]
    assert len(names) == 30
    assert "age" in names
    assert "secret" not in recipe.model_dump_json()


def test_a_tick_box_keeps_its_blanks_as_a_level():
    frame = patients()
    X = terms_of(frame.assign(smokes=np.where(frame.index % 3, None, "x")))
    assert X["smokes=x"].tolist() == (frame.index % 3 == 0).tolist()


def test_gaps_in_a_category_that_predict_are_named(cli):
    frame = patients(600)
    frame["ward"] = frame.ward.mask((frame.ill == "no") & (frame.index % 2 == 0))
    frame.loc[frame.index[frame.ill == "yes"][:10], "ward"] = None
    cli.fit(frame, "ill")
    (finding,) = findings("linearity", "warning")
    assert finding["columns"] == ["ward"]
    cli.fit(frame, "ill", cli.paste(finding["remedy"], "features.missing_indicators"))
    gaps = frame[frame.ward.isna()]
    risk = cli.predict(frame).probability_yes[gaps.index]
    assert risk.mean() == pytest.approx((gaps.ill == "yes").mean(), abs=1e-4)
    assert not findings("linearity", "warning")


def test_rare_levels_are_pooled_and_gaps_are_filled_from_the_training_rows():
    base = patients(300).rename(columns={"ill": "y"})
    frame = base.assign(ward=["a", "b", "b", *base.ward[3:]], age=[None, *base.age[1:]])
    table = table_of(frame)
    design = Design.learn(table.weighted(1.0 * (np.arange(300) < 100)), defaults().features)
    assert [t.name for t in design.terms][2:] == ["ward=north", "ward=west", "ward=(other)"]
    assert design.X[0, 0] == pytest.approx(ridge_fill(frame[:100].drop(columns="y"), "age")[0])
