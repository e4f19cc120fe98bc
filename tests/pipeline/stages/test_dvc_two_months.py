"""Two clones and a folder remote, through the routine in docs/experiments.md."""

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from support import Clone, coefficients, patients

FOLDER = "mon projet é"


def assert_fits(clone, frame):
    """The clone's model is the unpenalised fit to these rows, without the excluded dose."""
    X = pd.get_dummies(frame[["age", "ward"]], drop_first=True)
    peer = LogisticRegression(C=float("inf"), solver="newton-cholesky", tol=1e-12).fit(X, frame.ill)
    expected = [*peer.intercept_, *peer.coef_[0]]
    assert list(coefficients(clone.root / "results").estimate) == pytest.approx(expected, abs=1e-8)


def share(clone):
    clone.sh("dvc", "push", "data.dvc")
    clone.commit()
    assert ".csv" not in clone.sh("git", "ls-files", ":!src", ":!tests", ":!benchmarks")


def assert_reproduces(second, first):
    assert "train" in second.repro()
    model = "results/model.json"
    assert (second.root / model).read_bytes() == (first.root / model).read_bytes()
    assert second.sh("git", "status", "--porcelain") == ""


def test_two_months_in_two_clones(clone):
    desk = clone.root.parent
    source = desk / "my patients.csv"
    clone.sh("dvc", "remote", "add", "--default", "shelf", desk / "shelf")

    january = patients(rows=150)
    january.to_csv(source, index=False)
    clone.logitlab("use", source, "--target", "ill", "data.exclude=[dose]")
    assert (clone.root / "data" / source.name).read_bytes() == source.read_bytes()
    clone.logitlab("use", "validation.repeats=1", "decision.threshold=0.4")
    overrides = ["-S", "penalty=none", "-S", "decision.threshold=0.3"]
    printed = clone.sh("dvc", "exp", "run", *overrides)
    assert "now in conf/: penalty, decision.threshold" in printed
    assert_fits(clone, january)
    share(clone)

    second = Clone(desk / "second")
    clone.sh("git", "clone", "--quiet", ".", second.root)
    (second.root / "src/logitlab/samples/.DS_Store").write_text("icons")
    assert_reproduces(second, clone)
    second.logitlab("promote")

    february = pd.concat([january, patients(rows=900, seed=1)])
    february.to_csv(source, index=False)
    clone.logitlab("use", source, "--target", "ill")
    clone.repro()
    assert_fits(clone, february)
    share(clone)

    (second.root / "data/Thumbs.db").write_text("previews")
    second.sh("git", "pull", "--quiet")
    assert_reproduces(second, clone)
    patients(rows=3000, seed=2).to_csv(desk / "march.csv", index=False)
    assert "version 2" in second.logitlab("promote", "--on", desk / "march.csv")


@pytest.mark.parametrize("path", ["data/my patients.csv", "../my patients.csv"])
def test_changing_the_file_reruns_the_pipeline(clone, path):
    clone.logitlab("use", f"data.path='{path}'")
    clone.repro("prepare")
    patients(rows=300).to_csv(clone.root / path, index=False)
    assert clone.repro("prepare") == ["prepare"]
    assert len(pd.read_parquet(clone.root / "build/prepare/rows.parquet")) == 300
