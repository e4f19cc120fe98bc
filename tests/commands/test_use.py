import shlex
import shutil

import pytest
from pristine import template
from support import ROOT, patients

from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.settings import Request, composed


@pytest.fixture
def stored(cli, tmp_path):
    """The settings that `conf/` gives, in a copy of the project."""
    shutil.copytree(template() / "conf", tmp_path / "conf")
    shutil.copy(ROOT / "dvc.yaml", tmp_path)
    (tmp_path / "data").mkdir()
    return lambda: Request().settings(composed(Project.find(), Request()))


def test_odd_names_and_labels_survive_yaml_and_hydra(cli, stored, tmp_path):
    frame = patients().rename(columns={"ill": "on", "ward": "${côté}: #1"}).replace("yes", ">50K")
    frame.assign(who=[f"P{i}" for i in range(400)]).to_csv("2024 été.csv", index=False)
    cli(
        "use",
        "2024 été.csv",
        "--target",
        "on",
        "penalty=none",
        'data.reference=["\\${côté}: #1=west"]',
    )
    data = stored().data
    assert (data.path, data.target, data.positive) == ("data/2024 été.csv", "on", ">50K")
    assert (data.categorical, data.reference) == (["${côté}: #1"], {"${côté}: #1": "west"})
    assert stored().penalty.name == "none"
    assert "who: an identifier" in (tmp_path / "conf/data/data_2024_ete.yaml").read_text("utf-8")
    cli("run", "tracking.enabled=false", "validation=none")


def test_a_printed_remedy_can_be_stored(cli, stored):
    patients().assign(dose=lambda frame: frame.dose.abs().mask(frame.age > 75, -999)).to_csv(
        "a.csv"
    )
    cli("use", "a.csv", "--target", "ill")
    remedy = cli.paste(cli("run", status=2), "data.missing_in.dose")
    cli("use", remedy, *shlex.split("optimizer=gd optimizer.lr=0.5 decision.threshold=0.3 seed=7"))
    settings = stored()
    assert (settings.data.missing_in, settings.optimizer.lr) == ({"dose": ["-999"]}, 0.5)
    assert (settings.decision.threshold, settings.seed) == (0.3, 7)


def test_nothing_of_the_users_is_overwritten(cli, stored, tmp_path):
    for seed in (0, 1):
        patients(seed=seed).to_csv("a.csv", index=False)
        cli("use", "a.csv", "--target", "ill")
    assert sorted(path.name for path in (tmp_path / "data").iterdir()) == ["a.csv", "a_2.csv"]
    before = stored()
    cli("use", "a.csv", "--target", "nothing", status=2)
    assert stored() == before


def test_a_setting_that_a_preset_overrules_is_not_stored_in_silence(cli, stored):
    cli("use", "preset=diagnosis")
    assert "conf/preset" in cli("use", "decision.recall=0.5", status=2)


def month(seed):
    return patients(seed=seed).assign(day=range(400), leak=lambda frame: frame.age % 7)


@pytest.fixture
def january(cli, stored):
    month(0).to_csv("january.csv", index=False)
    cli("use", "january.csv", "--target", "ill", "data.time=day")
    cli("use", "data.exclude=[leak]", "data.reference.ward=west", "data.positive=no")
    return stored().data


@pytest.mark.parametrize("target", [[], ["--target", "ill"]])
def test_a_refresh_keeps_the_settings_and_says_what_differs(cli, stored, january, target):
    assert "Nothing" in cli("use", "january.csv", *target)
    assert stored().data == january
    february = month(1)[:350].drop(columns="dose").assign(pulse=lambda frame: frame.age / 3)
    february.replace("north", "south").to_csv("february.csv", index=False)
    cli("use", "data=penguins")
    printed = " ".join(cli("use", "february.csv", *target).split())
    assert stored().data == january.model_copy(update={"path": "data/february.csv"})
    for change in ("350 rows", 'New columns: "pulse"', 'gone: "dose"', 'new levels: "south"'):
        assert change in printed


def test_a_refresh_stops_when_an_excluded_column_may_have_a_new_name(cli, stored, january):
    month(1).rename(columns={"leak": "outcome_code"}).to_csv("february.csv", index=False)
    printed = cli("use", "february.csv", status=2)
    assert stored().data == january
    cli("use", "february.csv", "data.exclude=[outcome_code]")
    assert "'data.exclude=[outcome_code]'" in printed
    assert (stored().data.exclude, stored().data.time) == (["outcome_code"], "day")


def test_a_refresh_lets_go_of_columns_that_are_gone(cli, stored, january):
    month(1).drop(columns=["leak", "ward"]).to_csv("february.csv", index=False)
    cli("use", "february.csv")
    data = stored().data
    assert (data.exclude, data.categorical, data.reference, data.time) == ([], [], {}, "day")


def test_other_data_with_the_same_target_gets_its_own_config(cli, stored, january):
    patients().rename(columns=str.upper).add_suffix("_2").rename(columns={"ILL_2": "ill"}).to_csv(
        "other.csv", index=False
    )
    assert "--target" in cli("use", "other.csv", status=2)
    assert "config of its own" in cli("use", "other.csv", "--target", "ill")
    assert stored().data.exclude == []
    cli("use", "january.csv", "--target", "ill", "data=blank")
    assert stored().data.exclude == []


def test_settings_that_name_columns_stay_with_their_data(cli, stored, january, tmp_path):
    (tmp_path / "f.py").write_text("def old(rows):\n    return rows.age > 60\n")
    config = tmp_path / "conf/config.yaml"
    config.write_text(config.read_text().replace("splines: []", "splines: [age]"))
    assert stored().features.splines == ["age"]
    words = ["features.file=f.py", "features.derived=[old]", "features.splines=[dose]"]
    assert "conf/columns/january.yaml" in cli("use", *words, "report.per.age=10")
    cli("use", "evaluation.by=[ward]", "features.knots=3")
    first = stored()
    assert (first.features.derived, first.features.splines) == (["old"], ["dose"])
    assert (first.report.per, first.evaluation.by) == ({"age": 10}, ["ward"])

    patients().add_suffix("_2").to_csv("other.csv", index=False)
    cli("use", "other.csv", "--target", "ill_2", "features.splines=[age_2]")
    features = stored().features
    assert (features.derived, features.splines, features.knots) == ([], ["age_2"], 3)
    cli("run", "tracking.enabled=false", "validation=none")
    cli("use", "january.csv", "--target", "ill")
    assert stored() == first
    cli("use", "january.csv", "--target", "ill", "data=blank")
    assert (stored().features.derived, stored().features.splines) == ([], [])
