"""DVC runs `setup` and `track` every time. A receipt lets them skip work that is already done.

A receipt holds the result of some work, and a hash of the state of all that the work depends on.
"""

from pathlib import Path

from logitlab.files import fingerprint, read_json, write_json
from logitlab.pipeline.workspace.project import Project


def read_receipt(project: Project, work: str, state: object) -> str | None:
    """Return the result that the work gave in this state, or None if it must be done again."""
    file = _receipt_file(project, work)
    if not file.exists():
        return None
    receipt = read_json(file)
    return receipt["result"] if receipt["state"] == fingerprint(state) else None


def write_receipt(project: Project, work: str, state: object, result: str) -> None:
    write_json(_receipt_file(project, work), {"state": fingerprint(state), "result": result})


def _receipt_file(project: Project, work: str) -> Path:
    return project.root / "build" / "receipts" / f"{work}.json"
