import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import patients, table_of

from logitlab.analysis.fitting.splits import bootstrap, cross_validation, holdout

FRAME = patients(300).assign(bmi=np.random.default_rng(1).normal(25, 4, 300).round(2))
SCHEMES = {
    "cv": lambda table, seed: cross_validation(table, 5, seed),
    "holdout": lambda table, seed: holdout(table, 0.25, seed),
}
SEEDS = st.integers(0, 100)
PLAIN = table_of(FRAME, "ill")
GROUPED = table_of(FRAME.assign(who=np.arange(300) % 70), "ill", group="who")
COPIED = table_of(pd.concat([FRAME, FRAME[:40]]), "ill")
TIMED = FRAME.assign(who=np.arange(300) % 70, day=np.arange(300)[::-1] // 4)


@given(SEEDS)
def test_folds_are_stratified_and_test_each_row_once(seed):
    splits = cross_validation(GROUPED, 5, seed)
    assert (sum(split.test for split in splits) == 1).all()
    events = [split.test @ PLAIN.y for split in cross_validation(PLAIN, 5, seed)]
    assert max(events) - min(events) <= 1


@pytest.mark.parametrize("scheme", SCHEMES)
@given(SEEDS)
def test_subjects_and_copies_stay_on_one_side(scheme, seed):
    for split in SCHEMES[scheme](GROUPED, seed):
        who = np.arange(300) % 70
        assert not set(who[split.train > 0]) & set(who[split.test > 0])
    for split in SCHEMES[scheme](COPIED, seed):
        assert (split.test[:40] == split.test[300:]).all()


@given(SEEDS)
def test_the_bootstrap_draws_whole_subjects(seed):
    (split,) = bootstrap(GROUPED, 1, seed)
    assert (split.train[:70] == split.train[70:140]).all()
    assert split.train[:70].sum() == 70


@pytest.mark.parametrize("group", [None, "who"])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_training_never_sees_the_future(scheme, group):
    for split in SCHEMES[scheme](table_of(TIMED, "ill", time="day", group=group), 0):
        train, test = TIMED[split.train > 0], TIMED[split.test > 0]
        assert train.day.max() < test.day.min()
        assert not (group and set(train.who) & set(test.who))


def test_a_count_is_divided_among_the_folds():
    frame = pd.DataFrame({"x": [0, 0, 1, 1], "n": [10, 23, 7, 1], "y": [0, 1, 0, 1]})
    tests = np.array([s.test for s in cross_validation(table_of(frame, weight="n"), 5, 0)])
    assert list(tests.sum(axis=0)) == pytest.approx([10, 23, 7, 1])
    assert np.ptp(tests, axis=0).max() == pytest.approx(1)


def test_folds_do_not_depend_on_the_predictors_or_the_names_of_classes():
    other = table_of(
        FRAME[["dose"]].assign(ill=FRAME.ill.map({"yes": "a", "no": "b"})), "ill", positive="b"
    )
    for ours, theirs in zip(
        cross_validation(PLAIN, 5, 3), cross_validation(other, 5, 3), strict=True
    ):
        assert (ours.test == theirs.test).all()
