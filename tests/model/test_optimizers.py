"""An optimiser's needs are enforced, and its defaults are the same in Python and in conf/."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import yaml
from pristine import RELEASED_CONF
from support import simulated

from logitlab import LogisticRegression
from logitlab.errors import UserError
from logitlab.model.optimizers import Optimizer, Training, optimizer_for, optimizer_named
from logitlab.model.penalties import PENALTIES, Penalty
from logitlab.model.rows import Rows
from logitlab.model.scaling import centring
from logitlab.model.strategies import strategy_for
from logitlab.model.training import objective_for, train

TESTS = Path(__file__).parents[1]
PENALTIES_OF = {
    "auto": PENALTIES,
    "lbfgs": PENALTIES,
    "newton": ("none", "ridge", "firth"),
    "gd": ("none", "ridge", "firth"),
    "sgd": ("none", "ridge"),
    "adam": ("none", "ridge"),
}


def released_settings(name):
    """Return what optimizer=NAME means on the command line."""
    shared = yaml.safe_load((TESTS.parent / "conf/base.yaml").read_text())["optimizer"]
    chosen = yaml.safe_load((RELEASED_CONF / f"optimizer/{name}.yaml").read_text())
    settings = shared | chosen
    settings["optimizer"] = settings.pop("name")
    return settings


@pytest.mark.parametrize("name", PENALTIES_OF)
def test_the_released_settings_are_the_optimisers_defaults(name):
    defaults = asdict(Training(optimizer=name).with_defaults_of(optimizer_named(name)))
    del defaults["seed"]
    assert released_settings(name) == defaults | {"patience": LogisticRegression().patience}


@pytest.mark.filterwarnings("ignore:Out of steps")
@pytest.mark.parametrize("name", PENALTIES_OF)
def test_the_estimator_trains_as_the_command_line_does(name):
    X, y = simulated(rows=150)
    by_default = LogisticRegression(optimizer=name).fit(X, y)
    as_released = LogisticRegression(**released_settings(name)).fit(X, y)
    assert np.array_equal(by_default.history_, as_released.history_)


def test_a_given_setting_wins_over_the_optimisers_default():
    given = Training(optimizer="sgd", lr=0.5, epochs=0, schedule="constant", batch_size=None)
    assert given.with_defaults_of(optimizer_named("sgd")) == given


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("name", PENALTIES_OF)
def test_a_pairing_gets_the_same_answer_with_and_without_data(name, penalty):
    X, y = simulated(rows=100)
    rows = Rows(X, y, None, strategy_for("softmax", 2))
    objective = objective_for(rows, Penalty(penalty, 0.01), centring(rows))
    training = Training(optimizer=name, epochs=1)
    if penalty in PENALTIES_OF[name]:
        assert optimizer_for(name, penalty).name == name
        assert train(objective, training).steps == 1
        return
    refusal = f"optimizer={name} cannot fit penalty={penalty}"
    with pytest.raises(UserError, match=refusal):
        optimizer_for(name, penalty)
    with pytest.raises(UserError, match=refusal):
        train(objective, training)


def test_an_optimiser_may_list_its_penalties():
    optimizer = Optimizer("listed", optimizer_named("gd").steps, ("none", "ridge"), lr=0.1)
    optimizer.require(Penalty("ridge", 1.0))
    with pytest.raises(UserError, match="only for none, ridge"):
        optimizer.require(Penalty("firth"))
