"""Search a sweep that has an `interval(...)`, choosing each trial from the ones before it.

Optuna's Parzen estimator (TPE) proposes the settings from the losses so far.
"""

import math

import optuna
from hydra.core.override_parser.types import IntervalSweep, Override
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from logitlab.analysis.evaluation.leaderboard import TIE_DECIMALS, Entry, ranked, varying_keys
from logitlab.config import SearchSettings
from logitlab.errors import UserError, listing
from logitlab.files import fingerprint
from logitlab.pipeline.sweep.plan import Space
from logitlab.pipeline.sweep.trial import Outcome, Trial

# A repeated proposal costs no trial. This limit ends a search that has run out of new settings.
PROPOSALS_PER_TRIAL = 10
# These always change what is scored. Other settings may do so, which only their trials can show.
KEYS_THAT_SPLIT_THE_RANKING = ("data", "data.path", "data.target", "validation")
SEED_LIMIT = 2**32  # NumPy's generator in Optuna takes no larger seed

DIGITS = 3  # more digits change no model, and make a setting hard to read and to type
# Optuna's default of ten random trials would use up most of a small budget. The number does not
# follow the budget, so that a longer search begins with the trials of a shorter one.
RANDOM_TRIALS = 6


class AdaptiveSearch:
    """This search keeps no state on disk. Run again, it finds its earlier trials in the cache."""

    def __init__(self, space: Space) -> None:
        """Refuse a search that cannot work, before any trial is run or logged."""
        if space.has_chosen("launcher"):
            raise UserError(
                "A search over an interval(...) runs its trials one after another, so it takes no "
                "launcher. Add hydra/launcher=basic, or list the values to try."
            )
        for override in space.overrides:
            key = override.key_or_group
            if override.is_sweep_override() and key in KEYS_THAT_SPLIT_THE_RANKING:
                raise _cannot_be_ranked([key])
        self._space = space
        self._budget = SearchSettings.parse(dict(space.config.search)).trials
        seed = int(fingerprint([space.config.seed]), 16) % SEED_LIMIT
        self._proposer = Proposer(space.overrides, seed)

    def __call__(self, trial: Trial) -> list[Outcome]:
        """Run different trials until the budget is spent."""
        outcomes: dict[tuple[str, ...], Outcome] = {}
        for _ in range(PROPOSALS_PER_TRIAL * self._budget):
            number, words = self._proposer.ask()
            point = tuple(words)
            if point not in outcomes:
                outcomes[point] = trial.run(self._space.compose(words), words)
                self._require_one_ranking([outcome.entry for outcome in outcomes.values()])
            self._proposer.tell(number, outcomes[point].entry.log_loss)
            if len(outcomes) == self._budget:
                break
        else:
            print(f"The search ends after {len(outcomes)} trials, as it only repeats them.")
        return list(outcomes.values())

    def _require_one_ranking(self, entries: list[Entry]) -> None:
        """Stop as soon as two trials have losses that do not compare."""
        groups = ranked(entries)
        if len(groups) == 1:
            return
        differing_keys = varying_keys([group[0] for group in groups])
        listed_keys = [
            override.key_or_group
            for override in self._space.overrides
            if override.is_discrete_sweep() and override.key_or_group in differing_keys
        ]
        raise _cannot_be_ranked(listed_keys or differing_keys)


def _cannot_be_ranked(keys: list[str]) -> UserError:
    return UserError(
        f"Trials that differ in {listing(keys)} are scored on different rows or by a different "
        "kind of validation, so a search cannot rank them together.\n"
        "Run one search for each value, or replace each interval(...) with a list of values."
    )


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
