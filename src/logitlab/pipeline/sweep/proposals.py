"""Propose each trial's settings from the losses so far, with Optuna's Parzen estimator (TPE)."""

import math

import optuna
from hydra.core.override_parser.types import IntervalSweep, Override
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from logitlab.analysis.evaluation.leaderboard import TIE_DECIMALS
from logitlab.errors import UserError

DIGITS = 3  # more digits change no model, and make a setting hard to read and to type
# Optuna's default of ten random trials would use up most of a small budget. The number does not
# follow the budget, so that a longer search begins with the trials of a shorter one.
RANDOM_TRIALS = 6


class Proposer:
    """The same seed and the same losses give the same proposals, so a search can be replayed."""

    def __init__(self, overrides: list[Override], seed: int) -> None:
        self._overrides = overrides
        self._distributions = {
            override.get_key_element(): _distribution(override)
            for override in overrides
            if override.is_sweep_override()
        }
        optuna.logging.set_verbosity(optuna.logging.WARNING)  # the sweep prints each trial itself
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
        self._study = optuna.create_study(direction="minimize", sampler=sampler)

    def ask(self) -> tuple[int, list[str]]:
        """Return the number of a new proposal, and all its overrides."""
        proposal = self._study.ask(self._distributions)
        words = []
        for override in self._overrides:
            key = override.get_key_element()
            if override.is_sweep_override():
                words.append(f"{key}={_as_text(override, proposal.params[key])}")
            else:
                words.append(f"{key}={override.get_value_element_as_str()}")
        return proposal.number, words

    def tell(self, number: int, log_loss: float) -> None:
        """Take a proposal's loss. It is infinite for a failure, which steers the search away."""
        self._study.tell(number, round(log_loss, TIE_DECIMALS))


def _distribution(override: Override) -> BaseDistribution:
    """Describe one swept setting. Choices and ranges are drawn by their place in the list."""
    interval = override.value()
    if not isinstance(interval, IntervalSweep):
        count = len(list(override.sweep_string_iterator()))
        if count == 0:
            raise UserError(f"{override.input_line} has no values. Give it at least one.")
        if override.is_range_sweep():
            return IntDistribution(0, count - 1)  # neighbours in a range have similar losses
        return CategoricalDistribution(range(count))

    low, high = _ends(interval)
    is_log = "log" in interval.tags
    if not -math.inf < low < high < math.inf:
        raise UserError(f"{override.input_line} needs two finite ends, with the smaller first.")
    if is_log and low <= 0:
        raise UserError(f"{override.input_line} is on a log scale, so start it above zero.")
    if isinstance(low, int):
        return IntDistribution(low, int(high), log=is_log)
    return FloatDistribution(low, high, log=is_log)


def _as_text(override: Override, drawn: float) -> str:
    """Spell what was drawn as the value of an override."""
    interval = override.value()
    if not isinstance(interval, IntervalSweep):
        return list(override.sweep_string_iterator())[int(drawn)]
    if isinstance(drawn, int):
        return str(drawn)
    low, high = _ends(interval)
    # In a narrow interval, such as 0.999 to 0.9999, the first digits are the same for all values.
    shared_digits = max(int(math.log10(max(abs(low), abs(high)) / (high - low))), 0)
    rounded = float(f"{drawn:.{DIGITS + shared_digits}g}")
    return str(min(max(rounded, low), high))


def _ends(interval: IntervalSweep) -> tuple[float, float]:
    assert interval.start is not None
    assert interval.end is not None
    return interval.start, interval.end
