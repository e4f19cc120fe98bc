"""A search chooses the settings to try. It takes a `Trial` and returns every `Outcome`.

Nothing else in a sweep knows how the settings were chosen.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryDirectory

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from omegaconf import DictConfig

from logitlab.errors import hydra_value
from logitlab.pipeline.sweep.plan import source_of
from logitlab.pipeline.sweep.space import QUIET, Space, initialized_hydra
from logitlab.pipeline.sweep.spare_cores import SpareCores, process_count
from logitlab.pipeline.sweep.trial import Outcome, Trial

Search = Callable[[Trial], list[Outcome]]


@dataclass(frozen=True)
class GridPoint:
    """A point holds one trial's composed settings, and the overrides that gave them."""

    config: DictConfig
    overrides: list[str]


@contextmanager
def open_search(space: Space, trial: Trial) -> Iterator[Search]:
    """Give the search that suits the swept values. Spare cores start on a grid at once."""
    if space.has_interval and not space.has_chosen("sweeper"):
        from logitlab.pipeline.sweep.adaptive import (
            AdaptiveSearch,  # a grid does not wait for Optuna
        )

        yield AdaptiveSearch(space)
    elif space.has_chosen("launcher") or space.has_chosen("sweeper"):
        yield _search_with_launcher
    else:
        points = _grid_points(space)
        configs = [point.config for point in points]
        with SpareCores() as spare_cores:
            spare_cores.start(trial, configs, _processes_for(trial, configs))
            yield partial(_search_here, points, spare_cores)


def _grid_points(space: Space) -> list[GridPoint]:
    """Compose every combination of the swept values."""
    (combinations,) = BasicSweeper.split_arguments(space.overrides, max_batch_size=None)
    return [GridPoint(space.compose(words), words) for words in combinations]


def _processes_for(trial: Trial, configs: list[DictConfig]) -> int:
    if any(config.compute.name == "dask" for config in configs):
        return 1  # each such trial uses the cores itself
    sources = {source_of(trial.project, trial.request, config) for config in configs}
    return process_count(len(configs), {source for source in sources if source})


def _search_here(points: list[GridPoint], spare_cores: SpareCores, trial: Trial) -> list[Outcome]:
    """Return the outcomes in the grid's order, whichever order they were reached in."""
    outcomes = {}
    for number in spare_cores.in_best_order(len(points)):
        outcomes[number] = trial.run(points[number].config, points[number].overrides)
    spare_cores.close()  # no worker may write to the cache while the sweep tidies it
    return [outcomes[number] for number in sorted(outcomes)]


def _search_with_launcher(trial: Trial) -> list[Outcome]:
    """Run the trials as a Hydra multirun."""
    with TemporaryDirectory() as scratch, initialized_hydra(trial.project.conf) as hydra:
        overrides = [*trial.request.for_hydra, *QUIET, f"hydra.sweep.dir={hydra_value(scratch)}"]
        batches = hydra.multirun("config", trial, overrides, with_log_configuration=False)
    return [job.return_value for batch in batches for job in batch]
