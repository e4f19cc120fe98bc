"""Additive models and scorecards give one answer by every route of scoring."""

import csv

import numpy as np
import pandas as pd
import pytest
from databases import cells_of, check
from scipy.special import expit
from support import settings_for, table_of

from logitlab.analysis.fitting.dataset import MemoryDataset
from logitlab.analysis.fitting.design import Design
from logitlab.analysis.fitting.fit import fit_model
from logitlab.analysis.recalibration.refit import logits_of, refit
from logitlab.features.steps.effect import LevelAxis
from logitlab.scoring.model import Model
from logitlab.scoring.points import PointScale
from logitlab.scoring.predictor import Predictor
from logitlab.scoring.reasons import Reasons
from logitlab.scoring.serving import Scorer
from logitlab.scoring.sql.dialects import dialect_named
from logitlab.scoring.sql.scores import scoring_query

SCALE = PointScale(base_score=600, base_odds=50, pdo=20)
PAIRS = "features.interactions=[age:debt,ward:age]"


def loans(rows=600, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    age, debt = rng.integers(20, 80, rows), rng.gamma(2, 1, rows).round(2)
    ward = rng.choice(["east", "west", "north"], rows)
    z = (age - 50) / 15 + debt - 2 + (ward == "west") + rng.logistic(size=rows)
    frame = pd.DataFrame({"age": age, "debt": debt, "ward": ward})
    frame = frame.mask(rng.random(frame.shape) < 0.08)
    frame.loc[::9, "debt"] = -99
    return frame.assign(y=np.digitize(z, [0, 1.5][: classes - 1]))


def typed(frame):
    return table_of(frame, special={"debt": [-99.0]})


def model_of(*words, classes=2):
    """Learn real effects, and give them random coefficients, so that every term counts."""
    table = typed(loans(classes=classes))
    features = settings_for(*words, path="none", target="y").features
    recipe = Design.learn(table, features).recipe
    means = table.weight @ recipe.matrix(table.features) / len(table)
    shape = 1 if classes == 2 else classes, 1 + len(means)
    coefficients = np.random.default_rng(0).normal(size=shape) / 2
    scale = SCALE if features.form == "scorecard" else None
    model = Model.from_fit(
        table,
        recipe,
        strategy="softmax",
        coefficients=scale.in_whole_points(coefficients, recipe, means) if scale else coefficients,
        status="",
        class_counts=table.class_counts,
        scorecard=scale,
    )
    return model.model_copy(update={"term_means": means.tolist()})


@pytest.fixture(scope="module")
def card():
    return model_of("preset=scorecard")


def new_rows():
    unusual = {
        "age": [-500, 900, 50, 40],
        "debt": [1e6, -5, 2, 1],
        "ward": ["moon", "EAST", "", ""],
    }
    return pd.concat([loans(80, seed=1).drop(columns="y"), pd.DataFrame(unusual)])


@pytest.mark.parametrize("classes", [2, 3])
def test_curves_and_pairs_in_sql(database, classes, tmp_path):
    check(database, model_of("preset=additive", PAIRS, classes=classes), new_rows(), tmp_path)


def test_special_codes_of_a_linear_model_in_sql(database, tmp_path):
    model = model_of(PAIRS, "features.splines=[debt]")
    check(database, model, new_rows(), tmp_path)


def test_a_card_in_sql(database, card, tmp_path):
    check(database, card, new_rows(), tmp_path)


def test_a_gap_with_its_own_effect_is_not_called_imputed(card):
    row = pd.DataFrame({"age": [""], "debt": ["2"], "ward": [""]})
    for model in card, model_of("preset=additive"):
        assert Predictor(model).predict(row)["flags"].item() == "blank: age; blank: ward"


def test_the_levels_of_a_bin_can_be_read_back_from_its_label():
    groups = [["a", "b"], ["a, b", '6" pipe'], ["c, d"], ["(other)"], ["(missing)"]]
    labels = LevelAxis(kind="category", column="job", groups=groups).labels
    assert list(csv.reader(labels, skipinitialspace=True)) == groups
    assert labels[0] == "a, b"


def check_reasons(database, model, rows, folder):
    path = folder / "new.csv"
    rows.to_csv(path, index=False)
    query = scoring_query(model, dialect_named(database.dialect), Reasons(model, 4))
    result = database.run(query, path, is_typed=False).loc[:, "reason_1":]
    expected = Predictor(model).predict(cells_of(path, is_typed=False), 4).loc[:, "reason_1":]
    assert result.to_numpy().tolist() == expected.to_numpy().tolist()
    return expected


@pytest.mark.parametrize(
    ("words", "classes"),
    [
        ([PAIRS, "features.splines=[debt]"], 3),
        (["preset=additive", PAIRS], 2),
        (["preset=scorecard"], 2),
    ],
)
def test_reasons_in_sql(database, words, classes, tmp_path):
    check_reasons(database, model_of(*words, classes=classes), new_rows(), tmp_path)


def test_tied_reasons_in_sql(database, tmp_path):
    frame = loans().dropna().drop(columns="debt").assign(months=lambda rows: rows.age * 12)
    settings = settings_for("penalty=none", path="none", target="y")
    model = fit_model(MemoryDataset(table_of(frame), settings.features), settings).model()
    assert model.shared_coefficients
    rows = pd.concat([frame[:30], frame[:30].assign(months=500)]).drop(columns="y")
    reasons = check_reasons(database, model, rows, tmp_path)
    assert (reasons[:30] == "months").any(axis=None)


def test_the_score_is_the_sum_of_the_points(card):
    frame = loans(50, seed=2)
    points = card.recipe.matrix(typed(frame).features) @ SCALE.points(np.array(card.coefficients))
    for route in Predictor(card), Scorer(card):
        scores = route.predict(frame)
        assert scores["score"].dtype == np.int64
        assert scores["score"].tolist() == points.tolist()
        odds_against = 50 * 2 ** ((points - 600) / 20)
        np.testing.assert_allclose(scores["probability_1"], 1 / (1 + odds_against))
    assert Predictor(card).predict(frame[:0]).dtypes.equals(scores.dtypes)


def test_a_pair_is_shared_by_shapley_values():
    model = model_of("preset=additive", "features.interactions=[ward:age]", "features.pairs=0")
    rows = typed(loans()).features
    beta = np.array(model.coefficients)[0, 1:]
    pushes = Reasons(model, 1).pushes(model.recipe.matrix(rows), np.zeros(len(rows), int))
    z = model.recipe.matrix(rows) @ beta
    np.testing.assert_allclose(pushes.sum(axis=1), z - z.mean(), atol=1e-12)

    def with_first_rows(name):
        held = rows.assign(**{name: rows[name].iloc[[0] * len(rows)].array})
        return (model.recipe.matrix(held) @ beta).mean()

    lead_of_age = with_first_rows("age") - with_first_rows("ward")
    assert pushes[0, 0] - pushes[0, 2] == pytest.approx(lead_of_age)


def test_a_recalibrated_card_has_whole_points(card):
    frame = loans(seed=3)
    z = (SCALE.offset - Predictor(card).predict(frame)["score"]) / SCALE.factor
    frame["y"] = (np.random.default_rng(0).random(len(z)) < expit(0.7 * z - 0.4)).astype(int)
    table = typed(frame)
    refitted = refit(card, table, logits_of(card, table), folds=3, seed=0)
    points = -SCALE.factor * np.array(refitted.model.coefficients)[0, 1:]
    np.testing.assert_allclose(points, points.round(), atol=1e-9)
    log_p = refitted.held_out.log_p
    held_out = SCALE.offset - SCALE.factor * (log_p[1] - log_p[0])
    np.testing.assert_allclose(held_out, held_out.round(), atol=1e-9)
    risks = Predictor(refitted.model).predict(frame)["probability_1"]
    assert risks.mean() == pytest.approx(frame.y.mean(), abs=0.005)
