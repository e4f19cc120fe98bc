"""A Hydra multirun, whose trials are the children of one MLflow run."""

import functools
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from filelock import FileLock, Timeout
from hydra import initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from logitlab.config import TrackingSettings
from logitlab.errors import UserError, hydra_value, shell_word
from logitlab.evaluation.comparison import ranked
from logitlab.files import fingerprint, md5, write_json
from logitlab.stages.cache import Cache, code_version
from logitlab.stages.track import provenance
from logitlab.sweep.leaderboard import TRIALS_FOLDER, Leaderboard
from logitlab.sweep.trial import Destination, Outcome, Trial
from logitlab.workspace.ownership import plot_name
from logitlab.workspace.privacy import keep_out_of_git
from logitlab.workspace.project import Project
from logitlab.workspace.results import FILES, publish, require_publishable, result_files
from logitlab.workspace.settings import Request, composed, hydra_errors

if TYPE_CHECKING:
    from logitlab.tracking.sweeps import Parent

QUIET = ["hydra.output_subdir=null", "hydra/job_logging=none", "hydra/hydra_logging=none"]


def sweep(project: Project, request: Request, out: Path) -> None:
    with hydra_errors():
        overrides = OverridesParser.create().parse_overrides(request.overrides)
    config = _fixed_config(project, request, overrides)
    tracking = TrackingSettings.parse(dict(config.tracking))
    problems: list[str] = []
    require_publishable(out, _file_names(overrides), _fixed_source(project, request, config))
    cache = Cache(out.absolute() / TRIALS_FOLDER, attempt=uuid4().hex)
    keep_out_of_git(cache.root)  # it holds a copy of the rows
    with _alone_in(out), _parent(project, request, tracking, out, problems) as parent:
        destination = None
        if parent:
            tags = provenance(project) | {"mlflow.parentRunId": parent.run_id}
            destination = Destination(parent.store.uri, parent.experiment, tags)
        outcomes = _launch(Trial(project, request, cache, destination))
        problems += {outcome.not_logged for outcome in outcomes} - {""}
        for notice in dict.fromkeys(n for outcome in outcomes for n in outcome.notices):
            print(notice)
        _conclude(project, outcomes, cache, out, None if problems else parent)
    if problems:
        raise UserError(f"{problems[0]}\nNo results are lost. Run the sweep again to log them.")
    print(f"MLflow: run {parent.run_id} in {parent.store}." if parent else "Tracking is off.")


def _fixed_config(project: Project, request: Request, overrides: list[Override]) -> DictConfig:
    """Compose the settings that are not swept, whose mistakes would be every trial's."""
    fixed = [o.input_line or "" for o in overrides if not o.is_sweep_override()]
    config = composed(project, Request(fixed, request.data))
    if config.validation.name == "none":
        raise UserError(
            "A sweep ranks by out-of-sample log-loss, so it cannot have validation=none."
        )
    return config


def _fixed_source(project: Project, request: Request, config: DictConfig) -> Path | None:
    """Locate the data before any trial starts. Where it is swept, each trial checks its own."""
    with hydra_errors():
        path = request.data.get("path") or OmegaConf.select(config, "data.path")
    return project.root / Path(str(path)).expanduser() if path else None


def _file_names(overrides: list[Override]) -> list[str]:
    """Name the files that the sweep is going to write."""
    swept_keys = [override.key_or_group for override in overrides if override.is_sweep_override()]
    plots = [f"{plot_name(key)}.png" for key in swept_keys]
    return [*FILES, "leaderboard.csv", "loss_curves.png", *plots]


def _launch(trial: Trial) -> list[Outcome]:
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


