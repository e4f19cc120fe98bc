"""One cause gets one finding, and all remedies of a run work when they are pasted together."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from support import SAMPLES, coefficients, findings, patients, table_of

from logitlab.checks.data_quality import Suspects, missing_codes


def pasted(text):
    """Return every list setting that the text offers, apart from those that overrule a check."""
    words = shlex.split(" ".join(re.findall(r"'(?:data|features)\.[^']*'", text)))
    return list(dict.fromkeys(words))


def problems():
    return [finding for finding in findings() if finding["severity"] != "ok"]


def gives(values):
    return coefficients().estimate.to_dict() == pytest.approx(values["coef"], rel=1e-5)


def test_bureau_codes(case):
    printed = case.fit(status=2)
    (finding,) = problems()
    assert (finding["check"], finding["columns"]) == ("data_quality", ["util", "months"])
    assert '"util" has -9 in 318 rows' in printed
    assert '"months" has -9' in printed
    case.fit(*pasted(printed))
    assert not findings("data_quality", "warning")


def test_zeros_in_half_the_rows(case):
    for_glucose = pasted(case.fit(status=2))
    assert findings("data_quality", "warning")[0]["columns"] == ["insulin"]
    for_insulin = pasted(case.fit(*for_glucose))
    case.fit(*for_glucose, *for_insulin, "features.missing=drop")
    assert gives(case["complete_case"])
    case.fit("data.exclude=[glucose]")  # Then only the risk of the rows with 0 shows the fault.
    assert findings("data_quality", "warning")[0]["columns"] == ["insulin"]


def test_real_zero_at_the_end_of_a_scale(case):
    case.fit()
    assert case.gives()
    assert not findings("data_quality", "warning")


def test_sound_columns_refused(case):
    case.fit()
    assert list(coefficients().index[1:5]) == ["scholarship", "price", "ID_score", "visits_per_id"]
    assert not problems()


def test_two_leaks_two_remedies(case):
    printed = case.fit(status=2)
    assert [finding["check"] for finding in problems()] == ["leakage"]
    case.fit(*pasted(printed))
    assert case.gives()
    case.fit("data.exclude=[status]", "data.exclude=[loss]")
    assert case.gives()


def test_near_leak_through_gaps(case):
    case.fit()
    (finding,) = problems()
    assert (finding["check"], finding["columns"]) == ("leakage", ["courier"])
    remedies = pasted(finding["remedy"])
    assert remedies == ["data.exclude=[courier]", "features.missing_indicators=[courier]"]
    case.fit(*remedies)
    assert gives(case["without_courier"])
    case.fit(remedies[1])
    assert pasted(findings("leakage", "warning")[0]["remedy"]) == remedies[:1]


def test_few_gaps_switch_off_linearity(case, cli):
    case.fit()
    assert findings("linearity", "warning")[0]["columns"] == ["pain_type"]
    frame = pd.read_csv(case.folder / "train.csv")
    rarest = frame.finding.value_counts().idxmin()
    frame.loc[frame.index[frame.finding == rarest][1:], "lab1"] = np.nan
    cli.fit(frame, "finding")
    for check in ("linearity", "relevance"):
        assert f'only 1 of the 5 rows of class "{rarest}"' in findings(check)[0]["message"]


def test_dropped_rows_empty_a_level(case):
    case.fit("features.missing=drop")
    (finding,) = findings("data_quality", "warning")
    assert 'all of site=south. So "site" is constant' in finding["message"]
    assert gives(case["complete_case"])


def test_a_level_that_many_columns_share_gets_one_finding(cli):
    frame = patients(600)
    for number in range(6):
        bands = np.random.default_rng(number).choice(["high", "low"], 600)
        frame[f"band{number}"] = np.where(frame.index < 90, "no_hit", bands)
    cli.fit(frame, "ill")
    (finding,) = findings("multicollinearity", "warning")
    assert len(finding["values"]["aliases"]) == 5


@pytest.mark.parametrize(("penalty", "advised"), [("auto", False), ("firth", True)])
def test_no_remedy_advises_the_penalty_in_force(cli, penalty, advised):
    frame = pd.read_csv(SAMPLES / "breast_cancer.csv")
    frame = frame[[*frame.columns.drop("diagnosis")[:8], "diagnosis"]][::5]
    printed = cli.fit(frame, "diagnosis", f"penalty={penalty}")
    assert findings("sample_size", "warning")
    assert ("penalty=ridge" in printed) == advised


@pytest.mark.parametrize("key", ["missing_in", "zero_in"])
@pytest.mark.parametrize("order", [1, -1])
def test_both_forms_of_a_list_by_column_add_up(cli, key, order):
    frame = patients(300)
    for seed, name in enumerate(["cigars", "pipes a day"]):
        frame[name] = np.random.default_rng(seed).integers(1, 30, 300).astype(str)
        frame.loc[seed::5, name] = "none"
    remedies = [f"data.{key}.cigars=[none]", f'data.{key}=["pipes a day=none"]']
    cli.fit(frame, "ill", *remedies[::order])
    assert {"cigars", "pipes a day"} <= set(coefficients().index)


@pytest.mark.parametrize(
    ("name", "values", "code", "severity"),
    [
        ("schooling", range(8, 17), 99, "warning"),
        ("signal", range(-70, -40), 999, "warning"),
        ("glucose_2h", range(80, 160), 0, "warning"),
        ("delay", [*range(-8, 0)] * 20 + [*range(100)], None, None),
    ],
)
def test_codes_are_told_from_real_values(name, values, code, severity):
    frame = patients(2000)
    frame[name] = np.random.default_rng(0).choice(values, 2000)
    if severity:
        frame.loc[::10, name] = code
    suspects = missing_codes(table_of(frame, "ill")).get(name)
    assert suspects == (severity and Suspects([code], severity))
