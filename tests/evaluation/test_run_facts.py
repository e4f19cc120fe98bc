"""The typed records of a run keep the form in which the results folder stores them."""

import math

from support import load

from logitlab.analysis.evaluation.reference import ReferenceComparison
from logitlab.analysis.evaluation.run_facts import RunFacts


def test_a_diverged_run_is_stored_with_null_gaps_and_no_facts_of_scoring(tmp_path):
    reference = ReferenceComparison(
        verdict="stopped early",
        rows=10,
        subsample=False,
        objective_gap=math.inf,
        probability_gap=math.nan,
    )
    facts = RunFacts(
        status="diverged",
        message="The loss grew.",
        source="patients.csv",
        rows=10,
        target="ill",
        classes=["no", "yes"],
        reference=reference,
        data_md5="0" * 32,
        settings={"optimizer.lr": None},
    )
    facts.save(tmp_path)

    stored = load(tmp_path / "run.json")
    assert stored["reference"]["objective_gap"] is None
    assert stored["settings"] == {"optimizer.lr": None}
    assert not {"threshold", "folds", "block_losses", "validation"} & set(stored)
    assert math.isnan(RunFacts.load(tmp_path).reference.probability_gap)
