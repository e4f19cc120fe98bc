"""A search chooses the settings to try. It takes a `Trial` and returns every `Outcome`.

Nothing else in a sweep knows how the settings were chosen.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryDirectory

from hydra import initialize_config_dir
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig, open_dict

from logitlab.errors import hydra_value
from logitlab.sweep.plan import source_of
from logitlab.sweep.spare_cores import SpareCores, process_count
from logitlab.sweep.trial import Outcome, Trial
from logitlab.workspace.settings import hydra_errors

# Hydra would otherwise write a log and a copy of the settings for each trial.
QUIET = ["hydra.output_subdir=null", "hydra/job_logging=none", "hydra/hydra_logging=none"]

Search = Callable[[Trial], list[Outcome]]


@dataclass(frozen=True)
class GridPoint:
    """A point holds one trial's composed settings, and the overrides that gave them."""

    config: DictConfig
    overrides: list[str]


@contextmanager
def grid_search(trial: Trial) -> Iterator[Search]:
    """Give a search of every combination of the swept values. Spare cores start on it at once."""
    points = _grid_points(trial)
    if points is None:
        yield _search_with_launcher
        return
    configs = [point.config for point in points]
    with SpareCores() as spare_cores:
        spare_cores.start(trial, configs, _processes_for(trial, configs))
        yield partial(_search_here, points, spare_cores)


def _grid_points(trial: Trial) -> list[GridPoint] | None:
    """Compose each trial once. Return None if the user has chosen a launcher or a sweeper."""
    words = trial.request.for_hydra
    if any("hydra/launcher" in key for key in trial.request.values_by_key):
        return None
    with _hydra(trial) as hydra:
        loader = hydra.config_loader
        sweep = loader.load_configuration("config", [*words, *QUIET], RunMode.MULTIRUN)
        choices = sweep.hydra.runtime.choices
        if choices["hydra/launcher"] != "basic" or choices["hydra/sweeper"] != "basic":
            return None
        listed_in_conf = [f"{key}={value}" for key, value in _swept_in_conf(sweep).items()]
        parser = OverridesParser.create(config_loader=loader)
        overrides = parser.parse_overrides([*listed_in_conf, *sweep.hydra.overrides.task])
        (combinations,) = BasicSweeper.split_arguments(overrides, max_batch_size=None)
        points = []
        for combination in combinations:
            config = loader.load_sweep_config(sweep, combination)
            with open_dict(config):
                del config["hydra"]
            points.append(GridPoint(config, combination))
    return points


def _swept_in_conf(sweep: DictConfig) -> dict[str, str]:
    return dict(sweep.hydra.sweeper.params or {})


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
    with TemporaryDirectory() as scratch, _hydra(trial) as hydra:
        overrides = [*trial.request.for_hydra, *QUIET, f"hydra.sweep.dir={hydra_value(scratch)}"]
        batches = hydra.multirun("config", trial, overrides, with_log_configuration=False)
    return [job.return_value for batch in batches for job in batch]


@contextmanager
def _hydra(trial: Trial) -> Iterator[Hydra]:
    with hydra_errors(), initialize_config_dir(str(trial.project.conf), version_base="1.3"):
        hydra = GlobalHydra.instance().hydra
        assert hydra is not None
        yield hydra
