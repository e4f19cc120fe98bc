"""`logitlab sweep` tries several settings and ranks them."""

from dataclasses import replace
from pathlib import Path
from uuid import uuid4

from logitlab.pipeline.sweep.conclusion import conclude
from logitlab.pipeline.sweep.logbook import open_logbook
from logitlab.pipeline.sweep.plan import TRIALS_FOLDER, Space, plan_sweep, sweep_lock
from logitlab.pipeline.sweep.search import open_search
from logitlab.pipeline.sweep.trial import Cache, Trial
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.results import require_publishable
from logitlab.pipeline.workspace.settings import Request
from logitlab.progress import Progress


def sweep(project: Project, request: Request, out: Path) -> None:
    """Run the trials as the children of one MLflow run, and publish the winner's results."""
    request.require_target()
    plan = plan_sweep(project, request)
    require_publishable(out, plan.file_names, plan.source)
    space = Space.read(project.conf, request)
    cache = Cache(out.absolute() / TRIALS_FOLDER, attempt=uuid4().hex, project=project)
    trial = Trial(project, request, cache, destination=None, fixed_keys=space.fixed_keys)
    with (
        sweep_lock(out),
        # This comes first, so that spare cores fit trials while MLflow loads.
        open_search(space, trial) as search,
        open_logbook(project, request, plan.tracking, out) as logbook,
    ):
        with Progress("Sweeping"):
            outcomes = search(replace(trial, destination=logbook.destination))
        logbook.note_problems(outcomes)
        conclude(project, outcomes, cache, out, logbook)
    logbook.require_complete()
    print(logbook)
