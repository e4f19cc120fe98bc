"""Sampling weights, clusters and counts out of trials get the errors that suit them."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from support import coefficients, findings, load, patients, reference, simulated, table_of

from logitlab import LogisticRegression
from logitlab.errors import UserError
from logitlab.model.inference import NotValid


def assert_matches(values):
    expected = pd.DataFrame(values).T
    ours = coefficients().loc[expected.index]
    for column in "estimate", "se":
        assert ((ours[column] - expected[column]).abs() < 1e-4 * expected.se).all()


def dishes(spread=0.0):
    rng = np.random.default_rng(0)
    dose = rng.integers(0, 6, 60)
    dead = rng.binomial(20, expit(0.5 * dose - 1 + spread * rng.normal(size=60)))
    return pd.DataFrame({"dose": dose, "insects": 20, "dead": dead})


def test_survey_weights(case):
    case.fit("data.weight=sampling_weight")
    assert case.gives("design_se", "se")
    assert not findings(severity="warning")
    assert "train_aic" not in load("results/metrics.json")


@pytest.mark.parametrize(
    ("key", "setting"), [("by_row", "data.exclude=[cluster]"), ("by_cluster", "data.group=cluster")]
)
def test_nhanes_equals_svyglm(cli, key, setting):
    levels = "data.reference=['age=(0,19]','sex=female']"
    cli.fit(reference("nhanes.csv"), "high_cholesterol", "data.weight=weight", levels, setting)
    assert_matches(load(reference("study.json"))["nhanes"][key])


def test_sampling_weights_count_rows_at_any_scale(cli):
    frame = patients()
    weights = np.where(frame.ill == "yes", 1, 50) * (1 + frame.index % 3)
    assert "data.weight_kind" in cli.fit(frame.assign(w=weights), "ill", "data.weight=w", status=2)
    results = []
    for scale in 1000, 0.001:
        settings = "data.weight=w", "data.weight_kind=sampling", "validation=holdout"
        cli.fit(frame.assign(w=weights * scale), "ill", *settings)
        assert findings("sample_size")[0]["values"]["events"] == (frame.ill == "yes").sum()
        scores = load("results/metrics.json")
        patients(seed=1).assign(w=weights * scale).to_csv("new.csv", index=False)
        cli("evaluate", "new.csv", "--out", "later")
        later = load("later/metrics.json")
        results.append([*coefficients().ci_low, scores["log_loss_low"], later["recall_high"]])
    assert results[0] == pytest.approx(results[1])


def test_few_clusters_get_cr2_and_satterthwaite():
    X, y = simulated(rows=120, columns=2)
    groups = np.arange(120) ** 2 // 1440
    model = LogisticRegression("none").fit(X, y)
    p = model.predict_proba(X)[:, 1]
    A = np.c_[np.ones(120), X] * np.sqrt(p * (1 - p))[:, None]
    residual_maker = np.eye(120) - A @ np.linalg.pinv(A)
    pulls = np.zeros((10, 3, 120))
    for group in range(10):
        rows = groups == group
        values, vectors = np.linalg.eigh(residual_maker[np.ix_(rows, rows)])
        pulls[group][:, rows] = np.linalg.pinv(A)[:, rows] @ vectors / values**0.5 @ vectors.T
    se = np.linalg.norm(pulls @ ((y - p) / np.sqrt(p * (1 - p))), axis=0)
    moments = [pull @ residual_maker @ pull.T for pull in pulls.swapaxes(0, 1)]
    inference = model.inference(sparse.csr_array(X), y, groups=groups)
    assert inference.se[0] == pytest.approx(se)
    assert inference.df[0] == pytest.approx([m.trace() ** 2 / (m**2).sum() for m in moments])


def test_errors_are_withheld_where_the_clusters_cannot_bear_them():
    X, y = simulated(rows=600, columns=12)
    groups = np.arange(600) // 60
    X[:, 0] = groups == 0
    model = LogisticRegression("none").fit(X, y)
    inference = model.inference(X, y, groups=groups)
    assert np.flatnonzero(np.isnan(inference.p)).tolist() == [1]
    assert inference.joint_p(np.array([2])) == pytest.approx(inference.p[0, 2])
    assert np.isnan(inference.joint_p(np.arange(2, 13)))
    with pytest.raises(NotValid, match="there are 4"):
        model.inference(X, y, groups=groups % 4)
    y = (X[:, 2] > np.median(X[:, 2])).astype(int)
    with pytest.raises(NotValid, match="every term separates"):
        LogisticRegression("firth").fit(X, y).inference(X, y, robust=True)


def test_esoph_equals_glm(cli):
    levels = "data.reference=['agegp=25-34','alcgp=0-39g/day','tobgp=0-9g/day']"
    cli.fit(reference("esoph.csv"), "cases", "data.trials=people", levels)
    assert_matches(load(reference("study.json"))["esoph"]["binomial"])
    assert findings("independence", "warning") == []


def test_trials_are_validated_scored_and_predicted(cli):
    frame = dishes()
    cli.fit(frame, "dead", "data.trials=insects", "validation=cv", page=True)
    assert not findings(severity="warning")
    risk = cli.predict(frame[["dose"]]).probability_1
    frame = frame.assign(dead=(frame.dead + 2) % 21)
    frame.to_csv("new.csv", index=False)
    cli("evaluate", "new.csv", "--out", "later")
    losses = -frame.dead * np.log(risk) - (20 - frame.dead) * np.log(1 - risk)
    assert load("later/metrics.json")["log_loss"] == pytest.approx(losses.mean() / 20)


def test_overdispersion_has_a_remedy(cli):
    cli.fit(dishes(spread=1), "dead", "data.trials=insects")
    (warning,) = findings("independence", "warning")
    too_small = coefficients().se
    remedy = cli.paste(warning["remedy"], "inference.errors")
    cli.fit(dishes(spread=1), "dead", "data.trials=insects", remedy)
    assert (coefficients().se > 1.4 * too_small).all()


@pytest.mark.parametrize(
    ("column", "cell"), [("dead", "21"), ("dead", "0.5"), ("dead", "-1"), ("insects", "")]
)
def test_a_bad_count_is_named_by_its_row(column, cell):
    frame = dishes().astype(str)
    frame.loc[6, column] = cell
    with pytest.raises(UserError, match="row 7"):
        table_of(frame, "dead", trials="insects")
