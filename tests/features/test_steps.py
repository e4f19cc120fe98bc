"""Each step makes the terms that an independent calculation gives."""

import sys

import numpy as np
import pandas as pd
import pytest
from fills import ridge_fill
from sklearn.feature_extraction.text import TfidfVectorizer
from support import defaults, patients, table_of

from logitlab.data.table import MOST_ROWS_TO_COPY
from logitlab.errors import UserError
from logitlab.features import steps
from logitlab.features.recipe import Recipe, learn_recipe
from logitlab.features.step import Columns
from logitlab.features.steps.spline import spline_basis
from logitlab.features.steps.text import Text, words_of

MISSING_INDICATOR = """
from logitlab.features.step import ColumnStep
from logitlab.features.step import Term

class Gap(ColumnStep):
    order = 35
    column_kinds = ("number",)
    kind: str = "gap"

    @classmethod
    def fit(cls, inputs):
        yield cls(column="age")

    @property
    def terms(self):
        return [Term("age is missing", (self.column,), "indicator")]

    def transform(self, columns):
        return columns.original[[self.column]].isna().to_numpy(float)

STEP = Gap
"""


def fitted(frame, **settings):
    table = table_of(frame, "ill")
    return learn_recipe(table, defaults().features.model_copy(update=settings)), table


def with_gap():
    frame = patients()
    return frame.assign(age=[None, *frame.age[1:]])


def test_terms_follow_the_columns_and_interactions_come_last():
    frame = patients()[["age", "ward", "dose", "ill"]]
    recipe, _ = fitted(frame, splines=["age", "AGE"], knots=4, interactions=["age:ward"])
    age = f"(age-{frame.age.median():g})"
    assert [term.name for term in recipe.terms] == [
        *["age", "age'", "age''", "ward=north", "ward=west", "dose"],
        *[f"{age}:ward=north", f"{age}:ward=west"],
    ]
    assert recipe.knots("age") == pytest.approx(frame.age.quantile([0.05, 0.35, 0.65, 0.95]))
    assert recipe.knots("dose") == recipe.knots("ward") == []
    assert recipe.levels("ward") == ["east", "north", "west"]
    assert recipe.levels("age") is None


def test_later_steps_see_the_filled_gap_and_the_input_keeps_it():
    frame = with_gap()
    recipe, table = fitted(frame, splines=["age"], knots=3, interactions=["age:dose"])
    before = table.features.copy()
    X = recipe.matrix(table.features)
    age = frame.age.fillna(ridge_fill(frame, "age"))
    assert np.isfinite(X).all()
    assert X[:, 0] == pytest.approx(age)
    assert X[:, -1] == pytest.approx(
        (age - frame.age.median()) * (frame.dose - frame.dose.median())
    )
    pd.testing.assert_frame_equal(table.features, before)
    (flag,) = (flag for flag in recipe.flags(table.features) if flag.rows.any())
    assert (flag.text, np.flatnonzero(flag.rows).tolist()) == ("imputed: age", [0])


def test_an_unseen_level_is_the_average_level():
    frame = patients()[["ward", "dose", "ill"]]
    recipe, _ = fitted(frame)
    new = pd.DataFrame({"ward": pd.Categorical(["roof", None, "west"]), "dose": 1.0})
    shares = frame.ward.value_counts(normalize=True)[["north", "west"]].tolist()
    assert recipe.matrix(new)[:, :2] == pytest.approx(np.array([shares, shares, [0, 1]]))
    assert recipe.level_codes("ward", new).tolist() == [3, 3, 2]


def test_rare_values_are_counted_but_never_stored():
    frame = patients()
    frame.loc[:2, "ward"] = ["secret a", "secret b", "secret b"]
    recipe, table = fitted(frame)
    (notice,) = recipe.notices(table)
    assert "2 values in 3 rows" in notice.message
    assert "secret" not in recipe.model_dump_json() + notice.model_dump_json()


def test_a_copy_with_dropped_terms_does_not_keep_the_cached_terms():
    recipe, table = fitted(patients())
    terms = recipe.terms
    reduced = recipe.model_copy(update={"dropped": [0]})
    assert reduced.terms == terms[1:]
    assert reduced.matrix(table.features).shape[1] == len(terms) - 1


def test_tf_idf_equals_that_of_scikit_learn():
    rng = np.random.default_rng(0)
    words = ["pain", "cough", "night", "well", "£5", "ÉTÉ"]
    texts = pd.Series([" ".join(rng.choice(words, 6)) for _ in range(50)] + ["", "z"])
    step = Text.from_texts("note", texts, np.ones(len(texts)), 100)
    ours = step.transform(Columns(pd.DataFrame({"note": texts})))
    peer = TfidfVectorizer(analyzer=words_of, min_df=2, sublinear_tf=True)
    assert ours.toarray() == pytest.approx(peer.fit_transform(texts).toarray())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"splines": ["ward"]}, 'features.splines cannot use "ward"'),
        ({"interactions": ["age"]}, "Write a pair of columns"),
        ({"interactions": ["age:dosse"]}, 'Did you mean "dose"'),
    ],
)
def test_a_setting_that_names_no_usable_column_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        fitted(patients(), **settings)


@pytest.fixture
def extra_step(tmp_path, monkeypatch):
    (tmp_path / "gap.py").write_text(MISSING_INDICATOR)
    monkeypatch.setattr(steps, "__path__", [*steps.__path__, str(tmp_path)])
    steps.step_types.cache_clear()
    yield
    steps.step_types.cache_clear()
    del sys.modules["logitlab.features.steps.gap"]


def test_a_new_step_is_one_file(extra_step):
    recipe, table = fitted(with_gap())
    stored = Recipe.model_validate_json(recipe.model_dump_json())
    stored.check(table.schema)
    assert [term.name for term in stored.terms][:3] == ["age", "age is missing", "dose"]
    assert np.flatnonzero(stored.matrix(table.features)[:, 1]).tolist() == [0]


def test_the_spline_basis_is_harrells():
    x, t = np.linspace(-5, 15, 41), [0.0, 2.0, 7.0, 10.0]
    cube = [np.maximum(x - knot, 0) ** 3 for knot in t]
    expected = [cube[j] - cube[2] * (10 - t[j]) / 3 + cube[3] * (7 - t[j]) / 3 for j in (0, 1)]
    assert spline_basis(x, t) == pytest.approx(np.array(expected).T / 100)


def test_a_short_table_has_the_terms_that_its_rows_have_in_a_long_one():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(100, 7)).round(2)).add_prefix("x")
    frame.insert(3, "ward", rng.choice(["a", "b"], 100))
    frame.loc[::9, "x1"] = None
    frame["ill"] = np.arange(100) % 2
    recipe, table = fitted(frame, splines=["x4"], interactions=["x5:ward"])
    new = table.features.mask(rng.random(table.features.shape) < 0.1)
    long = pd.concat([new] * (MOST_ROWS_TO_COPY // len(new) + 1))
    X = recipe.matrix(new)
    np.testing.assert_array_equal(X, recipe.matrix(long)[: len(new)])
    np.testing.assert_allclose(X[:, 0], new["x0"].fillna(frame["x0"].median()))
