"""The tables of odds ratios are made from the explanation alone, never from a shrunken fit.

A forest plot shows the same odds ratios and their intervals on a logarithmic axis.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from logitlab.analysis.explanation.result import Explanation, InteractionEffect, JointTest
from logitlab.arrays import Floats
from logitlab.errors import listing
from logitlab.report import formats
from logitlab.report.tables import MOST_CLASSES, MOST_LINES, TextTable, first_lines
from logitlab.scoring.model import Model

HEADER = [
    "Predictor",
    "Crude odds ratio (95% CI)",
    "Crude p",
    "Adjusted odds ratio (95% CI)",
    "Adjusted p",
    "p of the column",
    "Risk difference, % points (95% CI)",
    "Adjusted risk ratio (95% CI)",
]
GAPS_HEADER = [
    "Predictor",
    "Pooled odds ratio (95% CI)",
    "Complete-case odds ratio (95% CI)",
    "Missing information",
]
MOST_INTERACTIONS = 12  # each has a table of its own
Effect = dict[str, Any]  # a row of `Explanation.effects`

# The axis runs from 1/r to r. The least r leaves room for the ticks at 0.5 and 2, and the
# greatest keeps one huge interval from squeezing all the others.
NARROWEST_AXIS = 2.2
WIDEST_AXIS = 100
AXIS_PADDING = 1.05  # this keeps the longest interval clear of the edge
TICKS = (0.02, 0.1, 0.5, 1, 2, 10, 50)
LAST_TICK_SHARE = 0.95  # a label that is nearer to the edge would stick out
# On an axis that reaches this ratio, the labels of these ticks would touch the label of 1.
CROWDED_AXIS = 20
CROWDED_TICKS = (0.5, 2)


@dataclass(frozen=True)
class ForestRow:
    """A row has the places of an estimate and of its interval's ends, in percent of the axis."""

    name: str
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Forest:
    rows: list[ForestRow]
    ticks: dict[str, float]  # each tick's label and place
    note: str  # says what the plot leaves out


@dataclass(frozen=True)
class ClassOddsRatios:
    table: TextTable
    forest: Forest
    gaps: TextTable | None  # only if gaps were imputed


def odds_ratio_tables(explanation: Explanation, model: Model) -> list[ClassOddsRatios]:
    """Return a table and a forest plot for each class but the first, as far as there is room."""
    by_class = list(main_effects(explanation).groupby("class", sort=False))
    tables: list[ClassOddsRatios] = []
    for label, effects in by_class[:MOST_CLASSES]:
        shown = _clearest(effects)
        records = shown.to_dict("records")
        notes = _notes(shown)
        if len(shown) < len(effects):
            notes.append(
                f"These are {len(shown)} of {len(effects):,} terms. They were picked for their "
                "small p-values, and so may be overstated. All are in odds_ratios.csv."
            )
        if len(by_class) > MOST_CLASSES and len(tables) in (0, MOST_CLASSES - 1):
            notes.append(
                f"Only {MOST_CLASSES} of the {len(by_class)} classes that are compared have a "
                "table here. All are in odds_ratios.csv."
            )
        caption = f"Odds ratios for {outcome_name(model, str(label))}"
        table = TextTable(caption, HEADER, list(_rows(records, explanation, model)), notes)
        names = [_name(effect, model) for effect in records]
        gaps = _gaps_table(caption, records, explanation.complete_rows, model)
        tables.append(ClassOddsRatios(table, forest(names, shown), gaps))
    return tables


