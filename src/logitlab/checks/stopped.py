"""A check ends a run by raising `Stopped`."""

from typing import Any

from logitlab.checks.finding import Findings
from logitlab.errors import UserError


class Stopped(UserError):
    """A finding of severity `error` ends the run before training.

    `source` is the name of the data file. `findings` holds all findings as `checks.json` lists
    them, so that a sweep can store the error and raise it again in another trial.
    """

    def __init__(self, source: str, findings: Findings | list[dict[str, Any]]) -> None:
        if not isinstance(findings, Findings):
            findings = Findings.from_json(findings)
        paragraphs = [f"{source}: {error.message}\n{error.remedy}" for error in findings.errors]
        super().__init__("\n\n".join(paragraphs))
        self.source = source
        self.findings = findings.as_json()
