"""MLflow loads a logged model through this module.

Every logged model stores the module's name, so the name is part of the stored format.
"""

from pathlib import Path

from logitlab.scoring.model import Model
from logitlab.scoring.serving import Scorer


def _load_pyfunc(path: str) -> Scorer:
    """MLflow calls this function by its name, with the path of `model.json`."""
    return Scorer(Model.load(Path(path)))
