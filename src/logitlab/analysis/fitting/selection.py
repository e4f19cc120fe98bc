"""`features.select` keeps the columns that earn their place, and drops the others whole.

All columns are fitted together, each with a learnt strength. The weakest is then dropped, again and
again, on the normal approximation to that fit. A design does this with its own rows, so each fold
of a validation chooses again.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from logitlab.analysis.fitting.additive import (
    FIRST_SIZE_APART,
    MAIN_ROUNDS,
    MOST_JOINT_LEVELS,
    Draft,
    Part,
    learning_sample,
    main_effects,
)
from logitlab.analysis.fitting.scorecard import FEWEST_OF_A_CLASS
from logitlab.arrays import Floats, Ints, Matrix, dense, significant
from logitlab.config import FeatureSettings
from logitlab.data.schema import Column
from logitlab.data.table import Table
from logitlab.errors import UserError, counted, quoted
from logitlab.features.recipe import Recipe, learn_recipe
from logitlab.features.step import NUMERIC_KINDS, Step, StepInputs
from logitlab.features.steps.interaction import named_pairs
from logitlab.model.elimination import Elimination
from logitlab.model.linalg import TINY
from logitlab.model.smoothing import Smoothed, TermBlock

COLUMNS = ["column", "information_value", "kept", "folds_kept", "reason"]
ALL_KINDS = (*NUMERIC_KINDS, "pixel", "category", "text")

LEAST_EVIDENCE = 0.5  # as the logarithm of a Bayes factor
# One number is fitted for every two observations of the rarest class, between these limits. If
# there are more, each is first judged alone.
FEWEST_FITTED, MOST_FITTED = 60, 300
ALIKE = 0.9  # Two effects with this correlation say much the same.
ROWS_TO_COMPARE = 2000
INFORMATION_BINS = 10

EARNS = "it adds to the other columns"
BEST_OF_NONE = "no column earns its place, and this is the best of them"
ADDS_LITTLE = "it adds too little to the other columns"
SCREENED = "alone, it is among the weakest of very many columns"
ONE_BIN = "all its values fall in one bin"


@dataclass(frozen=True)
class Selection:
    """Each candidate is kept or dropped, for a reason."""

    kept: dict[str, str]
    dropped: dict[str, str]
    required: frozenset[str]  # the kept columns that the settings protect

    def without(self, reasons: dict[str, str]) -> Self:
        kept = {name: reason for name, reason in self.kept.items() if name not in reasons}
        return replace(self, kept=kept, dropped=self.dropped | reasons)

    def without_single_bins(self, card: Recipe, X: Matrix, weight: Floats) -> Self:
        """Drop the columns of a scorecard whose rows are all in one bin, but for a stray few."""
        bins_used = Counter(
            term.columns[0]
            for term, in_bin in zip(card.terms, weight @ X, strict=True)
            if in_bin >= FEWEST_OF_A_CLASS
        )
        flat = {name: ONE_BIN for name in self.kept.keys() - self.required if bins_used[name] < 2}
        return self.without(flat) if len(flat) < len(self.kept) else self

    def table(self, candidates: Table, fewest_rows: int) -> pd.DataFrame:
        """Return the content of `selection.csv`, but for the folds. The kept columns come first."""
        reasons = self.kept | self.dropped
        lines = [
            (c.name, information_value(candidates, c, fewest_rows), c.name in self.kept)
            for c in candidates.schema.columns
        ]
        frame = pd.DataFrame(lines, columns=COLUMNS[:3])
        frame["information_value"] = significant(frame["information_value"].to_numpy(), 6)
        frame["reason"] = frame["column"].map(reasons)
        by = ["kept", "information_value"]
        return frame.sort_values(by, ascending=False, kind="stable", ignore_index=True)


def select_columns(table: Table, settings: FeatureSettings) -> Selection:
    required = _required_columns(table, settings)
    names = [column.name for column in table.schema.columns]
    selection = Selection(dict.fromkeys(names, EARNS) | required, {}, frozenset(required))
    selection = selection.without(dict.fromkeys(_screened_out(table, settings, required), SCREENED))
    table = table.without(selection.dropped)
    plain = learn_recipe(table, settings)
    is_linear = settings.form == "linear"
    draft = _linear_draft(table, plain) if is_linear else main_effects(table, plain, settings)
    effects = _effects_by_column(draft)
    while True:
        fitted = len(selection.kept)
        selection = _without_weakest(selection, draft, settings)
        # The approximation is good near its own fit, so it is renewed if half the columns went.
        if not 1 < len(selection.kept) <= fitted / 2:
            return _with_likenesses(selection, effects)
        parts = [part for part in draft.parts if part.step.column_names[0] in selection.kept]
        draft = draft.with_parts(parts).learnt(MAIN_ROUNDS)


def _required_columns(table: Table, settings: FeatureSettings) -> dict[str, str]:
    """Return the columns that may not be dropped, each with the reason."""
    inputs = StepInputs(table, settings, {})
    if settings.form == "linear" and inputs.columns(["pixel"]):
        raise UserError(
            "features.select does not apply to images, whose pixels are read together. "
            "To set the weights of some pixels to zero, use penalty=lasso."
        )
    by_setting = {
        "features.interactions": [name for pair in named_pairs(inputs) for name in pair],
        "features.keep": [name for name in settings.keep if not inputs.is_excluded(name)],
    }
    required = {
        inputs.column_named(name, ALL_KINDS, setting).name: f"it is in {setting}"
        for setting, names in by_setting.items()
        for name in names
    }
    if isinstance(settings.select, int) and len(required) > settings.select:
        raise UserError(
            f"features.select={settings.select} allows {counted(settings.select, 'column')}, but "
            f"features.keep and features.interactions hold on to {quoted(required)}. "
            "Raise the number, or name fewer columns."
        )
    return required


def _screened_out(table: Table, settings: FeatureSettings, required: Iterable[str]) -> list[str]:
    """Name the numbers for which one fit has no room: those with the least score tests alone."""
    room = int(np.clip(table.effective_counts.min() / 2, FEWEST_FITTED, MOST_FITTED))
    if isinstance(settings.select, int):
        room = max(room, settings.select)
    names = [name for name in table.numbers if name not in required]
    if len(names) <= room:
        return []
    sample = learning_sample(table)
    shares = sample.weight / sample.weight.sum()
    values = np.column_stack([sample.amounts(name) for name in names])
    is_gap = np.isnan(values)
    means = shares @ np.nan_to_num(values) / np.maximum(shares @ ~is_gap, TINY)
    centred = np.nan_to_num(values - means)
    views = [centred]
    if (
        settings.form != "linear"
        or settings.splines
        or settings.missing_indicators
        or table.special
    ):
        views += [
            np.abs(centred),
            is_gap * 1.0,
        ]  # These show a bend, and gaps or codes that predict.
    by_class = (sample.y == np.unique(sample.y)[:, None]) * shares
    explained = []
    for view in views:
        view = view - shares @ view
        between = (1 / by_class.sum(axis=1)) @ (by_class @ view) ** 2
        explained.append(between / np.maximum(shares @ view**2, TINY))
    return [names[k] for k in np.argsort(-np.max(explained, axis=0), kind="stable")[room:]]


def _linear_draft(table: Table, recipe: Recipe) -> Draft:
    """Fit the linear model's own terms, with a ridge for each column or pair."""
    sample = learning_sample(table)
    X = recipe.matrix(sample.features)
    X = X.tocsc() if sparse.issparse(X) else X
    positions: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for position, term in enumerate(recipe.terms):
        positions[term.columns].append(position)
    steps: dict[tuple[str, ...], Step] = {tuple(step.column_names): step for step in recipe.steps}
    parts = []
    for names, own in positions.items():
        terms, kind = X[:, own], recipe.terms[own[0]].kind
        is_wide = kind == "word" or len(own) > MOST_JOINT_LEVELS
        if kind != "indicator" and not is_wide:
            terms = _whitened(dense(terms), sample.weight / sample.weight.sum())
        shapes = None if is_wide else np.eye(len(own))[None]
        size = 1.0 if kind == "word" else FIRST_SIZE_APART
        block = TermBlock(len(own), (kind,), np.full(1, size), shapes)
        parts.append(Part(steps[names], sparse.csr_array(terms), block))
    return Draft(sample, parts).learnt(MAIN_ROUNDS)


