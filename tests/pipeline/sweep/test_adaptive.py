import math
import shlex

import pandas as pd
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from support import load, patients

from logitlab.errors import UserError
from logitlab.pipeline.stages import Stage
from logitlab.pipeline.sweep.adaptive import Proposer
from logitlab.pipeline.workspace.settings import split_overrides

FIXED = ["validation=holdout", "tracking.enabled=false", "penalty.strength=0.01"]
PENGUINS = ["data=penguins", *FIXED]
RATES = "optimizer.lr=tag(log,interval(0.01,100000))"


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr("logitlab.pipeline.sweep.leaderboard._write_plots", lambda *arguments: None)


def board():
    return pd.read_csv("outputs/sweep/leaderboard.csv")


def proposals(words, count, seed=0, loss=lambda values: 1.0):
    proposer = Proposer(OverridesParser.create().parse_overrides(words), seed)
    rows = []
    for _ in range(count):
        number, overrides = proposer.ask()
        rows.append(split_overrides(overrides))
        proposer.tell(number, loss(rows[-1]))
    return pd.DataFrame(rows)


def test_proposals_are_seeded_short_and_within_their_bounds():
    words = ["a=tag(log,interval(0.001,10))", "b=int(interval(2,9))", "c=range(10,40,10)"]
    words += ["d=x,'y,z'", "e=interval(0.9991,0.9999)", "f=[1,2]"]
    drawn = proposals(words, 12)
    assert drawn.equals(proposals(words, 12))
    assert not drawn.equals(proposals(words, 12, seed=1))
    assert all(0.001 <= rate <= 10 and rate == float(f"{rate:.3g}") for rate in map(float, drawn.a))
    assert set(drawn.b) <= set("23456789")
    assert set(drawn.c) <= {"10", "20", "30"}
    assert (set(drawn.d), set(drawn.f)) == ({"x", "'y,z'"}, {"[1,2]"})
    assert drawn.e.astype(float).between(0.9991, 0.9999).all()
    assert drawn.e.nunique() > 6


def test_proposals_close_in_on_a_minimum_beside_failures():
    def loss(values):
        exponent = math.log10(float(values["rate"]))
        return math.inf if exponent > 0 else (exponent + 1) ** 2

    rates = proposals(["rate=tag(log,interval(1e-6,1e6))"], 40, loss=loss).rate.astype(float)
    share_of_random_draws = 2 / 12  # two of the interval's twelve powers of ten
    assert rates[20:].between(0.01, 1).mean() > 2 * share_of_random_draws


@pytest.mark.parametrize(
    ("word", "advice"),
    [("a=interval(2,1)", "smaller first"), ("a=tag(log,interval(0,1))", "above zero")],
)
def test_an_impossible_interval_is_refused(word, advice):
    with pytest.raises(UserError, match=advice):
        proposals([word], 1)


def test_a_search_survives_divergence_and_resumes_from_its_cache(cli, monkeypatch):
    patients(300).to_csv("train.csv", index=False)
    words = ["train.csv", "--target", "ill", *FIXED, "optimizer=gd", "optimizer.epochs=20", RATES]
    printed = cli("sweep", *words, "search.trials=8")
    first = board()
    assert first["optimizer.lr"].nunique() == 8
    assert "diverged" in set(first.status)
    assert load("outputs/sweep/metrics.json")["log_loss"] == first.log_loss[0]
    (advice,) = (line for line in printed.splitlines() if "logitlab run" in line)
    assert f"optimizer.lr={first['optimizer.lr'][0]}" in shlex.split(advice)
    assert "search.trials" not in advice

    monkeypatch.setattr(Stage, "run", lambda *arguments: pytest.fail("A stage ran again."))
    cli("sweep", *words, "search.trials=8")
    pd.testing.assert_frame_equal(board(), first)


@pytest.mark.parametrize("word", ["validation=cv,holdout", "features.missing=impute,drop"])
def test_a_search_refuses_trials_that_do_not_compare(cli, word):
    printed = cli("sweep", *PENGUINS, "penalty.strength=interval(0.01,1)", word, status=2)
    assert "cannot rank them together" in printed
    assert word.partition("=")[0] in printed.partition("Trials that differ")[2]


def test_lists_of_different_rows_say_which_is_which(cli):
    printed = cli("sweep", *PENGUINS, "features.missing=impute,drop")
    rows = board().set_index("features.missing").rows
    assert rows["drop"] == 333 < rows["impute"]
    for choice, count in rows.items():
        assert f"(features.missing={choice}, {count} rows)" in printed
