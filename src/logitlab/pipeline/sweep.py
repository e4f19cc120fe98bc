"""A Hydra multirun, whose trials are the children of one MLflow run."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from hydra import initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from logitlab.files import read_json, write_text
from logitlab.pipeline.preflight import preflight
from logitlab.pipeline.project import Project
from logitlab.pipeline.run import build_all
from logitlab.pipeline.settings import Request, hydra_errors
from logitlab.pipeline.track import provenance, track

QUIET = ["hydra.output_subdir=null", "hydra/job_logging=none", "hydra/hydra_logging=none"]


@dataclass(frozen=True)
class Trial:
    project: Project
    request: Request
    cache: Path
    parent: str

    def __call__(self, config: DictConfig) -> dict[str, Any]:
        settings = self.request.settings(config)
        for notice in preflight(settings):
            print(notice)
        swept = [o for o in HydraConfig.get().overrides.task if o not in self.request.for_hydra]
        draft = build_all(self.project, settings, self.cache)["report"]
        track(self.project, settings, draft, " ".join(swept), self.parent)
        metrics = read_json(draft / "metrics.json") if (draft / "metrics.json").exists() else {}
        row = dict(override.split("=", 1) for override in swept)
        status = read_json(draft / "run.json")["status"]
        return row | {"status": status, "log_loss": metrics.get("log_loss")}


def sweep(project: Project, request: Request, out: Path) -> None:
    from logitlab.tracking.store import Store

    store = Store(project.home)
    experiment = store.experiment("logitlab")
    parent = store.client.create_run(experiment, tags=provenance(project), run_name="sweep").info
    with (
        TemporaryDirectory() as scratch,
        hydra_errors(),
        initialize_config_dir(str(project.conf), version_base="1.3"),
    ):
        hydra = GlobalHydra.instance().hydra
        assert hydra is not None
        trial = Trial(project, request, Path(scratch), parent.run_id)
        overrides = [*request.for_hydra, *QUIET, f"hydra.sweep.dir='{scratch}'"]
        batches = hydra.multirun("config", trial, overrides, with_log_configuration=False)
    store.client.set_terminated(parent.run_id)
    board = pd.DataFrame(job.return_value for batch in batches for job in batch)
    board = board.sort_values("log_loss")
    write_text(out / "leaderboard.csv", board.to_csv(index=False))
    print(
        f"{board.to_string(index=False)}\n\nResults: {out}\nMLflow: run {parent.run_id} in {store}"
    )