def _gaps_table(
    caption: str, effects: list[Effect], complete_rows: int, model: Model
) -> TextTable | None:
    """Set each pooled odds ratio beside that of the rows without a gap."""
    pooled = [effect for effect in effects if formats.is_known(effect["odds_ratio"])]
    if not any(effect["missing_information"] > 0 for effect in pooled):
        return None
    rows = [
        [
            _name(effect, model),
            formats.odds_ratio(effect["odds_ratio"], effect["low"], effect["high"]),
            formats.odds_ratio(
                effect["complete_odds_ratio"], effect["complete_low"], effect["complete_high"]
            ),
            formats.percent(effect["missing_information"]),
        ]
        for effect in pooled
    ]
    complete = "The rows without a gap give no complete-case estimates."
    if any(formats.is_known(effect["complete_odds_ratio"]) for effect in pooled):
        complete = f"A complete-case estimate uses only the {complete_rows:,} rows without a gap."
    note = (
        f"A pooled estimate also uses the rows with gaps. {complete} The missing information is "
        "the share of a pooled estimate's variance that is due to the gaps."
    )
    return TextTable(f"{caption}, with and without imputation", GAPS_HEADER, rows, [note])


def _clearest(effects: pd.DataFrame) -> pd.DataFrame:
    """Keep the terms with the smallest p-values, in their own order, if there are too many."""
    kept = first_lines(effects.sort_values("p", kind="stable"))
    return effects[effects.index.isin(kept.index)]


def main_effects(explanation: Explanation) -> pd.DataFrame:
    """Keep the numbers and the levels. Splines and products are shown in their own ways."""
    effects = explanation.effects
    return effects[effects["kind"].isin(["number", "indicator"])]


def outcome_name(model: Model, label: str) -> str:
    """Name a class, and with several classes also the one that it is compared with."""
    classes = model.data.classes
    if model.classifier.name == "ordinal":
        return f"a higher {model.data.target}"
    name = f"{model.data.target} = “{label}”"
    if len(classes) > 2:
        name += f" against “{classes[0]}”"
    return name


def comparison(model: Model, column: str, term: str, per: float) -> str:
    """Name the change that an odds ratio is for, such as "per 10" or "against east"."""
    if levels := model.recipe.levels(column):
        return f"against {levels[0]}"
    if term != column:
        return "against a known value"
    spread = model.profiles[column].spread
    if spread and (spread.low, spread.high, per) == (0, 1, 1) and set(spread.deciles) <= {0, 1}:
        return "1 against 0"
    is_date = any(entry.name == column and entry.kind == "date" for entry in model.data.columns)
    if is_date:
        return f"{formats.step(per)} days"
    return formats.step(per)


def interaction_tables(explanation: Explanation, model: Model) -> list[TextTable]:
    interactions = explanation.interactions
    tables = [_interaction_table(shown, model) for shown in interactions[:MOST_INTERACTIONS]]
    if left_out := [":".join(other.columns) for other in interactions[MOST_INTERACTIONS:]]:
        tables[-1].notes.append(
            f"There is no room for {listing(left_out)}. See odds_ratios_within.csv and tests.csv."
        )
    return tables


def describe_test(subject: str, test: JointTest | None) -> str:
    """State a joint test in a sentence."""
    if test is None:
        return f"There is no valid test of {subject}."
    return (
        f"The {test.method} test of {subject} gives χ² = {test.chi2:,.2f} on {test.df} df, "
        f"{formats.p_statement(test.p)}."
    )


def _name(effect: Effect, model: Model) -> str:
    if model.recipe.levels(effect["column"]):
        return str(effect["term"])  # the reference level has a row of its own
    if not formats.is_known(effect["per"]):
        return str(effect["term"])
    change = comparison(model, effect["column"], effect["term"], effect["per"])
    return f"{effect['term']}, {change}"


