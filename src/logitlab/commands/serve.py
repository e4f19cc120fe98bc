"""`logitlab serve` answers requests for predictions, on this machine alone."""

import uvicorn

from logitlab.ports import LOOPBACK, require_free_port
from logitlab.scoring.model import Model
from logitlab.scoring.server import scoring_app


def serve(model: Model, port: int) -> None:
    require_free_port(port)
    if model.status != "converged":
        print(f'Warning: the fit ended as "{model.status}".')
    print(f"Send rows to http://{LOOPBACK}:{port}/invocations\nCtrl+C stops it.", flush=True)
    uvicorn.run(scoring_app(model), host=LOOPBACK, port=port, workers=1, log_level="warning")
