"""Hand simulated arrays to the parts of logitlab that take a table and settings."""

import numpy as np
import pandas as pd

from logitlab.config import Settings
from logitlab.data.formats.raw_table import RawTable
from logitlab.data.loading import table_from
from logitlab.data.table import Table
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.settings import Request, composed


def project_settings(*overrides: str, data: dict[str, str] | None = None) -> Settings:
    """Compose the project's settings for a table whose outcome is the column `y`."""
    if data is None:
        data = {"positive": "1"}
    request = Request(list(overrides), {"path": "simulated", "target": "y", **data})
    return request.settings(composed(Project.find(), request))


def as_table(X: np.ndarray, y: np.ndarray, settings: Settings) -> Table:
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    return table_from(RawTable(frame, "simulated"), settings.data, "impute")
