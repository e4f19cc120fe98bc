"""A guess needs evidence in the data, and what training decides holds in scoring."""

import numpy as np
import pandas as pd
import pytest
from support import coefficients, defaults, findings, patients, table_of

from logitlab.data.formats.raw_table import Percent, RawTable
from logitlab.data.loading import table_from
from logitlab.data.parse import parse_outcomes, parse_predictors
from logitlab.errors import UserError

ROWS = 200
BASE = patients(ROWS)[["dose", "ill"]].rename(columns={"ill": "y"})
VARIED = np.random.default_rng(1).integers(40, 99, ROWS)


def cycle(*values):
    return np.resize(np.array(values, object), ROWS)


def every(step, odd, usual="{}"):
    """Write the varied numbers in the usual form, and every few of them in the odd one."""
    return [(usual if row % step else odd).format(value) for row, value in enumerate(VARIED)]


def typed(values, name="x", **data):
    return table_of(BASE.assign(**{name: values}), **data)


def scored(table, values):
    """Type new cells of the column x, and return its values and its unreadable cells."""
    frame = pd.DataFrame({"x": values}).assign(dose="1")
    result = parse_predictors(table.schema, RawTable(frame, "new"))
    return result.features.x.tolist(), list(result.strays.get("x", []))


def test_one_typo_rescales_column(case):
    case.fit()
    assert case.gives()
    scores = case.predict()
    assert list(scores.probability_1[:2]) == pytest.approx(case["new_probability"][:2])
    assert ["unreadable" in flags for flags in scores["flags"]] == [False, False, True]
    frame = pd.read_csv(case.folder / "train.csv", dtype=str)
    frame.loc[7, "income"] = "45,00"
    assert table_of(frame).read_log.strays["income"].rows == {"45,00": [8]}


def test_decimal_mark_forgotten(case, cli):
    cli.fit(case.folder / "train.tsv", "y", "data.decimal=comma")
    scores = cli.predict(case.folder / "new.tsv")
    assert list(scores.probability_1) == pytest.approx(case["new_probability"])


def test_dates_read_two_ways(case):
    with pytest.raises(UserError, match="two-digit years"):
        table_of(pd.read_csv(case.folder / "short.csv"), features=["born"])
    case.fit("data.features=[born]")
    assert case.gives()
    scores = case.predict()
    assert scores.probability_1[0] == pytest.approx(case["new_probability"][0])
    assert "unreadable" in scores["flags"][1]


def test_magnitude_suffix(case):
    with pytest.raises(UserError, match='"income" has both "57k" and "54000"'):
        table_of(pd.read_csv(case.folder / "train.csv"))


def test_case_is_the_meaning(case):
    case.fit()
    assert case.gives()


def test_measurements_taken_for_codes(case):
    case.fit()
    assert case.gives()


def test_below_detection_limit(case):
    case.fit()
    assert any("114 cells hold a bound" in finding["message"] for finding in findings())
    assert coefficients().estimate.to_dict() == pytest.approx(case["at_limit"]["coef"], rel=1e-5)
    bound, limit, higher = case.predict().probability_1
    assert bound == limit < higher


def test_months_among_years(case):
    assert 'column "age" has both' in case.fit(status=2)


def test_none_means_zero(case, cli):
    printed = case.fit(status=2)
    rows = pd.read_csv(case.folder / "train.csv")
    for setting, cell in ("data.missing_in.[^=]+", ""), ("data.zero_in.[^=]+", "0"):
        cli.fit(rows.replace("none", cell), "y")
        expected = cli.predict(rows.replace("none", cell)).probability_1
        case.fit(cli.paste(printed, setting))
        assert list(cli.predict(rows).probability_1) == pytest.approx(list(expected))


@pytest.mark.parametrize("word", ["-", "None", "nil", "$ -"])
def test_a_word_for_zero_or_a_gap_is_asked_about(word):
    values = np.where(np.arange(ROWS) % 3, word, (VARIED - 39).astype(str))
    with pytest.raises(UserError, match=r"data\.zero_in"):
        typed(values, "net pay")
    assert (typed(values, zero_in={"x": [word]}).features.x == 0).sum() == (values == word).sum()


def test_a_dash_is_a_gap_beside_zeros_or_far_from_zero():
    for values in every(10, "-"), cycle("0", "1", "2", "-"):
        assert typed(values).features.x.isna().sum() == list(values).count("-")


