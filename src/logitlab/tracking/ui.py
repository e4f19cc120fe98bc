"""Serve MLflow's web interface on this machine alone."""

import os
import socket
import sys

from logitlab.errors import UserError
from logitlab.tracking.store import Store

# With its job runners and four workers, MLflow would start sixteen processes.
LEAN = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}


def serve(store: Store, experiment: str, port: int) -> None:
    """Become the server, so that whatever stops this process stops it."""
    page = f"/#/experiments/{store.experiment(experiment)}/runs"
    if store.uri.startswith(("http:", "https:")):
        print(f"The runs are on a server already. Open {str(store).rstrip('/')}{page}")
        return
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError):
        raise UserError(
            f"Port {port} is in use or not allowed. Give another with --port."
        ) from None
    print(f"In a few seconds, open http://127.0.0.1:{port}{page}\nCtrl+C stops it.", flush=True)
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", store.uri]
    command += ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command += ["--uvicorn-opts", "--log-level warning"]
    os.execve(sys.executable, command, os.environ | LEAN | {"PYTHONWARNINGS": "ignore"})
