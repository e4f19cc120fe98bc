"""`logitlab sweep` tries several settings and ranks them."""

from pathlib import Path
from uuid import uuid4

from logitlab.stages.cache import Cache
from logitlab.sweep.conclusion import conclude
from logitlab.sweep.folder import TRIALS_FOLDER, sweep_lock
from logitlab.sweep.logbook import open_logbook
from logitlab.sweep.plan import plan_sweep
from logitlab.sweep.search import grid_search
from logitlab.sweep.trial import Trial
from logitlab.workspace.privacy import keep_out_of_git
from logitlab.workspace.project import Project
from logitlab.workspace.results import require_publishable
from logitlab.workspace.settings import Request


def sweep(project: Project, request: Request, out: Path) -> None:
    """Run the trials as the children of one MLflow run, and publish the winner's results."""
    request.require_target()
    plan = plan_sweep(project, request)
    require_publishable(out, plan.file_names, plan.source)
    cache = Cache(out.absolute() / TRIALS_FOLDER, attempt=uuid4().hex, project_root=project.root)
    keep_out_of_git(cache.root)  # it holds a copy of the rows
    with (
        sweep_lock(out),
        # This comes first, so that spare cores fit trials while MLflow loads.
        grid_search(Trial(project, request, cache, destination=None)) as search,
        open_logbook(project, request, plan.tracking, out) as logbook,
    ):
        outcomes = search(Trial(project, request, cache, logbook.destination))
        logbook.note_problems(outcomes)
        conclude(project, outcomes, cache, out, logbook)
    logbook.require_complete()
    print(logbook)
