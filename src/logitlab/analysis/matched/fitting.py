"""A matched design keeps the terms that vary within sets. Its fits are scored within sets too."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field

from logitlab.analysis.fitting.dataset import MemoryDataset
from logitlab.analysis.fitting.design import LEAST_PART_IN_ALIAS, Design
from logitlab.analysis.fitting.fit import is_default, training_from
from logitlab.analysis.fitting.penalty import (
    EVENTS_A_PARAMETER,
    PenaltyChoice,
    describe_events_per_parameter,
)
from logitlab.analysis.fitting.result import mean_curve
from logitlab.arrays import Floats, Mask, Matrix, dense
from logitlab.config import Settings
from logitlab.data.schema import Record
from logitlab.data.table import Table
from logitlab.errors import UserError
from logitlab.features.recipe import Recipe
from logitlab.features.step import Term
from logitlab.files import fingerprint, read_json, round_for_hashing, write_json
from logitlab.model.likelihoods.conditional import ConditionalLoss, sets_by_shape
from logitlab.model.linalg import Cholesky, independent_columns
from logitlab.model.matched import best_strength, covariance_at, fit_conditional, separating_terms
from logitlab.model.objective import Point
from logitlab.model.optimizers import Training
from logitlab.model.training import Fit, Status

MOST_TERMS = 500  # Every step takes an exact Hessian.
# The recursion costs each set's rows times its cases. Beyond this a run would take many minutes.
MOST_CHOICES = 2e7
LEAST_VARIANCE = 1e-20  # of a standardised term within sets; less is rounding error
BLOCKS = 20  # of sets, over which two runs' losses are compared


def objective_of(X: Matrix, table: Table, scale: Floats) -> ConditionalLoss:
    """Make the objective of a table's sets. A row with a count stands for that many people."""
    people = np.repeat(np.arange(len(table)), table.weight.astype(int))
    sets = sets_by_shape((dense(X) / scale)[people], table.y[people] == 1, table.unit[people])
    return ConditionalLoss(sets)


@dataclass(frozen=True)
class MatchedDesign:
    design: Design  # with only the terms that can be estimated
    objective: ConditionalLoss  # of the standardised terms, without a penalty
    constant: list[Term]  # These do not vary within any set.
    aliased: list[Term]  # Within sets, these are combinations of others.
    is_entangled: Mask  # A term in such a combination carries the aliased term's effect too.

    @classmethod
    def of(cls, design: Design) -> Self:
        table, terms, scaling = design.table, design.terms, design.scaling
        _require_a_bearable_size(design)
        objective = objective_of(design.X, table, scaling.scale)
        gram = objective.hessian(objective.zero())
        varies = gram.diagonal() > LEAST_VARIANCE
        if not varies.any():
            raise UserError(
                f'{table.source}: no predictor varies within the sets of "{table.schema.matched}", '
                "so data.matched leaves nothing to estimate."
            )
        kept = varies.copy()
        kept[varies] = independent_columns(gram[varies][:, varies])
        is_aliased = varies & ~kept
        is_entangled = np.zeros(kept.sum(), bool)
        if is_aliased.any():
            parts = Cholesky(gram[kept][:, kept]).solve(gram[is_aliased][:, kept])
            is_entangled |= (np.abs(parts) > LEAST_PART_IN_ALIAS).any(axis=0)
        if not kept.all():
            recipe = design.recipe
            positions = np.delete(np.arange(len(recipe.all_terms)), recipe.dropped)
            dropped = sorted([*recipe.dropped, *positions[~kept].tolist()])
            design = replace(
                design,
                recipe=Recipe(
                    steps=recipe.steps, dropped=dropped, sparse_levels=recipe.sparse_levels
                ),
                X=design.X[:, np.flatnonzero(kept)],
                scaling=replace(scaling, centre=scaling.centre[kept], scale=scaling.scale[kept]),
            )
            objective = objective.of_terms(kept)
        constant, aliased = ([terms[i] for i in np.flatnonzero(m)] for m in (~varies, is_aliased))
        return cls(design, objective, constant, aliased, is_entangled)

    @property
    def fit(self) -> Fit:
        """This is the fit with no penalty. On separated data it goes as far as it can."""
        return self._unpenalised[0]

    @cached_property
    def _unpenalised(self) -> tuple[Fit, list[Floats]]:
        return _fit_with_steps(self.objective, Training())

    @cached_property
    def covariance(self) -> Floats:
        return covariance_at(self.objective, self.fit.theta)

    @property
    def separates(self) -> Mask:
        return separating_terms(self.covariance)

    @property
    def events_per_parameter(self) -> float:
        """A set counts by its cases or its controls, whichever are fewer."""
        events = sum(alike.cases * len(alike.numbers) for alike in self.objective.sets)
        return events / self.objective.size

    def trained(self, choice: PenaltyChoice, settings: Settings) -> tuple[Fit, list[Floats]]:
        """Give the fit, and its parameters at each step."""
        training = training_from(settings)
        if choice.penalty.is_none and is_default(training):
            return self._unpenalised
        return _fit_with_steps(self.objective.with_penalty(choice.penalty), training)

    def tuned(self, choice: PenaltyChoice, seed: int) -> PenaltyChoice:
        strength = best_strength(self.objective.with_penalty(choice.penalty), seed)
        return choice.model_copy(update={"strength": strength, "tuned": True})


