"""Parquet folders, the files of statistics programs, and images keep what they store."""

import pickle
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from PIL import Image

from logitlab.data.formats.raw_table import ReadOptions
from logitlab.data.formats.reading import read_cells, read_part, table_parts
from logitlab.errors import UserError


def read(path, **options):
    return read_cells(path, ReadOptions(**options))


def write_part(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def test_a_parquet_folder_is_one_table_whole_or_file_by_file(tmp_path):
    write_part(tmp_path / "year=2023/site=007/0.parquet", dose=[1, 2], ward=[None, None])
    write_part(tmp_path / "year=2024/site=a%20b/000000_0", ward=["east"], dose=[2.5])
    write_part(tmp_path / "year=2024/site=c/empty.parquet", dose=pa.array([], pa.int8()))
    write_part(tmp_path / "year=2025/site=__HIVE_DEFAULT_PARTITION__/0.pq", dose=[3], ward=["w"])
    write_part(tmp_path / "_temporary/0.parquet", dose=[9], ward=["draft"])
    (tmp_path / "_SUCCESS").touch()
    cells = read(tmp_path, for_scoring=True)
    assert cells.stored.to_pydict() == {
        "dose": [1, 2, 2.5, 3],
        "ward": [None, None, "east", "w"],
        "year": [2023, 2023, 2024, 2025],
        "site": ["007", "007", "a b", None],
    }
    assert list(cells.frame.index) == [1, 2, 3, 4]
    parts = pickle.loads(pickle.dumps(table_parts(tmp_path, ReadOptions())))
    frames = [piece.frame for part in parts for piece in read_part(part, ReadOptions())]
    assert pd.concat(frames).to_dict("list") == cells.frame.to_dict("list")


def test_a_stored_index_is_no_predictor(tmp_path):
    frame = pd.DataFrame({"id": [5, 3, 9], "dose": [1, 2, 3]}, index=[7, 2, 4])
    frame.set_index("id", append=True).to_parquet(tmp_path / "a.parquet")
    assert list(read(tmp_path).frame) == ["dose"]
    assert list(read(tmp_path, wanted=("id",)).frame) == ["dose", "id"]
    assert list(read(tmp_path, for_scoring=True).frame) == ["dose", "id"]


def test_parquet_types_become_numbers_or_text(tmp_path):
    for unit, ticks in {"s": 90, "ns": 90 * 10**9}.items():
        write_part(
            tmp_path / "a.parquet",
            stay=pa.array([ticks], pa.duration(unit)),
            price=[Decimal("1.234")],
            level=pa.array([7]).dictionary_encode(),
            day=[date(2024, 2, 1)],
            flag=[True],
        )
        assert list(read(tmp_path).frame.iloc[0]) == [90, 1.234, 7, "2024-02-01", "true"]


def test_numbers_beside_text_stay_numbers(tmp_path):
    write_part(tmp_path / "1.parquet", dose=[1.234, None], ill=["yes", "no"])
    (tmp_path / "2.csv").write_text("dose,ill\n2.5,no\n")
    assert list(read(tmp_path).frame.dose) == [1.234, "", "2.5"]


LABELS = {"sex": {1: "man", 2: "woman"}, "pain": {1: "none", 5: "worst"}}


@pytest.mark.parametrize("kind", ["sav", "dta"])
def test_labels_are_read_for_categories_and_not_for_scales(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("logitlab.data.formats.statistics_files.rows_at_a_time", lambda width: 1)
    path = tmp_path / f"a.{kind}"
    write = getattr(pyreadstat, f"write_{kind}")
    frame = pd.DataFrame({"sex": [1, 2] * 10, "pain": [1] * 19 + [3], "day": date(2024, 2, 1)})
    write(frame, path, variable_value_labels=LABELS)
    cells = read(path)
    assert list(cells.frame.sex) == ["man", "woman"] * 10
    assert list(cells.frame.pain) == list(frame.pain)
    assert set(cells.frame.day) == {"2024-02-01"}
    assert '"pain" has labels for only some values' in cells.notes[0]

    # In these rows the scale looks fully labelled, and the category does not.
    write(pd.DataFrame({"sex": [2, 3], "pain": [1, 5]}), path, variable_value_labels=LABELS)
    scored = read(path, wanted=("sex", "pain"), levels={"sex": ["man", "woman"]})
    assert scored.frame.to_dict("list") == {"sex": ["woman", "3"], "pain": [1, 5]}
    assert list(read(path, wanted=("sex",), levels={"sex": ["1", "2"]}).frame.sex) == [2, 3]


def test_declared_missing_values_are_gaps(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"age": [40, 999]}), tmp_path / "a.sav", missing_ranges={"age": [999]}
    )
    pyreadstat.write_dta(
        pd.DataFrame({"age": [40, "a"]}), tmp_path / "a.dta", missing_user_values={"age": ["a"]}
    )
    pyreadstat.write_xport(pd.DataFrame({"age": [40, np.nan]}), tmp_path / "a.xpt")
    for name in ("a.sav", "a.dta", "a.xpt"):
        np.testing.assert_array_equal(read(tmp_path / name).frame.age, [40, np.nan])


@pytest.mark.parametrize("name", ["a.dta", "a.sav", "a.por", "a.sas7bdat", "a.xpt"])
def test_a_damaged_statistics_file_is_refused(name, tmp_path):
    (tmp_path / name).write_text("age,ill\n1,yes\n")
    with pytest.raises(UserError, match=f"{name} cannot be read"):
        read(tmp_path / name)


SHADES = np.array([[0, 51], [102, 204]])


def test_a_linked_class_folder_is_read_once(tmp_path):
    for folder in ("pictures/cat", "elsewhere"):
        (tmp_path / folder).mkdir(parents=True)
        Image.fromarray(SHADES.astype(np.uint8)).save(tmp_path / folder / "1.png")
    (tmp_path / "pictures/dog").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/loop").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "pictures/above").symlink_to(tmp_path)
    assert list(read(tmp_path / "pictures").frame.file) == ["cat/1.png", "dog/1.png"]


@pytest.mark.parametrize(
    ("dtype", "white"),
    [("float32", 1), ("float32", 255), ("uint16", 65535), ("int32", 255), ("int32", 2**24 - 1)],
)
def test_a_deep_image_keeps_its_shades(dtype, white, tmp_path):
    Image.fromarray((SHADES * white / 255).astype(dtype)).save(tmp_path / "a.tif")
    pixels = read(tmp_path).frame.filter(like="pixel").iloc[0]
    assert list(pixels) == pytest.approx(SHADES.ravel(), abs=1e-3)