def _rows(effects: list[Effect], explanation: Explanation, model: Model) -> Iterator[list[str]]:
    """Give a row for each effect. A column's first row also holds the column's test."""
    previous_column = None
    for effect in effects:
        column = effect["column"]
        column_p = ""
        if column != previous_column:
            test = explanation.column_tests.get(column)
            column_p = formats.p_value(test.p if test else None)
            if levels := model.recipe.levels(column):
                reference = "1 (reference)"
                yield [f"{column}={levels[0]}", reference, "", reference, "", column_p, "", ""]
                column_p = ""
        previous_column = column
        yield [
            _name(effect, model),
            formats.odds_ratio(
                effect["crude_odds_ratio"], effect["crude_low"], effect["crude_high"]
            ),
            formats.p_value(effect["crude_p"]),
            formats.odds_ratio(effect["odds_ratio"], effect["low"], effect["high"]),
            formats.p_value(effect["p"]),
            column_p,
            formats.percentage_points(
                effect["risk_difference"],
                effect["risk_difference_low"],
                effect["risk_difference_high"],
            ),
            formats.odds_ratio(
                effect["risk_ratio"], effect["risk_ratio_low"], effect["risk_ratio_high"]
            ),
        ]


def _notes(effects: pd.DataFrame) -> list[str]:
    """Give each note once, after the terms that it is about."""
    noted = effects[effects["note"] != ""]
    terms_by_note = noted.groupby("note", sort=False)["term"]
    return [f"{listing(terms)}: {note}" for note, terms in terms_by_note]


def _interaction_table(interaction: InteractionEffect, model: Model) -> TextTable:
    rows = []
    for ratio in interaction.odds_ratios[:MOST_LINES]:
        change = comparison(model, ratio.column, ratio.term, ratio.per)
        name = f"{ratio.term}, {change}, where {ratio.given}"
        if len(model.data.classes) > 2:
            name = f"{outcome_name(model, ratio.label)}: {name}"
        estimate = formats.odds_ratio(ratio.odds_ratio, ratio.low, ratio.upper_limit)
        rows.append([name, estimate, formats.p_value(ratio.p)])
    notes = [describe_test("the interaction", interaction.test)]
    if len(rows) < len(interaction.odds_ratios):
        notes.append(
            f"These are {len(rows)} of {len(interaction.odds_ratios):,} comparisons. "
            "All are in odds_ratios_within.csv."
        )
    caption = f"Odds ratios of {' and '.join(interaction.columns)}, each within the other"
    return TextTable(caption, ["Comparison", "Adjusted odds ratio (95% CI)", "p"], rows, notes)


def forest(names: list[str], effects: pd.DataFrame) -> Forest:
    """Lay out the adjusted odds ratios. A term that has none is left out."""
    with np.errstate(divide="ignore"):  # an interval may begin at 0
        log_ratios = np.log(effects[["odds_ratio", "low", "high"]].to_numpy(float))
    reach = _axis_reach(log_ratios)
    rows = [
        ForestRow(name, *places)
        for name, places in zip(names, _place(log_ratios, reach).tolist(), strict=True)
        if not np.isnan(places[0])
    ]
    notes = []
    if len(rows) < len(names):
        notes.append("Terms that have no odds ratio are not drawn.")
    if (np.abs(log_ratios) > reach).any():
        notes.append("A mark that touches the end of the axis goes beyond it.")
    return Forest(rows, _ticks(reach), " ".join(notes))


def _axis_reach(log_ratios: Floats) -> float:
    """Return the logarithm of the ratio at the right end of the axis."""
    largest = np.nanmax(np.abs(log_ratios), initial=0.0)
    return np.clip(largest * AXIS_PADDING, np.log(NARROWEST_AXIS), np.log(WIDEST_AXIS))


def _place(log_ratios: Floats, reach: float) -> Floats:
    """Return places in percent of the axis. A ratio of 1 is in the middle."""
    return 50 + 50 * np.clip(log_ratios / reach, -1, 1)


def _ticks(reach: float) -> dict[str, float]:
    ticks = [tick for tick in TICKS if abs(np.log(tick)) < LAST_TICK_SHARE * reach]
    if reach >= np.log(CROWDED_AXIS):
        ticks = [tick for tick in ticks if tick not in CROWDED_TICKS]
    return {f"{tick:g}": float(_place(np.log(tick), reach)) for tick in ticks}