def _fit_with_steps(objective: ConditionalLoss, training: Training) -> tuple[Fit, list[Floats]]:
    points: list[Point] = []
    fit = fit_conditional(objective, training, watch=points.append)
    return fit, [point.theta for point in points]


def _require_a_bearable_size(design: Design) -> None:
    table = design.table
    if len(design.terms) > MOST_TERMS:
        raise UserError(
            f"data.matched can fit {MOST_TERMS} terms, and there are {len(design.terms):,}. "
            "Name fewer columns in data.features."
        )
    sizes = np.bincount(table.unit, table.weight)
    cases = np.bincount(table.unit, table.weight * table.y)
    if sizes @ (np.minimum(cases, sizes - cases) - 1) > MOST_CHOICES:
        raise UserError(
            f"The sets of data.matched have up to {sizes.max():,.0f} people, which is too many for "
            "the exact likelihood. Sets so large need no conditioning: list "
            f'"{table.schema.matched}" in data.categorical instead.'
        )


def choose_penalty(matched: MatchedDesign, settings: Settings) -> PenaltyChoice:
    """Settle the penalty as for an ordinary model, but by the conditional likelihood."""
    asked = settings.penalty
    events = matched.events_per_parameter
    if asked.name != "auto":
        name, reason = str(asked.name), "as set"
    elif asked.strength is not None:
        name, reason = "ridge", "a strength was set"
    elif matched.separates.any():
        name, reason = "ridge", "the data are separated"
    elif settings.report.purpose == "explain":
        name, reason = "none", "a study does not shrink its estimates"
    else:
        name = "ridge" if events < EVENTS_A_PARAMETER else "none"
        reason = f"{describe_events_per_parameter(events)} events a parameter"
    choice = PenaltyChoice(name=name, l1_ratio=asked.l1_ratio, reason=reason)
    if choice.penalty.has_strength and asked.strength is None:
        return matched.tuned(choice, settings.seed)
    if choice.penalty.has_strength:
        choice = choice.model_copy(update={"strength": asked.strength})
    if choice.penalty.is_none and matched.separates.any():
        raise UserError(
            "The data are separated within the sets, so no estimate exists without a penalty. "
            "Use penalty=ridge."
        )
    return choice


def scores_by_set(objective: ConditionalLoss, theta: Floats) -> pd.DataFrame:
    return pd.concat(
        pd.DataFrame(
            {
                "log_loss": alike.derivatives(theta, 1)[0],
                "concordance": alike.concordances(theta),
                "baseline_log_loss": alike.baseline,
            },
            alike.numbers,
        )
        for alike in objective.sets
    )


class SetValidation(Record):
    """These are the means over held-out sets. Without a validation there are none."""

    scores: dict[str, float] = Field(default_factory=dict)
    method: str = "on the training sets, and so too good"
    folds: str | None = None
    block_losses: list[float] | None = None
    curve: list[float] = Field(default_factory=list)  # the held-out log-loss at each step
    failure: str = ""

    def save(self, folder: Path) -> None:
        write_json(folder / "sets.json", self.model_dump())

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**read_json(folder / "sets.json"))


def validate(dataset: MemoryDataset, settings: Settings, choice: PenaltyChoice) -> SetValidation:
    """Learn the terms and the penalty afresh for each split, and score the sets left out."""
    table = dataset.table
    parts, curves = [], []
    for split in dataset.splits(settings.validation, settings.seed):
        train, test = table.weighted(split.train), table.weighted(split.test)
        matched = MatchedDesign.of(Design.learn(train, settings.features))
        own = matched.tuned(choice, settings.seed) if choice.tuned else choice
        if own.penalty.is_none and matched.separates.any():
            own = matched.tuned(PenaltyChoice(name="ridge", reason="separated"), settings.seed)
        fit, steps = matched.trained(own, settings)
        if fit.status == Status.DIVERGED:
            return SetValidation(failure=fit.message)
        X = matched.design.recipe.matrix(test.features)
        tested = objective_of(X, test, matched.design.scaling.scale)
        parts.append(scores_by_set(tested, fit.theta))
        curves.append([tested.at(theta).value for theta in steps])
    if not parts:
        return SetValidation()
    held_out = pd.concat(parts)
    blocks = pd.factorize(held_out.index, sort=True)[0] % BLOCKS
    block_losses = np.bincount(blocks, held_out["log_loss"]) / len(held_out)
    kind = "a holdout" if settings.validation.name == "holdout" else "cross-validation"
    return SetValidation(
        scores=round_for_hashing(held_out.mean().to_dict()),
        method=f"within {held_out.index.nunique():,} sets that {kind} left out whole",
        curve=round_for_hashing(mean_curve(curves, [len(part) for part in parts])),
        folds=fingerprint([sorted(part.index.tolist()) for part in parts]),
        block_losses=round_for_hashing(block_losses.tolist()),
    )
