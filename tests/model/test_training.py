"""Every optimiser and penalty agrees with scikit-learn, and each fit says truly how it ended."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, log_softmax
from sklearn.linear_model import LogisticRegression as Peer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from support import simulated

from logitlab import LogisticRegression
from logitlab.errors import UserError

# With these settings, a stochastic optimiser has no noise and enough time to converge.
STEADY = {"batch_size": None, "schedule": "constant", "epochs": 5000}


def peer(strength, rows, **options):
    """Return scikit-learn's estimator for the same objective."""
    return Peer(C=1 / (strength * rows), **{"solver": "newton-cholesky", "tol": 1e-13} | options)


def objective(model, X, y, l1=0.0, l2=0.0):
    """Compute the penalised mean log-loss of either library's model, independently of both."""
    z = X @ model.coef_.T + model.intercept_
    if z.shape[1] == 1:
        z = np.c_[np.zeros_like(z), z]
    log_p = log_softmax(z, axis=1)
    w = model.coef_
    return -log_p[np.arange(len(y)), y].mean() + l1 * np.abs(w).sum() + l2 / 2 * (w**2).sum()


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "auto"},
        {"optimizer": "newton"},
        {"optimizer": "lbfgs"},
        {"optimizer": "gd", "lr": 1.0, **STEADY},
        {"optimizer": "sgd", "lr": 0.3, **STEADY},
        {"optimizer": "adam", **STEADY},
    ],
    ids=lambda options: options["optimizer"],
)
@pytest.mark.parametrize(
    ("strategy", "classes"), [("softmax", 2), ("softmax", 4), ("ovr", 4), ("ovo", 4)]
)
def test_each_optimiser_finds_scikit_learns_minimum(options, strategy, classes):
    X, y = simulated(classes=classes)
    ours = LogisticRegression("ridge", 0.01, strategy, standardize=False, **options).fit(X, y)
    wrapper = {"ovr": OneVsRestClassifier, "ovo": OneVsOneClassifier}.get(strategy, lambda m: m)
    theirs = wrapper(peer(0.01, len(y))).fit(X, y)
    assert ours.status_ == "converged"
    expected = np.vstack([model.coef_ for model in getattr(theirs, "estimators_", [theirs])])
    assert ours.coef_ == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("strategy", ["softmax", "ovo"])
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_mini_batches_come_close_and_say_how_close(optimizer, strategy):
    X, y = simulated(classes=3)
    weight = np.random.default_rng(0).integers(1, 4, len(y))
    model = LogisticRegression("ridge", 0.01, strategy, optimizer, epochs=40, schedule="cosine")
    with pytest.warns(match="above its minimum"):
        model.fit(X, y, weight)
    best = LogisticRegression("ridge", 0.01, strategy).fit(X, y, weight)
    assert model.status_ == "out of steps"
    assert model.coef_ == pytest.approx(best.coef_, abs=0.02)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("optimizer", ["auto", "lbfgs"])
@pytest.mark.parametrize(("classes", "ratio"), [(2, 1.0), (3, 1.0), (3, 0.5)])
def test_lasso_and_elastic_net_match_saga(classes, ratio, optimizer, form):
    X, y = simulated(rows=200, columns=20, classes=classes)
    ours = LogisticRegression("elasticnet", 0.03, "softmax", optimizer, False, l1_ratio=ratio)
    ours.fit(form(X), y)
    theirs = peer(0.03, len(y), solver="saga", l1_ratio=ratio, max_iter=9999).fit(X, y)
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-4)
    assert ((ours.coef_ == 0) == (theirs.coef_ == 0)).all()


