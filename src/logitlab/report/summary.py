"""A command prints a summary of its assessment when it ends."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from logitlab.analysis.evaluation.assessment import Assessment
from logitlab.analysis.evaluation.reference import SMALLEST_PROBABILITY_GAP, ReferenceComparison
from logitlab.analysis.evaluation.run_facts import RunFacts
from logitlab.analysis.evaluation.thresholds import EVEN_ODDS
from logitlab.analysis.fitting.penalty import PenaltyChoice
from logitlab.checks.finding import Findings
from logitlab.report import formats
from logitlab.report.cautions import facts_with_cautions
from logitlab.report.follow_up import FollowUp, follow_up
from logitlab.report.formats import Lines, data_lines, labelled, note_lines
from logitlab.report.headline import HeadlineScores

MOST_ODDS_RATIOS = 15  # more would push the warnings off the screen
FORMS = {
    "additive": "additive: its curves, levels and pairs are in effects.csv",
    "scorecard": "scorecard: its bins and points are in scorecard.csv",
}


def is_study(facts: RunFacts) -> bool:
    """Say whether the run was made to explain, so that odds ratios come before scores."""
    return (facts.settings or {}).get("report.purpose") == "explain"


def summary(folder: Path) -> str:
    """Return the text of the summary of a results folder."""
    if (RunFacts.load(folder).settings or {}).get("data.matched"):
        from logitlab.report.matched import matched_summary  # which builds on this module

        return matched_summary(folder)
    return Summary.load(folder).text()


def read_odds_ratios(folder: Path) -> pd.DataFrame:
    """A class may be called "NA" or "01", and must stay so."""
    return pd.read_csv(folder / "odds_ratios.csv", converters={"class": str, "term": str})


@dataclass(frozen=True)
class Summary:
    """The part of an assessment that is printed, which can also be read from a results folder."""

    facts: RunFacts
    scores: HeadlineScores
    findings: Findings
    odds_ratios: pd.DataFrame | None = None  # only a study prints them
    follow_up: FollowUp | None = None

    @classmethod
    def of(cls, assessment: Assessment) -> Self:
        scores = HeadlineScores.from_metrics(assessment.metrics())
        facts = facts_with_cautions(assessment)
        return cls(facts, scores, assessment.findings, follow_up=follow_up(assessment))

    @classmethod
    def load(cls, folder: Path) -> Self:
        facts = RunFacts.load(folder)
        odds_ratios = read_odds_ratios(folder) if is_study(facts) else None
        return cls(facts, HeadlineScores.load(folder), Findings.load(folder), odds_ratios)

    def text(self) -> str:
        facts = self.facts
        lines = data_lines(facts.source, facts.rows, facts.target, facts.classes)
        if self.odds_ratios is not None:
            lines += odds_ratio_lines(self.odds_ratios, is_binary=len(facts.classes) == 2)
        if facts.sample:
            lines.append(("Sample", facts.sample))
        if form := FORMS.get((facts.settings or {}).get("features.form", "")):
            lines.append(("Model", form))
        if facts.selection:
            lines.append(("Selection", facts.selection))
        if facts.penalty:
            lines.append(("Penalty", penalty_text(facts.penalty)))
            lines.append(("Fit", facts.message))
        threshold = self.scores.threshold
        if threshold is not None and threshold != EVEN_ODDS:
            lines.append(("Threshold", f"{formats.threshold(threshold)} ({facts.threshold})"))
        lines += self._score_lines()
        lines += [("Caution", message) for message in (facts.cautions or {}).values()]
        if facts.reference:
            lines.append(("Reference", _reference_text(facts.reference)))
        lines += finding_lines(self.findings)
        if self.follow_up:
            return f"{labelled(self.follow_up.lines())}\n\n{labelled(lines)}"
        return labelled(lines)

    def _score_lines(self) -> Lines:
        values = {
            "log-loss": self.scores.log_loss,
            "ROC AUC": self.scores.roc_auc,
            "Brier": self.scores.brier,
            "accuracy": self.scores.accuracy,
        }
        scores = [f"{name} {value:.4f}" for name, value in values.items() if value is not None]
        baseline = f"with no predictors, log-loss is {self.scores.baseline_log_loss:.4f}"
        return [("Scores", ", ".join(scores)), ("", f"{self.facts.validation}; {baseline}")]


def finding_lines(findings: Findings) -> Lines:
    """List the decisions that were made about the data, and then the warnings."""
    notes = []
    warnings = []
    for finding in findings:
        if finding.severity != "ok":
            warnings.append(("Warning", finding.message))
            warnings.append(("", finding.remedy))
        elif finding.values.get("notice"):
            notes.append(finding.message)
    return note_lines(notes) + warnings


def odds_ratio_lines(odds_ratios: pd.DataFrame, is_binary: bool) -> Lines:
    """List the odds ratios in the order of the columns, so that none is picked for its size."""
    if odds_ratios.empty:
        return [("Effects", "There are no odds ratios. The report says why.")]
    # A product, such as a:b, is the effect of neither column, and so has no crude odds ratio.
    is_product = odds_ratios["term"].str.contains(":") & odds_ratios["crude_odds_ratio"].isna()
    estimated = odds_ratios[~is_product].dropna(subset="odds_ratio")
    lines = [("Effects", "adjusted odds ratios, with 95% intervals")]
    for row in estimated.head(MOST_ODDS_RATIOS).to_dict("records"):
        name = row["term"]
        if formats.is_known(row["per"]) and row["per"] != 1:
            name += f" {formats.step(row['per'])}"
        if not is_binary:
            name += f", for {row['class']}"
        text = f"{name}: {formats.odds_ratio(row['odds_ratio'], row['low'], row['high'])}"
        if formats.is_known(row["p"]):
            text += f", {formats.p_statement(row['p'])}"
        lines.append(("", text))
    if len(estimated) > MOST_ODDS_RATIOS:
        lines.append(("", f"{len(estimated) - MOST_ODDS_RATIOS:,} more are in odds_ratios.csv."))
    if len(estimated) < len(odds_ratios):
        lines.append(("", "Some terms have no single odds ratio. The report shows their effects."))
    return lines


def penalty_text(penalty: PenaltyChoice) -> str:
    """Say which penalty was used and why, and whether its strength was tuned."""
    text = penalty.name
    if penalty.strength:
        text += f" at {formats.number(penalty.strength, '.3g')}"
    if penalty.tuned:
        text += ", tuned by cross-validation"
    return f"{text} ({penalty.reason})"


def _reference_text(reference: ReferenceComparison) -> str:
    if reference.verdict == "not compared":
        return "not compared: scikit-learn has no such model"
    gap = formats.upper_bound(max(reference.probability_gap, SMALLEST_PROBABILITY_GAP))
    text = f"{reference.verdict}: probabilities are within {gap} of scikit-learn's"
    if reference.subsample:
        text += f", on a subsample of {reference.rows:,} rows"
    if reference.has_offset:
        text += ". It knows no offset, so it checked our minimum on reweighted rows"
    return text