def _conclude(
    project: Project, outcomes: list[Outcome], cache: Cache, out: Path, parent: "Parent | None"
) -> None:
    """The leaderboard, its plots, and the winner's results."""
    standings = Leaderboard(ranked([outcome.entry for outcome in outcomes]))
    best = next((o for o in outcomes if o.entry is standings.winner), None)
    used = {name for outcome in outcomes for name in outcome.folders}
    with TemporaryDirectory() as scratch:
        curves = {id(o.entry): o.curves for o in outcomes if o.curves is not None}
        files, results = standings.write(Path(scratch), curves), []
        if best and best.settings:
            build = cache.build(project.data_file(best.settings.data.path), best.settings)
            results, used = result_files(build["report"]), used | {build["report"].name}
        elif findings := outcomes[0].findings:
            write_json(Path(scratch, "checks.json"), {"findings": findings})
            files.append(Path(scratch, "checks.json"))
        anything_ranked = any("log_loss" in outcome.entry.metrics for outcome in outcomes)
        if anything_ranked or not (out / "model.json").exists():
            publish(files + results, out)
        cache.keep_only(used)
        print(f"\n{standings}")
        if parent:
            page = [path for path in results if path.name == "report.html"]
            loss, winner = (best.entry.log_loss, best.entry.run_id) if best else (0.0, "")
            parent.report(files + page, loss, winner, {o.entry.run_id for o in outcomes})
    if not anything_ranked:
        message = "No trial gave a model."
        if (out / "model.json").exists():
            message += f" The results in {out} are from an earlier run."
        raise UserError(message)
    if best:
        print(f"\n{_how_to_keep(project, best)}")
    print(f"\nResults: {out} (leaderboard.csv, plots{', and the best model' * bool(best)})")


def _how_to_keep(project: Project, best: Outcome) -> str:
    assert best.settings
    flat, keys = best.settings.flat(), dict(best.entry.keys)
    words = []
    if keys.get("data") == "blank":
        del keys["data"]
        words = [shell_word(flat["data.path"]), "--target", shell_word(flat["data.target"])]
    keys.pop("sweep", None)
    words += [shell_word(f"{key}={value}") for key, value in keys.items() if "tracking" not in key]
    if not project.is_clone:
        return f"To run the winner alone:\n  logitlab run {' '.join(words)}"
    return f"To make the winner the pipeline's setting:\n  uv run logitlab use {' '.join(words)}"


@contextmanager
def _alone_in(out: Path) -> Iterator[None]:
    try:
        lock = FileLock(out / ".logitlab-sweep-lock").acquire(timeout=0)
    except Timeout:
        raise UserError(f"Another sweep is using {out}. Wait, or give another --out.") from None
    with lock:
        yield


@contextmanager
def _parent(
    project: Project, request: Request, tracking: TrackingSettings, out: Path, problems: list[str]
) -> Iterator["Parent | None"]:
    """A store that cannot be reached is added to `problems`, and the sweep goes on without it."""
    if not tracking.enabled:
        yield None
        return
    from logitlab.tracking import sweeps
    from logitlab.tracking.store import Store, StoreError

    hash_of = functools.cache(lambda path: md5(project.data_file(path)))

    def is_current(run: Any) -> bool:
        known = run.data.tags.get("data.md5")
        return known is None or known == hash_of(run.data.params["data.path"])

    asked = [word for word in request.overrides if not word.startswith("hydra")]
    tags = provenance(project) | {
        sweeps.PLACE: fingerprint([socket.gethostname(), str(out.resolve())]),
        sweeps.IDENTITY: fingerprint([asked, request.data, code_version(), md5(project.conf)]),
    }
    try:
        store = Store.of(project.home)
        with store.explaining():
            experiment, name = store.experiment(tracking.experiment), " ".join(["sweep", *asked])
            parent = sweeps.Parent.open(store, experiment, name[:200], tags, is_current)
    except StoreError as error:
        problems.append(str(error))
        print(f"{error}\nThe sweep goes on without it.", flush=True)
        yield None
        return
    status = "KILLED"
    try:
        with store.explaining():
            yield parent
        status = "FINISHED"
    except Exception:
        status = "FAILED"
        raise
    finally:
        with suppress(StoreError), store.explaining():
            parent.close(status)
