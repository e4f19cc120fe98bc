"""Reasons are compared with Shapley values that are worked out from predictions alone."""

from dataclasses import replace
from itertools import combinations, permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import patients, settings_for, table_of

from logitlab.analysis.fitting.dataset import MemoryDataset
from logitlab.analysis.fitting.fit import fit_model, term_means
from logitlab.data.formats.cells import frame_cells
from logitlab.data.table import Totals
from logitlab.scoring.model import Model
from logitlab.scoring.prediction import typed_for
from logitlab.scoring.predictor import Predictor
from logitlab.scoring.reasons import Reasons, columns_with_rough_means, estimated_means

SAVED = sorted((Path(__file__).parents[1] / "saved_models").glob("*/*"))
COLUMNS = ["age", "dose", "ward"]
SETTINGS = settings_for("penalty=none", path="none", target="y")
BENT = {"splines": ["age"], "missing_indicators": ["dose"], "interactions": ["age:ward"]}


def trained(frame, target="ill", features=None, strategy="softmax", **data):
    strategy = SETTINGS.strategy.model_copy(update={"name": strategy})
    features = SETTINGS.features.model_copy(update=features)
    dataset = MemoryDataset(table_of(frame, target, **data), features)
    return fit_model(dataset, SETTINGS.model_copy(update={"strategy": strategy})).model()


def pushes_of(model, frame):
    reasons = Reasons(model, 1)
    X = reasons.recipe.matrix(typed_for(model, frame_cells(frame)).features)
    predictions = Predictor(model).predict(frame).prediction
    return reasons.pushes(X, predictions.map(model.data.classes.index).to_numpy())


def shapley_values(model, row, training, weights):
    """Put the row's cells into the training rows a column at a time, in every order."""
    mean_log_odds = {}
    for size in range(len(COLUMNS) + 1):
        for known in combinations(COLUMNS, size):
            mixed = training.assign(**row[list(known)])
            features = pd.DataFrame(mixed[COLUMNS]).astype({"age": float, "ward": "category"})
            log_p = model.log_probabilities(features)
            mean_log_odds[frozenset(known)] = np.average(log_p[1] - log_p[0], weights=weights)
    values = pd.Series(0.0, COLUMNS)
    for order in permutations(COLUMNS):
        for size, name in enumerate(order):
            before = frozenset(order[:size])
            values[name] += mean_log_odds[before | {name}] - mean_log_odds[before]
    return values / 6


def names_of(pushes, columns, count):
    ranked = sorted(zip(pushes, columns, strict=True), reverse=True)
    return ([name for push, name in ranked if push > 0] + [""] * count)[:count]


@pytest.fixture(scope="module")
def training():
    frame = patients(300)
    frame.loc[::7, "dose"] = np.nan
    frame.loc[(frame.age > 65) & (frame.index % 2 == 0), "ward"] = "west"
    return frame


def test_reasons_are_the_largest_shapley_values(training):
    weights = np.where(training.age > 50, 3, 1)
    model = trained(training.assign(n=weights), features=BENT, weight="n", weight_kind="counts")
    rows = training[:8]
    expected = [shapley_values(model, row, training, weights) for _, row in rows.iterrows()]
    assert pushes_of(model, rows) == pytest.approx(np.array(expected), abs=1e-7)
    reasons = Predictor(model).predict(rows, reasons=4).loc[:, "reason_1":]
    assert reasons.to_numpy().tolist() == [names_of(values, COLUMNS, 4) for values in expected]
    assert (pushes_of(model, rows[5:6]) == pushes_of(model, rows)[5]).all()


def test_units_and_the_reference_level_do_not_matter(training):
    restated = training.assign(age=training.age * 12 + 1000, dose=-training.dose / 1000)
    first = trained(training, features=BENT)
    second = trained(restated, features=BENT, reference={"ward": "west"})
    assert first.recipe.levels("ward") != second.recipe.levels("ward")
    assert pushes_of(second, restated) == pytest.approx(pushes_of(first, training), abs=1e-6)


def test_a_dropped_term_still_shares_its_interaction():
    frame = patients(300).assign(age_in_months=lambda frame: frame.age * 12)
    model = trained(frame, features={"interactions": ["age_in_months:ward"]})
    plain = trained(frame.drop(columns="age_in_months"), features={"interactions": ["age:ward"]})
    assert model.recipe.dropped
    pushes = pushes_of(model, frame)
    pushes[:, 0] += pushes[:, 3]
    assert pushes[:, :3] == pytest.approx(pushes_of(plain, frame), abs=1e-6)


def test_reasons_with_a_shared_level(case, cli):
    scores = []
    for score, util in [("good", "low"), ("poor", "low"), ("no_hit", "high")]:
        case.fit(f"data.reference.score={score}", f"data.reference.util={util}")
        scores.append(cli.predict(case.folder / "train.csv", "--reasons", 3))
    for other in scores[1:]:
        pd.testing.assert_frame_equal(other, scores[0])


