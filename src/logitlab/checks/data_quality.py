"""Codes that stand for missing, text among numbers, and what was done about gaps and constants."""

import re
from collections.abc import Iterator

import numpy as np

from logitlab.arrays import Floats
from logitlab.checks.finding import Finding, Severity, notices
from logitlab.checks.study import Study
from logitlab.errors import counted, listing, override, quoted
from logitlab.features.encoders import OTHER, CategoryEncoder

_CODE = re.compile(r"-?(9+[6-9]|88+|77+)(\.9+)?|-9")


def check(study: Study) -> Iterator[Finding]:
    table = study.table
    problems = [*_strays(study)]
    for column in table.schema.columns:
        if column.kind == "number":
            problems += _codes(study, column.name, table.features[column.name].dropna().to_numpy())
    yield from problems or [Finding("ok", "No stray text, and no code that stands for missing.")]
    for notice in notices(table, "data_quality"):
        if not _names_a_rare_value(study, notice):
            yield notice
    for encoder in study.design.recipe.encoders:
        if isinstance(encoder, CategoryEncoder) and encoder.pooled is None:
            counts, _ = table.level_counts(encoder.column)
            rare = counts[(counts > 0) & ~counts.index.isin(encoder.levels)]
            message = (
                f'In column "{encoder.column}", rare levels are pooled as {OTHER}: '
                f"{counted(len(rare), 'value')} in {counted(rare.sum(), 'row')}."
            )
            remedy = "To keep them apart, set features.min_level_rows=1."
            yield Finding("ok", message, remedy, [encoder.column], {"notice": True})
    recipe = study.design.recipe
    dropped = [term for i, term in enumerate(recipe.all_terms) if i in recipe.dropped]
    if constant := [term for term in dropped if term not in study.design.aliases]:
        message = f"Left out as constant: {quoted(term.name for term in constant)}."
        yield Finding("ok", message, "", [term.columns[0] for term in constant], {"notice": True})


def _names_a_rare_value(study: Study, notice: Finding) -> bool:
    """Tell whether a notice lists the spellings of a value that is too rare to be a level."""
    spellings = notice.values.get("spellings", {})
    return bool(spellings) and sum(spellings.values()) < study.settings.features.min_level_rows


def _strays(study: Study) -> Iterator[Finding]:
    for name, stray in study.table.read_log.strays.items():
        where = listing(
            (f'"{token}" in row {listing(at, 3)}' for token, at in stray.rows.items()), 5
        )
        message = f'Column "{name}" is {1 - stray.share:.1%} numbers, but has {where}.'
        categorical = override("data.categorical", _with(study, name))
        remedy = (
            f"If that means missing, set {study.as_missing(list(stray.rows))}. "
            f"If the column holds categories, set {categorical}."
        )
        if stray.share > 0.05:
            message += " Those cells are treated as missing."
        severity: Severity = "warning" if stray.share > 0.05 else "error"
        yield Finding(severity, message, remedy, [name], {"token_rows": stray.rows})


def _with(study: Study, name: str) -> list[str]:
    return [*(c.name for c in study.table.schema.columns if c.kind == "category"), name]


def _codes(study: Study, name: str, values: Floats) -> list[Finding]:
    """An extreme that is made of nines, or is a lone negative, and lies far from the rest."""
    if len(values) < 10:
        return []
    low, high = values.min(), values.max()
    negative = np.unique(values[values < 0]) if low <= -1 and _is_code(low) else values[:0]
    few_negative = 0 < len(negative) <= 3 and all(map(_is_code, negative))
    for codes in ([*negative] if few_negative else [low], [high]):
        if not all(map(_is_code, codes)):
            continue
        coded = np.isin(values, codes)
        rest = values[~coded]
        if len(rest) < 5 or np.ptp(rest) == 0:
            continue
        gap = max(rest.min() - codes[0], codes[0] - rest.max())
        only_negative = few_negative and codes[0] < 0
        far = gap > np.ptp(rest) or (
            only_negative and (codes[0] <= -77 or gap > 0.2 * np.ptp(rest))
        )
        if not far or (codes[0] == -1 and (not only_negative or rest.min() <= 1)):
            continue
        if codes[0] > 0 and coded.sum() < 2 and codes[0] < 999:
            continue
        tokens = [f"{code:.15g}" for code in codes]
        message = (
            f'Column "{name}" has {listing(tokens)} in {counted(coded.sum(), "row")}, and its '
            f"other values lie between {rest.min():g} and {rest.max():g}."
        )
        remedy = f"If {tokens[0]} means missing, set {study.as_missing(tokens)}."
        stops = only_negative and codes[0] != -1
        if stops:
            remedy += f" If it is a real value, set {study.accepting('data_quality')}."
        found = {"code": codes[0], "rows": int(coded.sum())}
        return [Finding("error" if stops else "warning", message, remedy, [name], found)]
    return []


def _is_code(value: float) -> bool:
    return value == -1 or bool(_CODE.fullmatch(f"{value:.15g}"))
