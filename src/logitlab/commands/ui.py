"""`logitlab ui` opens the project's runs in MLflow's web interface."""

from logitlab.tracking.store import Store
from logitlab.tracking.ui import serve
from logitlab.workspace.project import Project
from logitlab.workspace.settings import load_settings


def ui(project: Project, port: int) -> None:
    experiment = load_settings(project).tracking.experiment
    serve(Store.of(project.home), experiment, port)
