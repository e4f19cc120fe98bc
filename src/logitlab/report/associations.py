"""A study is headlined by its associations, allowing for the number of columns that were tested."""

from logitlab.analysis.explanation.result import Explanation
from logitlab.errors import listing
from logitlab.report import formats
from logitlab.report.odds_ratios import comparison, main_effects
from logitlab.scoring.model import Model

SIGNIFICANCE = 0.05
# The strongest of many columns is overestimated because it was picked, so a headline names columns
# only in a small study, and only if it can name all that are clear.
MOST_COLUMNS_TO_PICK_FROM = 10
MOST_COLUMNS_NAMED = 3


def clear_columns(explanation: Explanation) -> list[str]:
    """Return the columns whose tests pass Holm's correction, the smallest p-value first."""
    p_values = _p_values(explanation)
    clear = []
    for rank, column in enumerate(sorted(p_values, key=p_values.__getitem__)):
        if p_values[column] * (len(p_values) - rank) >= SIGNIFICANCE:
            break
        clear.append(column)
    return clear


def headline_and_sentences(explanation: Explanation, model: Model) -> tuple[str, list[str]]:
    p_values = _p_values(explanation)
    if explanation.effects.empty:
        return "These data give no odds ratios.", [explanation.method]
    if not p_values:
        return "The odds ratios have no valid tests.", [explanation.method]

    clear = clear_columns(explanation)
    tested = len(p_values)
    outcome = _outcome(model)
    sentences = ["An association need not be a cause, and every interval is a 95% interval."]
    if tested == 1 and not clear:
        (column,) = p_values
        evidence = _evidence(column, explanation, model)
        headline = f"{column} is not clearly associated with {outcome}: {evidence}."
    elif not clear:
        headline = f"None of the {tested:,} columns is clearly associated with {outcome}."
    elif tested <= MOST_COLUMNS_TO_PICK_FROM and len(clear) <= MOST_COLUMNS_NAMED:
        headline = " ".join(
            f"{column} is associated with {outcome}: {_evidence(column, explanation, model)}."
            for column in clear
        )
    else:
        verb = "is" if len(clear) == 1 else "are"
        headline = f"{len(clear):,} of the {tested:,} columns {verb} associated with {outcome}."
        sentences.append(f"The evidence is clear for {listing(clear)}.")

    if tested == 1 or clear:
        methods = sorted({explanation.column_tests[column].method for column in p_values})
        sentences.append(f"Each column is judged by a {' or '.join(methods)} test of its terms.")
    if tested > 1:
        sentences.append(
            f"The headline allows for testing {tested:,} columns, by Holm's method at 5%."
        )
    if doubtful := [name for name, p in p_values.items() if p < SIGNIFICANCE and name not in clear]:
        sentences.append(f"Without that allowance, p is also below 0.05 for {listing(doubtful)}.")
    if not clear:
        sentences.append("The intervals show how large an association could have been missed.")
    return headline, sentences


def _p_values(explanation: Explanation) -> dict[str, float]:
    columns = main_effects(explanation)["column"].unique()
    tests = explanation.column_tests
    return {column: tests[column].p for column in columns if column in tests}


def _outcome(model: Model) -> str:
    if len(model.data.classes) == 2:
        return f"{model.data.target} = “{model.data.classes[1]}”"
    return model.data.target


def _evidence(column: str, explanation: Explanation, model: Model) -> str:
    """State the p-value by which a column was judged, after its odds ratio if it has just one."""
    p = formats.p_statement(explanation.column_tests[column].p)
    effects = explanation.effects[explanation.effects["column"] == column].to_dict("records")
    interacts = any(column in interaction.columns for interaction in explanation.interactions)
    effect = effects[0]
    if len(effects) > 1 or interacts or not formats.is_known(effect["p"]):
        return f"{p} over all its terms"
    change = comparison(model, column, effect["term"], effect["per"])
    if effect["term"] != column:
        change = f"{effect['term'].removeprefix(f'{column}=')} {change}"
    if not change.startswith("per "):
        change = f"for {change}"
    ratio = formats.odds_ratio(effect["odds_ratio"], effect["low"], effect["high"])
    return f"odds ratio {ratio} {change}, {p}"
