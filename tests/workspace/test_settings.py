import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import settings_for

from logitlab.errors import override


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        ("optimizer.lrr=1", 'Did you mean "optimizer.lr"?'),
        ("+optimizer.lrr=1", 'Did you mean "optimizer.lr"?'),
        ("optimizer=newtn", 'Did you mean "newton"?'),
        ("optimizer.lr=-1", "optimizer.lr cannot be -1"),
        ("optimizer.epochs=many", "optimizer.epochs cannot be 'many'"),
        ("decision.threshold=1.5", "less than 1"),
        ("data.positive=>50K", """as in 'data.positive=">50K"'."""),
        ("optimizer.lr=0.1,1", "logitlab sweep"),
        ("checks.accept=[lekage]", 'Did you mean "leakage"?'),
        ("inference.errors=clustered", "data.group"),
        ("data.exclude=[mean_radus]", 'Did you mean "mean_radius"?'),
        ("features.splines=[nothing]", "features.splines cannot use"),
        ("data.path=nowhere.csv", "no file nowhere.csv"),
    ],
)
def test_a_bad_setting_is_refused_with_advice(cli, setting, advice):
    assert advice in cli("run", setting, status=2)


def test_labels_stay_text_and_a_reference_needs_no_plus():
    data = settings_for("data.positive=1", "data.missing=[-999]", "data.reference.race=white").data
    assert (data.positive, data.missing, data.reference) == ("1", ["-999"], {"race": "white"})


@given(st.lists(st.text("aâ1 0.,>=$'\"\\{}[]:-e", min_size=1), min_size=1, max_size=3))
def test_a_printed_override_survives_the_shell_and_hydra(names):
    (word,) = shlex.split(override("data.exclude", names))
    assert settings_for(word).data.exclude == names