@pytest.mark.parametrize("features", [{}, {"interactions": ["age:ward"]}])
def test_aliased_columns_share_their_push_and_pushes_still_add_up(features):
    frame = patients(300)
    frame["wing"] = np.where(frame.ward == "west", "new", "old")
    first = trained(frame, features=features)
    second = trained(frame, features=features, reference={"ward": "west", "wing": "old"})
    assert pushes_of(second, frame) == pytest.approx(pushes_of(first, frame), abs=1e-6)
    for rows in (frame, frame.assign(wing="new")):
        p = Predictor(first).predict(rows).probability_yes
        assert np.ptp(np.log(p / (1 - p)) - pushes_of(first, rows).sum(axis=1)) < 1e-6


def test_an_average_row_has_no_reason():
    frame = patients(300)
    row = pd.DataFrame({"age": [frame.age.mean()], "dose": frame.dose.mean(), "ward": "moon"})
    assert Predictor(trained(frame)).predict(row, reasons=1).reason_1[0] == ""


@pytest.mark.parametrize("strategy", ["softmax", "ovr", "ovo"])
def test_several_classes_are_explained_toward_the_predicted_one(strategy):
    frame = patients(300).assign(ill=lambda frame: (frame.ill == "yes").astype(int))
    model = trained(frame, "ward", strategy=strategy)
    first, second, third = np.array(model.coefficients)[:, 1:]
    toward = {
        "softmax": [
            2 * first - second - third,
            2 * second - first - third,
            2 * third - first - second,
        ],
        "ovr": [first, second, third],
        "ovo": [-first - second, first - third, second + third],
    }[strategy]
    columns = ["age", "dose", "ill"]
    scores = Predictor(model).predict(frame, reasons=2)
    predicted = scores.prediction.map(model.data.classes.index)
    pushes = (frame[columns] - frame[columns].mean()).to_numpy() * np.array(toward)[predicted]
    assert predicted.nunique() == 3
    expected = [names_of(of_row, columns, 2) for of_row in pushes]
    assert scores.loc[:, "reason_1":].to_numpy().tolist() == expected


def test_stored_means_do_not_depend_on_the_order_of_the_sum():
    frame = patients(1024)
    frame["centred"] = np.random.default_rng(1).normal(size=len(frame))
    frame["centred"] -= frame.centred.mean()
    means = trained(frame).term_means
    assert means == trained(frame.sample(frac=1, random_state=0)).term_means
    assert means[-1] == 0


def test_a_design_from_a_sample_gets_the_means_of_all_rows():
    frame = patients(300).drop(columns="ward")
    table = table_of(frame, "ill")
    counts = table.class_counts.tolist()
    totals = Totals(classes=counts, class_counts=counts, levels={}, gaps={}, exceeds_table=True)
    sample = replace(table.weighted((frame.age < 40).to_numpy(float)), all_rows=totals)
    design = MemoryDataset(sample, SETTINGS.features).design
    means = term_means(design, design.rows("softmax", table))
    assert means == pytest.approx([frame.age.mean(), frame.dose.mean()])


def test_a_model_without_means_estimates_them():
    rng = np.random.default_rng(2)
    frame = patients(2000).assign(
        income=rng.lognormal(10, 1, 2000).round(2),
        smokes=rng.binomial(1, 0.3, 2000),
        visits=rng.poisson(1.5, 2000),
    )
    frame.loc[::7, "dose"] = np.nan
    model = trained(frame, features=BENT)
    old_model = model.model_copy(update={"term_means": None})
    X = model.recipe.matrix(typed_for(model, frame_cells(frame)).features)
    names = [term.name for term in model.recipe.terms]
    errors = pd.Series((estimated_means(old_model) - X.mean(axis=0)) / X.std(axis=0), names).abs()
    assert errors.max() < 0.1
    assert errors[["smokes", "ward=west", "dose=(missing)"]].max() < 1e-9
    assert columns_with_rough_means(model) == []
    plain_model = trained(patients()).model_copy(update={"term_means": None})
    assert columns_with_rough_means(plain_model) == ["age", "dose"]


@pytest.mark.parametrize("folder", SAVED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_saved_model_gives_reasons_and_the_same_scores(cli, folder):
    model = Model.load(folder / "model.json")
    expected = pd.read_csv(folder / "predictions.csv").filter(like="probability_")
    scored = cli.predict(folder / "new.csv", "--model", folder, "--reasons", 2)
    pd.testing.assert_frame_equal(scored[expected.columns], expected, rtol=1e-12)
    assert list(scored)[-3:] == ["flags", "reason_1", "reason_2"]
    assert set() < set(scored.reason_1.dropna()) <= {column.name for column in model.data.columns}
    assert ("approximate" in cli.printed) == (model.term_means is None)


def test_an_impossible_number_of_reasons_is_refused(cli):
    for count in (0, -1, 10**9):
        words = [SAVED[0] / "new.csv", "--model", SAVED[0], "--reasons", count]
        assert "from 1 to 100" in cli("predict", *words, status=2)
