"""Work out what is known of a sweep before its first trial, so that mistakes are found early.

That is which settings it varies, what its trials have in common, and that its folder is free.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from hydra import initialize_config_dir
from hydra._internal.hydra import Hydra
from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from logitlab.config import TrackingSettings
from logitlab.errors import UserError
from logitlab.pipeline.workspace.ownership import LEADERBOARD_FILES, plot_name
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.results import FILES
from logitlab.pipeline.workspace.settings import Request, as_hydra_takes, composed, hydra_errors

# Hydra would otherwise write a log and a copy of the settings for each trial.
QUIET = ["hydra.output_subdir=null", "hydra/job_logging=none", "hydra/hydra_logging=none"]

TRIALS_FOLDER = ".trials"


@dataclass(frozen=True)
class SweepPlan:
    """A plan holds what all the trials of a sweep have in common."""

    swept_keys: list[str]
    tracking: TrackingSettings
    source: Path | None  # where the data is swept, each trial checks its own as well

    @property
    def file_names(self) -> list[str]:
        """Name the files that the sweep is going to write."""
        plots = [f"{plot_name(key)}.png" for key in self.swept_keys]
        return [*FILES, *LEADERBOARD_FILES, *plots]


def plan_sweep(project: Project, request: Request) -> SweepPlan:
    """Compose the settings that are not swept, since a mistake in them would fail every trial."""
    with hydra_errors():
        overrides = OverridesParser.create().parse_overrides(request.overrides)
    swept_keys = []
    fixed_words = []
    for override in overrides:
        if override.is_sweep_override():
            swept_keys.append(override.key_or_group)
        else:
            fixed_words.append(override.input_line or "")

    config = composed(project, Request(fixed_words, request.data))
    if config.validation.name == "none":
        raise UserError(
            "A sweep ranks by out-of-sample log-loss, so it cannot have validation=none."
        )
    tracking = TrackingSettings.parse(dict(config.tracking))
    return SweepPlan(swept_keys, tracking, source_of(project, request, config))


def source_of(project: Project, request: Request, config: DictConfig) -> Path | None:
    """Return where the settings say that the data is, whether or not it is there."""
    with hydra_errors():
        path = request.data.get("path") or OmegaConf.select(config, "data.path")
    if not path:
        return None
    return project.root / Path(str(path)).expanduser()


@dataclass(frozen=True)
class Space:
    """A space holds a sweep's overrides, and composes the settings of any trial among them."""

    loader: ConfigLoader
    config: DictConfig  # with Hydra's own settings, and without the swept values
    overrides: list[Override]  # one for each key

    @classmethod
    def read(cls, conf: Path, request: Request) -> "Space":
        """Parse the overrides. The command line wins over a file of `conf/sweep/`."""
        with initialized_hydra(conf) as hydra:
            loader = hydra.config_loader
            words = [*request.for_hydra, *QUIET]
            config = loader.load_configuration("config", words, RunMode.MULTIRUN)
            params = config.hydra.sweeper.get("params") or {}
            listed_in_conf = [f"{key}={value}" for key, value in params.items()]
            parser = OverridesParser.create(config_loader=loader)
            overrides = parser.parse_overrides([*listed_in_conf, *config.hydra.overrides.task])
        overrides_by_key = {override.get_key_element(): override for override in overrides}
        return cls(loader, config, list(overrides_by_key.values()))

    @property
    def fixed_keys(self) -> frozenset[str]:
        """Give the keys, as they are written, that have one value in every trial."""
        fixed = [override for override in self.overrides if not override.is_sweep_override()]
        return frozenset(override.get_key_element() for override in fixed)

    @property
    def has_interval(self) -> bool:
        return any(override.is_interval_sweep() for override in self.overrides)

    def has_chosen(self, plugin: str) -> bool:
        """Say whether the user has chosen a `launcher` or a `sweeper` other than Hydra's basic."""
        return bool(self.config.hydra.runtime.choices[f"hydra/{plugin}"] != "basic")

    def compose(self, words: list[str]) -> DictConfig:
        """Compose the settings of the trial that has these overrides."""
        with hydra_errors():
            config = self.loader.load_sweep_config(self.config, list(map(as_hydra_takes, words)))
        with open_dict(config):
            del config["hydra"]
        return config


@contextmanager
def initialized_hydra(conf: Path) -> Iterator[Hydra]:
    with hydra_errors(), initialize_config_dir(str(conf), version_base="1.3"):
        hydra = GlobalHydra.instance().hydra
        assert hydra is not None
        yield hydra


@contextmanager
def sweep_lock(out: Path) -> Iterator[None]:
    """Hold the folder for this sweep, and refuse at once if another sweep holds it."""
    try:
        lock = FileLock(out / ".logitlab-sweep-lock").acquire(timeout=0)
    except Timeout:
        raise UserError(f"Another sweep is using {out}. Wait, or give another --out.") from None
    with lock:
        yield