def awkward(kind, rows, columns, classes, seed=0):
    """Simulate data that could fool a shortcut. The rows are sorted by class, to fool a sample."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    spread = 2.0
    if kind == "heavy tails":
        X = rng.standard_t(1.5, size=X.shape)
    elif kind == "collinear":
        X = X[:, :1] + 1e-4 * X
    elif kind == "rare levels":
        X[:, 5:] = rng.random((rows, columns - 5)) < np.geomspace(0.1, 3 / rows, columns - 5)
    elif kind == "nearly separated":
        spread = 60.0
    z = X @ rng.normal(size=(columns, classes)) * spread / np.sqrt(columns)
    y = (z + rng.gumbel(size=z.shape)).argmax(axis=1)
    if kind == "badly scaled":
        X = X * np.geomspace(1e-3, 1e3, columns) + 100
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


KINDS = ["plain", "heavy tails", "collinear", "rare levels", "nearly separated", "badly scaled"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("rows", "columns", "classes"), [(30_000, 30, 2), (8_000, 30, 4)])
def test_no_shortcut_costs_exactness_on_sorted_awkward_data(kind, rows, columns, classes):
    X, y = awkward(kind, rows, columns, classes)
    ours = LogisticRegression(strength=1 / rows, standardize=False).fit(X, y)
    centred = X - X.mean(axis=0)
    least = objective(peer(1 / rows, rows).fit(centred, y), centred, y, l2=1 / rows)
    assert ours.status_ == "converged"
    assert objective(ours, X, y, l2=1 / rows) <= least * (1 + 1e-10)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("rows", "columns"), [(20_000, 30), (60, 300)])
def test_a_lasso_fit_meets_the_optimality_conditions(kind, rows, columns):
    X, y = awkward(kind, rows, columns, 2)
    model = LogisticRegression("lasso", 1e-3, standardize=False).fit(X, y)
    X_centred = X - X.mean(axis=0)
    (w,) = model.coef_
    gradient = (expit(X @ w + model.intercept_) - y) @ X_centred / rows
    excess = np.where(w, gradient + 1e-3 * np.sign(w), np.maximum(np.abs(gradient) - 1e-3, 0))
    assert model.status_ == "converged"
    assert np.abs(excess / X.std(axis=0).clip(1)).max() < 1e-6


@pytest.mark.parametrize("strategy", ["ovr", "softmax"])
def test_float32_curvature_hides_no_flat_direction(strategy):
    X, y = awkward("collinear", 20_000, 20, 5)
    fits = [
        LogisticRegression("ridge", 5e-11, strategy, optimizer, standardize=False).fit(X, y)
        for optimizer in ("auto", "newton")
    ]
    assert fits[0].history_[-1] == pytest.approx(fits[1].history_[-1], rel=1e-10)


def test_a_lasso_copes_with_levels_that_its_sample_lacks():
    X, y = awkward("rare levels", 20_000, 20, 3)
    model = LogisticRegression("lasso", 5e-6).fit(X, y)
    assert model.status_ == "converged"
    assert model.passes_ < 40


def test_wide_sparse_data_reaches_the_minimum():
    rng = np.random.default_rng(0)
    X = sparse.random_array((3000, 6000), density=0.004, rng=rng, format="csr")
    y = (X @ rng.normal(size=6000) + rng.logistic(size=3000) > 0).astype(int)
    ours = LogisticRegression(strength=1e-5, standardize=False).fit(X, y)
    least = objective(peer(1e-5, 3000, solver="newton-cg").fit(X, y), X, y, l2=1e-5)
    assert objective(ours, X, y, l2=1e-5) <= least * (1 + 1e-10)


def test_tall_data_takes_a_few_passes():
    X, y = simulated(rows=200_000, columns=20)
    assert LogisticRegression(strength=1e-5, standardize=False).fit(X, y).passes_ <= 6


def test_many_classes_need_no_exact_hessian(monkeypatch):
    monkeypatch.setattr("logitlab.model.objective.summed_hessian", None)
    X, y = awkward("plain", 20_000, 100, 10)
    assert LogisticRegression(strength=1e-4, standardize=False).fit(X, y).passes_ <= 40


@pytest.mark.parametrize("lr", [30, 1e4, 1e300])
@pytest.mark.parametrize("optimizer", ["gd", "sgd", "adam"])
def test_too_high_a_learning_rate_is_named(optimizer, lr):
    model = LogisticRegression(optimizer=optimizer, lr=lr, epochs=60, schedule="constant")
    with pytest.raises(UserError, match=r"learning rate .* is too high"):
        model.fit(*simulated())


def test_a_tiny_learning_rate_is_not_taken_for_convergence():
    with pytest.warns(match="Out of steps"):
        model = LogisticRegression(optimizer="gd", lr=1e-14, epochs=5).fit(*simulated())
    assert model.status_ == "out of steps"


def test_early_stopping_halts_an_overfit():
    X, y = simulated(rows=1150, columns=100)
    train, test = slice(150), slice(150, None)
    model = LogisticRegression(strength=1e-6, optimizer="gd", patience=10).fit(X[train], y[train])
    full = LogisticRegression(strength=1e-6).fit(X[train], y[train])
    assert model.n_iter_ < 200
    assert objective(model, X[test], y[test]) < objective(full, X[test], y[test]) / 2


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_cross_validated_strength_is_near_scikit_learns():
    X, y = simulated(rows=600, columns=60)
    ours = LogisticRegression(strength=None, standardize=False).fit(X, y)
    theirs = LogisticRegressionCV(Cs=30, scoring="neg_log_loss").fit(X, y)
    rows_a_fold = 480
    their_strength = 1 / (np.ravel(theirs.C_)[0] * rows_a_fold)
    assert 0.4 < ours.strength_ / their_strength < 2.5


def test_a_cross_validated_lasso_keeps_the_signal_and_drops_most_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 60))
    y = 2 * X[:, 0] - 2 * X[:, 1] + rng.logistic(size=400) > 0
    (w,) = LogisticRegression("lasso", None).fit(X, y).coef_
    assert w[0] > 1 > -1 > w[1]
    assert np.count_nonzero(w) < 25


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"penalty": "lasso", "optimizer": "gd"}, "optimizer=auto"),
        ({"penalty": "firth", "optimizer": "sgd"}, "optimizer=auto"),
        ({"penalty": "firth"}, "penalty=ridge"),
        ({"penalty": "l2"}, "ridge"),
        ({"strength": -1}, "strength"),
    ],
)
def test_an_unsupported_choice_names_one_that_works(options, advice):
    with pytest.raises(UserError, match=advice):
        LogisticRegression(**options).fit(*simulated(classes=3))
