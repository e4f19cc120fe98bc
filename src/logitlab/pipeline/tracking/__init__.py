"""Only this package touches MLflow. That takes seconds to import, so callers import it late."""

import logging
import os
import warnings

STORE_FILE = "mlflow.db"  # in the project's folder

# These tags and this file say where a run came from.
AUTHOR = "mlflow.user"
COMMIT = "mlflow.source.git.commit"
UNCOMMITTED = "git.uncommitted_changes"
DIFF_FILE = "uncommitted.diff"

# MLflow reads these when it is imported. A server that we start inherits them.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""
os.environ["MLFLOW_DISABLE_AGENT_HINT"] = "1"
# A logged model lists its own few requirements, and takes no copy of the project's uv files.
os.environ["MLFLOW_LOG_UV_FILES"] = "false"
os.environ["MLFLOW_UV_AUTO_DETECT"] = "false"
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", logging.getLevelName(logging.WARNING))
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")

# It warns, at every model, that an environment made by uv has no pip.
logging.getLogger("mlflow.utils.environment").setLevel(logging.ERROR)
warnings.filterwarnings("ignore", "IProgress not found")  # from its progress bars, in a notebook
