"""One clone with real DVC, pointed at the user's file. The tests run in order."""

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from support import Clone, coefficients, patients

FOLDER = "mon projet é"


def test_use_then_repro_fits_the_file_and_keeps_it_out_of_git(clone):
    frame, source = patients(), clone.root.parent / "my patients.csv"
    frame.to_csv(source, index=False)
    clone.sh("logitlab", "use", source, "--target", "ill", "data.exclude=[dose]")
    clone.edit("conf/config.yaml", "penalty: auto", "penalty: none")
    clone.repro()

    X = pd.get_dummies(frame[["age", "ward"]], drop_first=True)
    peer = LogisticRegression(C=float("inf"), solver="newton-cholesky", tol=1e-12).fit(X, frame.ill)
    expected = [*peer.intercept_, *peer.coef_[0]]
    assert list(coefficients(clone.root / "results").estimate) == pytest.approx(expected, abs=1e-8)
    assert (clone.root / "data" / source.name).read_bytes() == source.read_bytes()
    clone.commit()
    assert ".csv" not in clone.sh("git", "ls-files", ":!src", ":!tests", ":!benchmarks")


def test_a_second_clone_gets_the_data_and_model_through_a_remote(clone):
    clone.sh("dvc", "remote", "add", "--default", "shelf", clone.root.parent / "shelf")
    clone.sh("dvc", "push", "data.dvc")
    clone.commit()
    second = Clone(clone.root.parent / "second")
    clone.sh("git", "clone", "--quiet", ".", second.root)
    assert "train" in second.repro("report")
    model = "results/model.json"
    assert (second.root / model).read_bytes() == (clone.root / model).read_bytes()
    assert second.sh("git", "status", "--porcelain") == ""


@pytest.mark.parametrize("path", ["data/my patients.csv", "../my patients.csv"])
def test_changing_the_file_reruns_the_pipeline(clone, path):
    clone.edit("conf/data/my_patients.yaml", "data/my patients.csv", path)
    clone.repro("prepare")
    patients(rows=300).to_csv(clone.root / path, index=False)
    assert clone.repro("prepare") == ["prepare"]
    assert len(pd.read_parquet(clone.root / "build/prepare/rows.parquet")) == 300
