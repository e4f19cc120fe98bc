"""Search a sweep that has an `interval(...)`, choosing each trial from the ones before it."""

from logitlab.analysis.evaluation.leaderboard import Entry, ranked, varying_keys
from logitlab.config import SearchSettings
from logitlab.errors import UserError, listing
from logitlab.files import fingerprint
from logitlab.pipeline.sweep.proposals import Proposer
from logitlab.pipeline.sweep.space import Space
from logitlab.pipeline.sweep.trial import Outcome, Trial

# A repeated proposal costs no trial. This limit ends a search that has run out of new settings.
PROPOSALS_PER_TRIAL = 10
# These always change what is scored. Other settings may do so, which only their trials can show.
KEYS_THAT_SPLIT_THE_RANKING = ("data", "data.path", "data.target", "validation")
SEED_LIMIT = 2**32  # NumPy's generator in Optuna takes no larger seed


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
