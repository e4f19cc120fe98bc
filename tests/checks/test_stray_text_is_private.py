"""A stray cell may be a name. The terminal quotes it, and nothing that is kept does."""

from pathlib import Path

import pytest
from support import findings, patients

NAME = "Jane Roe"


def with_name_in(column, rows):
    frame = patients(200).assign(visits=1).astype({column: object})
    frame.loc[rows, column] = NAME
    return frame


def files_with_the_name(*patterns):
    files = [path for pattern in patterns for path in Path().glob(pattern) if path.is_file()]
    assert files
    return [path for path in files if NAME.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("column", "check", "rows", "status"),
    [
        ("age", "data_quality", [6, 8], 2),
        ("age", "data_quality", range(6, 60, 2), 0),
        ("ill", "target", [6, 8], 2),
    ],
)
def test_a_run_stores_the_rows_and_not_the_text(cli, column, check, rows, status):
    frame = with_name_in(column, list(rows))
    frame.loc[100:110, "age"] = -999 if status else 50  # The remedy for a code lists text too.
    assert NAME in cli.fit(frame, "ill", status=status)
    assert not files_with_the_name("results/*")
    finding = findings(check, "error" if status else "warning")[0]
    assert (finding["columns"], finding["values"]["rows"][:2]) == ([column], [7, 9])


def test_a_name_beside_one_number_is_not_taken_for_a_unit(cli):
    frame = with_name_in("age", [])
    frame.loc[6, "age"] = f"50 {NAME}"
    assert f'"50 {NAME}" in row 7' in cli.fit(frame, "ill", status=2)
    assert not files_with_the_name("results/*")


@pytest.mark.parametrize("column", ["age", "visits"])
def test_a_refused_trial_is_logged_without_the_text(cli, mlflow_client, column):
    with_name_in(column, [6]).to_csv("train.csv", index=False)
    weight = ["data.weight=visits"] if column == "visits" else []
    assert NAME in cli("sweep", "train.csv", "--target", "ill", "seed=1,2", *weight, status=2)
    assert not files_with_the_name("outputs/sweep/*", "ml*", "ml*/**/*")
