"""Values that are too rare to be a level stay out of everything that is logged."""

from pathlib import Path

import pytest
from support import patients


@pytest.mark.parametrize("count", [1, 40])
def test_rare_values_reach_no_result_and_no_store(cli, mlflow_client, count):
    frame = patients(600)
    frame.loc[: count - 1, "ward"] = [f"person{i}@example.org" for i in range(count)]
    frame.loc[count, "ward"] = "Person0@Example.org"  # merged with another spelling
    cli.fit(frame, "ill", "tracking.enabled=true", "data.categorical=[ward]", page=True)
    patients(600, seed=1).assign(ward=frame.ward).to_csv("new.csv", index=False)
    cli("evaluate", "new.csv", "--out", "later")
    given = ("train.csv", "new.csv")
    written = [path for path in Path().rglob("*") if path.is_file() and path.name not in given]
    assert {"mlflow.db", "model.json", "report.html"} <= {path.name for path in written}
    assert not [path for path in written if b"@example.org" in path.read_bytes().lower()]
    assert "ward=(other)" in Path("results/coefficients.csv").read_text()

    rows = frame.loc[[0, 0]].assign(ward=["person0@example.org", "never seen"])
    scored = cli.predict(rows)
    assert scored.probability_yes[0] == scored.probability_yes[1]
    assert scored["flags"][1] == "rare or unseen level: ward=never seen"
