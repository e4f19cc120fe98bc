"""A search chooses the settings to try. It takes a `Trial` and returns every `Outcome`.

Nothing else in a sweep knows how the settings were chosen.
"""

from tempfile import TemporaryDirectory

from hydra import initialize_config_dir
from hydra.core.global_hydra import GlobalHydra

from logitlab.errors import hydra_value
from logitlab.sweep.trial import Outcome, Trial
from logitlab.workspace.settings import hydra_errors

# Hydra would otherwise write a log and a copy of the settings for each trial.
QUIET = ["hydra.output_subdir=null", "hydra/job_logging=none", "hydra/hydra_logging=none"]


def search_grid(trial: Trial) -> list[Outcome]:
    """Try every combination of the swept values, as a Hydra multirun with the chosen launcher."""
    with (
        TemporaryDirectory() as scratch,
        hydra_errors(),
        initialize_config_dir(str(trial.project.conf), version_base="1.3"),
    ):
        hydra = GlobalHydra.instance().hydra
        assert hydra is not None
        overrides = [*trial.request.for_hydra, *QUIET, f"hydra.sweep.dir={hydra_value(scratch)}"]
        batches = hydra.multirun("config", trial, overrides, with_log_configuration=False)
    return [job.return_value for batch in batches for job in batch]
