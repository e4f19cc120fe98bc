"""Work out what is known of a sweep before its first trial, so that mistakes are found early."""

from dataclasses import dataclass
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf

from logitlab.config import TrackingSettings
from logitlab.errors import UserError
from logitlab.pipeline.workspace.ownership import LEADERBOARD_FILES, plot_name
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.results import FILES
from logitlab.pipeline.workspace.settings import Request, composed, hydra_errors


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