def test_multi_select_read_as_decimal(case, cli):
    case.fit("penalty=none")
    expected = case["as_category"]["coef"]
    assert coefficients().estimate.to_dict() == pytest.approx(expected, rel=1e-5)
    pd.read_csv(case.folder / "train.csv").to_csv("a.csv", sep=";", index=False)
    assert "a list of options" in cli.fit("a.csv", case.target, status=2)


def test_lists_of_options_do_not_show_the_decimal_mark():
    frame = pd.DataFrame({"used": cycle("1", "2", "1,2"), "pay": every(1, "{},500"), "y": BASE.y})
    assert table_of(frame).features.pay.min() > 40_000


def test_one_is_no_two_is_yes(case):
    case.fit()
    assert case.gives()


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("x", every(10, "V45", "250.{}"), "category"),
        ("x", every(10, "12E3", "{}00"), "category"),
        ("x", every(10, "038.9", "4{}.1"), "category"),
        ("x", every(ROWS, "07"), "number"),
        ("x", every(3, "{} kg"), "number"),
        ("x", every(3, "{} mmHg"), "number"),
        ("x", cycle("1", "2", "3", "3,1", "1,2,3"), "category"),
        ("x", cycle("1", "1,5", "2,5", "5"), "number"),
        ("x", cycle("1", "1,3", "2,3", "3", "3,3"), "number"),
        ("x", every(10, ">98"), "number"),
        ("x", cycle("0", "1", "2", ">3"), "category"),
        ("x", cycle("1", "2", "3 or more"), "category"),
        ("x", cycle("0", "5 mg", "10 mg"), "number"),
        ("x", cycle("1:40", "1:80", "1:160"), "category"),
        ("x", cycle("5'10\"", "6'1\""), "category"),
        ("x", cycle("0", "1-2", "3-5"), "category"),
        ("x", [f"{row // 60}:{row % 60:02}" for row in range(ROWS)], "a time"),
        ("x", np.random.default_rng(0).permutation(ROWS), "a row number"),
        ("column_4", ["spilt", *[""] * (ROWS - 1)], "unnamed and nearly empty"),
    ],
)
def test_cells_that_look_like_numbers(name, values, kind):
    table = typed(values, name)
    kinds = {column.name: column.kind for column in table.schema.columns} | table.read_log.set_aside
    assert kinds[name] == kind


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (every(2, "1.{}M", "{}k"), "has both"),
        (every(4, "${}k", "${},000"), "has both"),
        (every(2, "1{} lb", "{} kg"), "has both"),
        (every(4, "1{} lb"), "has both"),
        (every(2, "{}%", "0.{}"), "has both"),
        (every(4, "5'10\"", "1{}"), "has both"),
        (cycle("62k", "70k", *range(50000, 65000, 1000)), "has both"),
        (every(4, "1:30"), "has both"),
        (every(ROWS, "50 weeks"), "has both"),
        (cycle("6 Monate", "9 Monate", *range(1, 18)), "has both"),
        (cycle("1 mes", *(f"{n} meses" for n in range(2, 12)), *range(1, 18)), "has both"),
        (every(4, "3-5"), "has both"),
        (every(4, "<LOD"), "data.missing_in.x"),
        (every(10, "07"), "data.numeric"),
    ],
)
def test_two_plausible_readings_stop_the_run(values, words):
    with pytest.raises(UserError, match=words):
        typed(values)
    assert typed(values, categorical=["x"]).schema.columns[-1].kind == "category"


def test_scoring_reads_only_the_forms_that_training_showed():
    values, strays = scored(typed(every(5, "<40")), ["<40", "≤ 3", "<80", ">90"])
    assert (values[:2], strays) == ([40, 3], ["<80", ">90"])
    assert scored(typed(every(1, "{}k")), ["62k", "56000"])[1] == ["56000"]


def test_codes_keep_their_final_zeros_and_genotypes_their_case():
    codes = typed(cycle("250.00", "250.0", "038.9", "V45"))
    assert codes.schema.columns[-1].levels == ["038.9", "250.0", "250.00", "V45"]
    assert scored(typed(cycle("AA", "Aa", "aa")), ["aa", "Aa "])[0] == ["aa", "Aa"]
    assert len(typed(cycle("Male", "male", "MALE", "female")).schema.columns[-1].levels) == 2