def _whitened(terms: Floats, shares: Floats) -> Floats:
    """Give uncorrelated terms of variance 1, so that a ridge treats a bend as it does a line."""
    terms = terms - terms[0]  # A constant term is now exactly zero.
    terms -= shares @ terms
    terms /= np.sqrt(np.maximum(shares @ terms**2, TINY))
    variances, directions = np.linalg.eigh(terms.T * shares @ terms)
    return terms @ (directions * (variances > 1e-9) / np.sqrt(variances.clip(1e-9)))


def _without_weakest(selection: Selection, draft: Draft, settings: FeatureSettings) -> Selection:
    """Drop the weakest column, until all earn their place and there are not too many."""
    assert draft.coefficients is not None
    fit = Elimination(Smoothed(draft.rows(), draft.prior()), draft.coefficients.ravel())
    blocks = {part.step.column_names[0]: k for k, part in enumerate(draft.parts)}
    candidates = len(selection.kept) + len(selection.dropped)
    most = settings.select if isinstance(settings.select, int) else candidates
    without_terms = [name for name in selection.kept if name not in {*blocks, *selection.required}]
    selection = selection.without(dict.fromkeys(without_terms, ADDS_LITTLE))

    def evidence_of_all() -> dict[str, float]:
        free = [name for name in selection.kept if name not in selection.required]
        return {name: fit.evidence_for(blocks[name]) for name in free}

    # A drop seldom weakens another column. So only the weakest is measured again, until the end.
    evidence = evidence_of_all()
    fresh = set(evidence)
    while evidence:
        name = min(reversed(evidence), key=lambda name: round(evidence[name], 6))
        if name not in fresh:
            evidence[name] = fit.evidence_for(blocks[name])
            fresh.add(name)
            continue
        count = len(selection.kept)
        # Where few of many candidates matter, each is unlikely to (Scott and Berger, 2010).
        odds_against = max(1.0, (candidates - count + 1) / count)
        is_weak = evidence[name] < LEAST_EVIDENCE + np.log(odds_against)
        if count == 1:
            return replace(selection, kept={name: BEST_OF_NONE if is_weak else EARNS})
        if is_weak or count > most:
            reason = ADDS_LITTLE if is_weak else f"features.select={most} leaves no room for it"
            selection = selection.without({name: reason})
            fit.drop(blocks[name])
            del evidence[name]
            fresh = set()
        elif len(fresh) < len(evidence):
            evidence = evidence_of_all()
            fresh = set(evidence)
        else:
            break
    return selection


