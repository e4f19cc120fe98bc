"""What a file declares wins over a guess, and its values are read as it stores them."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from case_files import Case
from support import coefficients, defaults, patients

from logitlab.data.formats.raw_table import ReadOptions
from logitlab.data.formats.reading import read_cells
from logitlab.data.labels import as_labels
from logitlab.data.loading import read_table

GRADES = ["low", "medium", "high"]
CODES = pd.DataFrame({"grade": np.arange(60) % 3, "y": np.arange(60) % 4 > 0}).astype(int)


def schema_of(path, **data):
    return read_table(path, defaults().data.model_copy(update=data), "impute").schema


def test_labelled_codes_lose_their_order(case, cli):
    cli.fit(case.folder / "train.sav", case.target, "penalty=none")
    assert case.gives()
    assert case.gives("se", "se")


@pytest.mark.parametrize("grades", [GRADES, ["14 days", "7 days", "1 days"]])
@pytest.mark.parametrize("kind", ["sav", "dta", "parquet", "arff"])
def test_levels_keep_their_declared_order(kind, grades, tmp_path):
    path = tmp_path / f"a.{kind}"
    labels = {"grade": grades, "y": ["stayed", "left"]}
    words = pd.DataFrame(
        {name: pd.Categorical.from_codes(CODES[name], labels[name], True) for name in labels}
    )
    if kind == "parquet":
        words.to_parquet(path)
    elif kind == "arff":
        head = f"@attribute grade {{{repr(grades)[1:-1]}}}\n@attribute y {{stayed,left}}\n@data\n"
        path.write_text(head + words.to_csv(header=False, index=False))
    else:
        by_code = {name: dict(reversed(list(enumerate(labels[name])))) for name in labels}
        getattr(pyreadstat, f"write_{kind}")(CODES, path, variable_value_labels=by_code)
    schema = schema_of(path)
    assert schema.columns[0].levels == grades
    # ARFF has no codes, so there the rarer class is the event.
    assert schema.classes[1] == ("stayed" if kind == "arff" else "left")
    assert schema_of(path, positive="stayed").classes[1] == "stayed"


def test_a_duration_may_be_longer_than_a_day(tmp_path, monkeypatch):
    monkeypatch.setattr("logitlab.data.formats.statistics_files.rows_at_a_time", lambda width: 1)
    seconds = np.arange(25) * 10_000.0
    frame = pd.DataFrame({"stay": seconds, "wait": seconds})
    formats = {"stay": "TIME10", "wait": "DTIME11"}
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_format=formats)
    assert read_cells(tmp_path / "a.sav", ReadOptions()).frame.to_dict("list") == frame.to_dict(
        "list"
    )


@pytest.mark.parametrize("kind", ["dta", "parquet"])
def test_a_32_bit_level_is_spelt_as_in_a_csv_file(kind, cli):
    rows = patients(90).assign(dose=np.resize([0.1, 0.2, 0.3, 99.9], 90))
    narrow = rows.astype({"dose": "float32"})
    narrow.to_stata("a.dta", write_index=False) if kind == "dta" else narrow.to_parquet("a.parquet")
    cli.fit(f"a.{kind}", "ill", "data.categorical=[dose]")
    assert "dose=0.2" in coefficients().index
    assert set(cli.predict(rows)["flags"]) == {""}
    cli.fit(f"a.{kind}", "ill", "data.missing=[99.9]")
    assert cli.predict(f"a.{kind}")["flags"][3] == "imputed: dose"


def test_a_stored_level_with_widened_digits_is_still_known():
    cells = pd.Series(np.float32([0.2]))
    assert list(as_labels(cells, ["0.20000000298023224"], [])) == ["0.20000000298023224"]


@pytest.mark.parametrize("form", ["as it is", "semicolons", "no identifier", "workbook"])
def test_surveymonkey_grid_export(cli, form):
    case = Case(cli, "surveymonkey-grid-export")
    grid = pd.read_csv(case.folder / "train.csv", header=None, dtype=str)
    path = "a.xlsx" if form == "workbook" else "a.csv"
    if form == "workbook":
        grid.to_excel(path, header=False, index=False)
    else:
        grid = grid.iloc[:, 1:] if form == "no identifier" else grid
        grid.to_csv(path, header=False, index=False, sep=";" if form == "semicolons" else ",")
    cli.fit(path, case.target, "penalty=none", "features.missing=drop")
    assert coefficients().index[1] == "Which do you drink? - Tea=Tea"
    assert list(coefficients().estimate) == pytest.approx(list(case["coef"].values()), rel=1e-5)
    assert list(coefficients().se) == pytest.approx(list(case["se"].values()), rel=1e-5)
    odds_ratio = pd.read_csv("results/odds_ratios.csv").set_index("term").odds_ratio
    ticked = odds_ratio["Which do you drink? - Tea=Tea"]
    assert ticked == pytest.approx(np.exp(case["coef"]["drinks_Tea"]))
    scored = cli.predict(path)
    assert set(scored["flags"]) == {""}
    assert scored.probability_Yes.mean() == pytest.approx((grid.iloc[2:, -1] == "Yes").mean())
