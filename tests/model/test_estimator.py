"""The estimator follows scikit-learn's protocol, and the form of its input does not matter."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import simulated

from logitlab import LogisticRegression

MODELS = st.builds(
    LogisticRegression,
    penalty=st.sampled_from(["none", "ridge", "lasso"]),
    strength=st.just(0.01),
    strategy=st.sampled_from(["softmax", "ovr", "ovo"]),
)
SEEDS = st.integers(0, 1000)


@pytest.mark.filterwarnings("ignore:.*does not inherit")
@pytest.mark.parametrize("options", [{}, {"strategy": "ovo"}, {"standardize": False}], ids=str)
def test_it_passes_scikit_learns_checks(options):
    results = check_estimator(LogisticRegression(**options), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


def test_it_works_in_a_pipeline_and_a_grid_search():
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    grid = {"logisticregression__strength": [100, 0.001]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss").fit(*simulated())
    assert search.best_params_ == {"logisticregression__strength": 0.001}


def test_importing_it_loads_no_framework():
    code = (
        "import sys; from logitlab import LogisticRegression as L; L().fit([[0], [1]], [0, 1]);"
        "print({'mlflow', 'hydra', 'dvc', 'sklearn', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@given(MODELS, SEEDS)
def test_weights_equal_repeated_rows(model, seed):
    X, y = simulated(rows=150, classes=3, seed=seed)
    counts = np.random.default_rng(seed).integers(0, 4, len(y))
    weighted = model.fit(X, y, counts).predict_proba(X)
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).predict_proba(X)
    assert weighted == pytest.approx(repeated, abs=1e-6)


@given(MODELS, SEEDS)
def test_units_offsets_order_and_names_do_not_matter(model, seed):
    X, y = simulated(rows=150, classes=3, seed=seed)
    rng = np.random.default_rng(seed)
    rows = rng.permutation(150)
    columns = rng.permutation(4)
    names = np.array(["z", "a", "m"])
    other = ((X + np.array([1e8, 0, -50, 3])) * [1e-9, 1e9, -1, 1])[:, columns]
    plain = model.fit(X, y).predict_proba(X)
    changed = model.fit(other[rows], names[y][rows]).predict_proba(other)
    assert changed[:, [2, 0, 1]] == pytest.approx(plain, abs=1e-5)


@pytest.mark.parametrize("form", [np.asfortranarray, sparse.csc_array, sparse.csr_matrix, list])
def test_any_layout_gives_the_same_fit_and_is_left_alone(form):
    X, y = simulated(rows=9000, columns=60)
    X[np.abs(X) < 1] = 0
    expected = LogisticRegression().fit(X, y).coef_
    X.flags.writeable = y.flags.writeable = False
    given_X = form(X)
    assert LogisticRegression().fit(given_X, y).coef_ == pytest.approx(expected, abs=1e-5)
    assert (sparse.csr_array(given_X).toarray() == X).all()


def test_a_rare_indicator_keeps_its_penalty():
    X, y = simulated()
    flag = np.zeros(len(y))
    flag[np.flatnonzero(y)[:2]] = 1
    assert LogisticRegression(strength=0.01).fit(np.c_[X, flag], y).coef_[0, -1] < 0.5


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_one_bad_cell_in_tall_data_is_found(value, standardize):
    X, y = simulated(rows=50_000, columns=10)
    X[12_346, 3] = value
    with pytest.raises(ValueError, match="NaN or infinity"):
        LogisticRegression(standardize=standardize).fit(X, y)