@pytest.mark.parametrize(
    ("denial", "claim"),
    [
        ("N", "Y"),
        ("negative", "positive"),
        ("absent", "present"),
        ("control", "case"),
        ("alive", "dead"),
        ("Unchecked", "Checked"),
        ("not admitted", "admitted"),
        ("no disease", "disease"),
        ("nonsmoker", "smoker"),
        ("NotChurned", "Churned"),
        ("Non_Default", "default"),
        ("did not respond", "responded"),
        ("didn't buy", "bought"),
        ("loan not repaid", "loan repaid"),
        ("unemployed", "employed"),
        ("ineligible", "eligible"),
        ("without pain", "with pain"),
        ("disease-free", "disease"),
        ("No recurrence events", "recurrence-events"),
        ("HIV negative", "HIV positive"),
        ("ER-", "ER+"),
        ("healthy", "not healthy"),
        ("nein", "ja"),
        ("нет", "да"),
        ("-1", "1"),
    ],
)
def test_meaning_chooses_the_event_and_the_reference(denial, claim):
    labels = cycle(claim, claim, denial)
    schema = table_of(BASE.assign(x=labels, y=labels), categorical=["x"]).schema
    assert schema.classes == [denial, claim]
    assert (schema.columns[-1].reference or schema.columns[-1].levels[0]) == denial


@pytest.mark.parametrize(("common", "rare"), [("1", "2"), ("2", "1"), ("N", "S"), ("b", "a")])
def test_the_rarer_class_is_the_event_where_meaning_is_silent(common, rare):
    assert table_of(BASE.assign(y=cycle(common, common, rare))).schema.classes == [common, rare]


def test_true_is_one_and_false_is_zero():
    assert scored(typed(cycle(0, 1)), ["TRUE", "false"]) == ([1, 0], [])
    assert scored(typed(cycle("TRUE", "FALSE")), [1.0, 0.0])[0] == ["TRUE", "FALSE"]
    assert scored(typed(VARIED), ["TRUE"])[1] == ["TRUE"]
    for known, new in [(("0", "1"), ["True", "False"]), (("FALSE", "TRUE", "1"), [1, 0])]:
        schema = table_of(BASE.assign(y=cycle(*known))).schema
        assert list(parse_outcomes(schema, RawTable(pd.DataFrame({"y": new}), "new"))) == [1, 0]


def test_codes_for_missing_apply_to_their_own_column_in_training_and_scoring():
    frame = BASE.assign(x=cycle(0, 5, 7), count=cycle(0, 1, 2), ward=cycle("a", "b", "9"))
    table = table_of(frame, missing_in={"X": ["0"], "ward": ["9"]})
    assert table.schema.missing_in == {"x": ["0"], "ward": ["9"]}
    assert table.features.isna().sum().to_dict() == {"dose": 0, "x": 67, "count": 0, "ward": 66}
    new = pd.DataFrame({"dose": [0.0], "x": ["0.0"], "count": [0], "ward": [9]})
    gaps = parse_predictors(table.schema, RawTable(new, "new")).features.isna()
    assert gaps.iloc[0].tolist() == [False, True, False, True]


def test_stored_numbers_have_no_decimal_mark_and_percentages_are_as_shown():
    mixed = pd.Series([1.234, "1.234", Percent(0.07), ""], dtype=object)
    assert scored(typed(every(1, "1.2{},5")), mixed)[0][:3] == [1.234, 1234, 0.07]
    in_text = typed(every(1, "{}%"))
    assert scored(in_text, pd.Series([Percent(0.07), "7%"], dtype=object)) == ([7, 7], [])
    percentages = pd.Series([Percent(value / 100) for value in VARIED], dtype=object)
    workbook = RawTable(BASE.astype(str).assign(x=percentages), "book")
    in_workbook = table_from(workbook, defaults().data, "impute")
    assert in_workbook.schema == in_text.schema
    assert list(in_workbook.features.x) == list(VARIED)


def test_the_users_numbers_are_not_pixels():
    pixels = {f"pixel{number}": np.roll(VARIED, number) for number in range(16)}
    columns = table_of(BASE.assign(**pixels), numeric=["dose"]).schema.columns
    assert [column.kind for column in columns[:2]] == ["number", "pixel"]


@pytest.mark.parametrize("wanted", ["zzz", "Ann Le"])
def test_a_message_offers_no_rare_value(wanted):
    with pytest.raises(UserError, match="east") as error:
        typed(["Ann Lee", *cycle("east", "west")[1:]], reference={"x": wanted})
    assert "Ann Lee" not in str(error.value)
