"""Models that a release wrote give the predictions that they gave then."""

from pathlib import Path

import pandas as pd
import pytest

SAVED = sorted((Path(__file__).parents[1] / "saved_models").glob("*/*"))


@pytest.mark.parametrize("folder", SAVED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_saved_model_gives_the_predictions_that_it_gave(cli, folder):
    expected = pd.read_csv(folder / "predictions.csv", dtype={"flags": str}).fillna({"flags": ""})
    scored = cli.predict(folder / "new.csv", "--model", folder)
    pd.testing.assert_frame_equal(scored, expected, rtol=1e-12)
