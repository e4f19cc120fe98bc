"""`logitlab serve` answers requests for predictions, on this machine alone."""

import uvicorn

from logitlab.pipeline.workspace.models import find_model_and_md5
from logitlab.pipeline.workspace.project import Project
from logitlab.ports import LOOPBACK, require_free_port
from logitlab.scoring.server import scoring_app


def serve(project: Project, model_name: str | None, port: int) -> None:
    model, model_md5 = find_model_and_md5(project, model_name)
    require_free_port(port)
    if model.status != "converged":
        print(f'Warning: the fit ended as "{model.status}".')
    print(f"Send rows to http://{LOOPBACK}:{port}/invocations\nCtrl+C stops it.", flush=True)
    app = scoring_app(model, model_md5)
    uvicorn.run(app, host=LOOPBACK, port=port, workers=1, log_level="warning")
