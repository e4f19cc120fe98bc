"""Serve MLflow's web interface on this machine alone."""

import os
import sys
from typing import NoReturn

from logitlab.tracking.store import Store


def serve(store: Store, port: int) -> NoReturn:
    """Become the server, so that whatever stops this process stops it."""
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", store.uri]
    # With MLflow's job runners and four workers it would start sixteen processes.
    command += ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command += ["--uvicorn-opts", "--log-level warning"]
    os.execve(sys.executable, command, os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})
