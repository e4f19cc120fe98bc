"""From the penalty that was asked for to the one that is used."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Self

from logitlab.config import Settings
from logitlab.files import read_json, write_json
from logitlab.fitting.design import Design
from logitlab.fitting.splits import cross_validation
from logitlab.model.optimizers import Training
from logitlab.model.penalties import Penalty
from logitlab.model.rows import one_blas_thread
from logitlab.model.separation import Separation
from logitlab.model.training import train
from logitlab.model.tuning import Fold, cross_validated_strength
from logitlab.table.schema import Record
from logitlab.table.table import Table

EVENTS_A_PARAMETER = 10
TUNING_FOLDS = 5
Tick = Callable[[], object]


class PenaltyChoice(Record):
    name: str
    strength: float = 0.0
    l1_ratio: float = 0.5
    tuned: bool = False
    reason: str

    @property
    def penalty(self) -> Penalty:
        return Penalty(self.name, self.strength, self.l1_ratio)

    def save(self, folder: Path) -> None:
        write_json(folder / "penalty.json", self.model_dump())

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**read_json(folder / "penalty.json"))


def separation_of(design: Design, strategy: str) -> Separation | None:
    return train(design.objective(strategy, Penalty()), Training()).separation


def choose_penalty(design: Design, settings: Settings, tick: Tick) -> PenaltyChoice:
    """The choice that is made once, on all rows."""
    asked = settings.penalty
    name, reason = str(asked.name), "as set"
    if name == "auto" and asked.strength is not None:
        name, reason = "ridge", "a strength was set"
    elif name == "auto":
        name, reason = _automatic(design, settings.strategy.name)
    choice = PenaltyChoice(name=name, l1_ratio=asked.l1_ratio, reason=reason)
    if not choice.penalty.has_strength:
        return choice
    if asked.strength is not None:
        return choice.model_copy(update={"strength": asked.strength})
    return _tuned(choice, design, settings, tick)


def for_resample(
    choice: PenaltyChoice, table: Table, settings: Settings, tick: Tick
) -> PenaltyChoice:
    """A resample tunes the strength afresh, and falls back to ridge if it is separated."""
    if not (choice.tuned or choice.penalty.is_none):
        return choice
    design = Design.learn(table, settings.features)
    if choice.tuned:
        return _tuned(choice, design, settings, tick)
    if separation_of(design, settings.strategy.name):
        return _tuned(PenaltyChoice(name="ridge", reason="separated"), design, settings, tick)
    return choice


def _automatic(design: Design, strategy: str) -> tuple[str, str]:
    events = design.events_per_parameter
    if events < EVENTS_A_PARAMETER:
        return "ridge", f"{events:.2g} events a parameter, fewer than {EVENTS_A_PARAMETER}"
    if design.has_text or separation_of(design, strategy):
        return "ridge", "rare words separate" if design.has_text else "the data are separated"
    return "none", f"not separated, and {events:,.0f} events a parameter"


def _tuned(choice: PenaltyChoice, design: Design, settings: Settings, tick: Tick) -> PenaltyChoice:
    objective = design.objective(settings.strategy.name, replace(choice.penalty, strength=1.0))
    splits = cross_validation(design.table, TUNING_FOLDS, settings.seed)
    with one_blas_thread():
        folds = [Fold(objective, split.train, split.test) for split in splits]
        strength = cross_validated_strength(objective, folds, tick)
    # From a sample to all rows: the best ridge falls as 1 / n, and the best lasso as its root.
    strength *= design.table.fraction ** (0.5 if objective.penalty.l1 else 1.0)
    return choice.model_copy(update={"strength": strength, "tuned": True})
