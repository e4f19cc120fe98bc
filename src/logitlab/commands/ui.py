"""`logitlab ui` opens the project's runs in MLflow's web interface."""

from logitlab.pipeline.tracking.store import Store
from logitlab.pipeline.tracking.ui import serve
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.settings import load_settings


def ui(project: Project, port: int) -> None:
    experiment = load_settings(project).tracking.experiment
    serve(Store.of(project.home), experiment, port)
