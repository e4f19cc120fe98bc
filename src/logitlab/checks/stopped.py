"""A check ends a run by raising `Stopped`."""

from typing import Any

from logitlab.checks.finding import Findings
from logitlab.data.formats.cell_error import CellError


class Stopped(CellError):
    """A finding of severity `error` ends the run before training.

    `source` is the name of the data file. `findings` holds all findings as `checks.json` lists
    them, so that a sweep can store the error and raise it again in another trial.
    """

    def __init__(self, source: str, findings: Findings | list[dict[str, Any]]) -> None:
        if not isinstance(findings, Findings):
            findings = Findings.from_json(findings)
        printed = [f"{source}: {error.for_terminal()}" for error in findings.errors]
        stored = [f"{source}: {error.message}\n{error.remedy}" for error in findings.errors]
        super().__init__("\n\n".join(printed), "\n\n".join(stored))
        self.args = (source, findings)
        self.source = source
        self.findings = findings.as_json()
