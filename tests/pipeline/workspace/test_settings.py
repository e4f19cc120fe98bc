import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pristine import copy_conf
from support import settings_for

from logitlab.errors import override
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.settings import Request, load_settings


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


def test_a_name_or_label_that_looks_like_a_number_keeps_its_spelling():
    words = ["data.sheet=2024_01", "data.positive=1.10", "data.exclude=[007,1e3,x 1.0,5]"]
    data = settings_for(*words, "data.missing_in.dose=[0,9.90]", "data.reference.code=01.50").data
    assert (data.sheet, data.positive) == ("2024_01", "1.10")
    assert data.exclude == ["007", "1e3", "x 1.0", "5"]
    assert (data.missing_in, data.reference) == ({"dose": ["0", "9.90"]}, {"code": "01.50"})


def test_a_config_that_was_edited_by_hand_keeps_its_spelling(tmp_path):
    copy_conf(tmp_path)
    edited = "path: a.xlsx\ntarget: on\npositive: 1.10\nsheet: 2024_01\nexclude: [007, no]\n"
    (tmp_path / "conf/data/mine.yaml").write_text(edited)
    data = load_settings(Project(tmp_path, is_clone=True), Request(["data=mine"])).data
    assert (data.target, data.positive, data.sheet) == ("on", "1.10", "2024_01")
    assert data.exclude == ["007", "no"]
