"""This module goes from the penalty that was asked for to the one that is used."""

from pathlib import Path
from typing import Self

from logitlab.analysis.fitting.dataset import Dataset
from logitlab.analysis.fitting.design import Design, counts_show_separation
from logitlab.analysis.fitting.result import Tick
from logitlab.analysis.fitting.splits import Split, cross_validation
from logitlab.config import Settings
from logitlab.data.schema import Record
from logitlab.files import read_json, write_json
from logitlab.model.firth import MOST_COLUMNS, firth_applies
from logitlab.model.penalties import LEARNT, Penalty
from logitlab.model.tuning import TUNING_FOLDS

# With fewer events for each parameter, a fit without a penalty overfits (Peduzzi et al., 1996).
EVENTS_A_PARAMETER = 10


class PenaltyChoice(Record):
    """A choice is a penalty together with the reason why it is used."""

    name: str
    strength: float = 0.0
    l1_ratio: float = Penalty.l1_ratio
    tuned: bool = False  # whether cross-validation found the strength
    reason: str

    @property
    def penalty(self) -> Penalty:
        return Penalty(self.name, self.strength, self.l1_ratio)

    def save(self, folder: Path) -> None:
        write_json(folder / "penalty.json", self.model_dump())

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**read_json(folder / "penalty.json"))


class ResamplePenalties(Record):
    """These are the choices for the splits of a validation, in the order of the splits."""

    choices: list[PenaltyChoice]

    def save(self, folder: Path) -> None:
        write_json(folder / "resamples.json", self.model_dump())

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**read_json(folder / "resamples.json"))


def choose_penalty(dataset: Dataset, settings: Settings, tick: Tick) -> PenaltyChoice:
    """Settle the penalty's kind and strength. What the settings give is kept as it is."""
    asked = settings.penalty
    if settings.features.form != "linear":
        return PenaltyChoice(name=LEARNT, reason="each effect has a strength of its own")
    if asked.name != "firth" and not dataset.design.terms:
        return PenaltyChoice(name="none", reason="the offset is the only column")
    if asked.name != "auto":
        name, reason = str(asked.name), "as set"
    elif asked.strength is not None:
        name, reason = "ridge", "a strength was set"
    elif settings.report.purpose == "explain":
        name, reason = _kind_for_a_study(dataset.design, settings.strategy.name)
    else:
        name, reason = _automatic_kind(dataset.design, settings.strategy.name)
    choice = PenaltyChoice(name=name, l1_ratio=asked.l1_ratio, reason=reason)
    if not choice.penalty.has_strength:
        return choice
    if asked.strength is not None:
        return choice.model_copy(update={"strength": asked.strength})
    if asked.name != "auto":
        choice = choice.model_copy(update={"reason": "only its kind was set"})
    return _with_tuned_strength(choice, dataset, settings, tick)


def for_resample(
    choice: PenaltyChoice, dataset: Dataset, split: Split, settings: Settings, tick: Tick
) -> PenaltyChoice:
    """Adapt the choice for all rows to a resample: a tuned strength is tuned afresh."""
    if choice.tuned:
        return _with_tuned_strength(choice, dataset.training_part(split), settings, tick)
    return choice


def ridge_for_separated(resample: Dataset, settings: Settings, tick: Tick) -> PenaltyChoice:
    """Return the tuned ridge that stands in where a resample has no unpenalised estimate."""
    # All rows needed no penalty, so the search starts at a light one.
    light = 1 / resample.table.totals.sum()
    ridge = PenaltyChoice(name="ridge", strength=light, reason="separated")
    return _with_tuned_strength(ridge, resample, settings, tick)


def is_separated(design: Design, strategy: str) -> bool:
    """Say whether the design has no maximum-likelihood estimate. This takes one fit at most."""
    if counts_show_separation(design, strategy):
        return True
    return design.unpenalised_fit(strategy).separation is not None


def describe_events_per_parameter(events: float) -> str:
    """Write the ratio so that one which falls short of the rule of thumb never rounds up to it."""
    if events < 1:
        return f"{events:.2g}"
    if events < EVENTS_A_PARAMETER:
        events = min(events, EVENTS_A_PARAMETER - 0.1)
    return f"{events:,.1f}"


def _automatic_kind(design: Design, strategy: str) -> tuple[str, str]:
    """Return the name of the penalty that `penalty=auto` stands for, and the reason."""
    events = design.events(design.table.effective_counts, strategy) / len(design.terms)
    if events < EVENTS_A_PARAMETER:
        shown = describe_events_per_parameter(events)
        return "ridge", f"{shown} events a parameter, fewer than {EVENTS_A_PARAMETER}"
    if design.has_text:
        return "ridge", "rare words separate"
    if is_separated(design, strategy):
        return "ridge", "the data are separated"
    return "none", f"not separated, and {events:,.0f} events a parameter"


def _kind_for_a_study(design: Design, strategy: str) -> tuple[str, str]:
    """Return what `penalty=auto` stands for in a study, which shrinks only as a last resort."""
    if design.has_text or design.has_pixels:
        return _automatic_kind(design, strategy)
    if not is_separated(design, strategy):
        return "none", "a study does not shrink its estimates"
    if firth_applies(len(design.table.schema.classes), len(design.terms)):
        return "firth", "the data are separated"
    # This is said of the model that predicts. The odds ratios are Firth's with more classes too.
    limit = f"{MOST_COLUMNS:,} terms" if len(design.terms) > MOST_COLUMNS else "two classes"
    return "ridge", f"the data are separated, so a model of over {limit} is shrunk to predict"


def _with_tuned_strength(
    choice: PenaltyChoice, dataset: Dataset, settings: Settings, tick: Tick
) -> PenaltyChoice:
    """Tune on the dataset's own rows. A strength in `choice` is only where the search begins."""
    objective = dataset.design.objective(settings.strategy.name, choice.penalty)
    splits = cross_validation(dataset.table, TUNING_FOLDS, settings.seed)
    folds = [(split.train, split.test) for split in splits]
    strength = dataset.best_strength(objective, folds, tick)
    return choice.model_copy(update={"strength": strength, "tuned": True})