def _effects_by_column(draft: Draft) -> dict[str, Floats]:
    """Return each column's effect in some rows, scaled so that a product is a correlation."""
    rows = slice(None, None, 1 + len(draft.sample) // ROWS_TO_COMPARE)
    effects = {}
    for part, coefficients in zip(draft.parts, draft.effects(), strict=True):
        if len(part.step.column_names) == 1:
            effect = (part.X @ coefficients.T)[rows]
            effect = (effect - effect.mean(axis=0)).ravel()
            effects[part.step.column_names[0]] = effect / max(float(np.linalg.norm(effect)), 1e-9)
    return effects


def _with_likenesses(selection: Selection, effects: dict[str, Floats]) -> Selection:
    """Where a dropped column is much like a kept one, give that as the reason."""
    kept = [name for name in selection.kept if name in effects]
    of_kept = np.array([effects[name] for name in kept])
    reasons = {}
    for name, reason in selection.dropped.items():
        if kept and reason == ADDS_LITTLE and name in effects:
            likeness = np.abs(of_kept @ effects[name])
            if likeness.max() > ALIKE:
                reasons[name] = f"it says much the same as {quoted([kept[likeness.argmax()]])}"
    return selection.without(reasons)


def information_value(table: Table, column: Column, fewest_rows: int) -> float:
    """Return the usual measure of one column alone, over its levels or about ten bins.

    With more than two classes it is the mean for each against the rest. Free text has none.
    """
    if column.kind == "text":
        return np.nan
    classes = len(table.schema.classes)
    _, bins = np.unique(_bins(table, column, fewest_rows), return_inverse=True)
    cells = bins * classes + table.y
    counts = np.bincount(cells, table.weight, (bins.max() + 1) * classes).reshape(-1, classes)
    sides = np.array([counts, counts.sum(axis=1, keepdims=True) - counts])
    sides += 0.5 * (sides <= 0).any(axis=0)  # A bin that lacks a class would be infinite.
    own, rest = sides / sides.sum(axis=1, keepdims=True)
    return float(((own - rest) * np.log(own / rest)).sum(axis=0).mean())


def _bins(table: Table, column: Column, fewest_rows: int) -> Ints:
    """Number each row's bin. The gaps, each special code and the rare levels have their own."""
    if column.kind == "category":
        codes = table.features[column.name].cat.codes.to_numpy(int) + 1  # A gap is now 0.
        is_rare = np.bincount(codes, table.observations)[codes] < fewest_rows
        return np.where(is_rare & (codes > 0), -1, codes)
    values = table.numbers[column.name]
    bins = np.full(len(values), -1)
    for position, code in enumerate(column.special):
        bins[values == code] = -2 - position
    is_amount = ~np.isnan(values) & (bins == -1)
    _, ranks = np.unique(values[is_amount], return_inverse=True)
    weights = np.bincount(ranks, table.weight[is_amount])
    if len(weights) > INFORMATION_BINS:
        middles = (weights.cumsum() - weights / 2) / weights.sum()
        ranks = (INFORMATION_BINS * middles).astype(int)[ranks]
    bins[is_amount] = ranks
    return bins


def describe_selection(lines: pd.DataFrame) -> str:
    """Say in a sentence what `selection.csv` holds."""
    kept = lines[lines["kept"]]
    text = f"{len(kept):,} of {counted(len(lines), 'column')} kept"
    if (kept["reason"] == BEST_OF_NONE).any():
        return f"{text}: none earns its place, so the best one stays"
    return f"{text}; selection.csv says why"
