"""One row in is one row out, in the format that the output's name asks for."""

import gzip
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import patients

from logitlab.data.formats.cells import frame_cells
from logitlab.data.formats.raw_table import RawTable, ReadOptions
from logitlab.data.formats.reading import read_cells
from logitlab.data.formats.writing import table_writer
from logitlab.errors import UserError
from logitlab.scoring.model import Model
from logitlab.scoring.prediction import typed_pieces

SAVED = Path(__file__).parents[1] / "saved_models" / "1" / "mixed"


def test_scoring_drops_rows(case):
    case.fit("penalty=none")
    scored = case.predict()
    assert len(scored) == 6
    for row, probability in enumerate(case["new_probability"]):
        assert bool(scored["flags"][row]) == (probability is None)
        if probability is not None:
            assert scored.probability_1[row] == pytest.approx(probability, rel=1e-5)


def test_percent_in_csv_and_excel(case, cli):
    for training_file in ("train.csv", "train.xlsx"):
        cli.fit(case.folder / training_file, case.target, "penalty=none")
        for new_file in ("new.csv", "new.xlsx"):
            scored = cli.predict(case.folder / new_file)
            assert list(scored.probability_1) == pytest.approx(case["new_probability"], rel=1e-5)
    Path("bare.csv").write_text("utilisation,age\n0.1,30\n0.5,40\n0.9,50\n")
    assert "percent scale" in cli("predict", "bare.csv", "--output", "out.csv", status=2)
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("piece_rows", [2, 5, 20])
def test_a_refusal_does_not_depend_on_the_pieces(piece_rows):
    model = Model.load(SAVED / "model.json")
    rows = pd.read_csv(SAVED / "new.csv", dtype=str, keep_default_na=False)
    rows = rows.iloc[[0] * 20].set_axis(range(1, 21))

    def read(unreadable_rows):
        frame = rows.assign(dose=np.where(rows.index <= unreadable_rows, "pending", "5"))
        starts = range(0, len(frame), piece_rows)
        pieces = [RawTable(frame.iloc[start : start + piece_rows], "new.csv") for start in starts]
        return sum(len(typed.features) for _, typed in typed_pieces(model, pieces))

    assert read(10) == 20
    with pytest.raises(UserError, match=r'column "dose" .* in 11 rows. Row 1 has "pending"'):
        read(11)


def test_parquet_keeps_its_types_and_nulls(cli):
    cli.fit(patients(), "ill")
    table = pa.table(
        {
            "age": pa.array([40, None], pa.int16()),
            "dose": [5, 6],
            "ward": pa.array(["east", None]).dictionary_encode(),
            "id": [2**62 + 1, None],
            "seen": [date(2024, 1, 31), None],
            "stay": [timedelta(days=2), None],
            "paid": [Decimal("1.10"), None],
            "tags": [["a"], None],
            "memo": ["=1+1", ""],
        }
    )
    Path("parts").mkdir()
    pq.write_table(table, "parts/1.parquet")
    cli("predict", "parts/1.parquet", "--output", "out.parquet")
    assert pq.read_table("out.parquet", columns=table.column_names).equals(table)

    pq.write_table(table.set_column(1, "dose", [[5.5, None]]), "parts/2.parquet")
    cli("predict", "parts", "--output", "out.parquet")
    assert pq.read_table("out.parquet")["dose"].to_pylist() == [5, 6, 5.5, None]


def test_a_data_frame_is_read_as_its_parquet_file_is(tmp_path):
    frame = pd.DataFrame(
        {
            "flag": pd.array([True, None], "boolean"),
            "count": pd.array([2**62 + 1, None], "Int64"),
            "seen": pd.to_datetime(["2024-01-31 10:30", None]).tz_localize("Asia/Tokyo"),
            "stay": pd.to_timedelta([2, None], "D"),
            "ward": pd.Categorical(["east", None]),
        }
    )
    frame.to_parquet(tmp_path / "rows.parquet")
    from_file = read_cells(tmp_path / "rows.parquet", ReadOptions()).frame
    pd.testing.assert_frame_equal(frame_cells(frame).frame, from_file)
    assert from_file.stay[1] == 2 * 24 * 3600


@pytest.mark.parametrize(
    ("name", "separator"),
    [("a.tsv.csv", ","), ("my.parquet.v2.csv", ","), ("A.TSV", "\t"), ("a.csv.TSV.GZ", "\t")],
)
def test_the_end_of_the_name_gives_the_format(tmp_path, name, separator):
    path = tmp_path / name
    with table_writer(path) as write:
        write(pa.table({"=a": ["@x", None], "b": [-1.5, 2]}))
    content = gzip.decompress(path.read_bytes()) if name.endswith("GZ") else path.read_bytes()
    assert content.decode() == "'=a,b\n'@x,-1.5\n,2\n".replace(",", separator)


@pytest.mark.parametrize("name", ["x.parquet.gz", "x.parquet.bak", "x.xlsx", "csv"])
def test_another_name_is_refused_before_any_row(tmp_path, name):
    with pytest.raises(UserError, match="End its name in"), table_writer(tmp_path / name):
        pytest.fail("The writer was opened.")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("can_name_the_file", [True, False])
def test_parquet_pieces_get_types_that_hold_them_all(tmp_path, monkeypatch, can_name_the_file):
    if not can_name_the_file:
        monkeypatch.setattr("os.link", Mock(side_effect=PermissionError))
    path = tmp_path / "scored.parquet"
    with table_writer(path) as write:
        for dose, code in (1, 2**60 + 1), (2, 7), (2.5, "8"), (3, "A9"), (4, 9):
            write(pa.table({"dose": [dose], "code": [code]}))
        assert not list(tmp_path.iterdir())
    assert list(tmp_path.iterdir()) == [path]
    assert pd.read_parquet(path).to_dict("list") == {
        "dose": [1, 2, 2.5, 3, 4],
        "code": [str(2**60 + 1), "7", "8", "A9", "9"],
    }
