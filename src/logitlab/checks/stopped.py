"""The error with which a check ends a run."""

from typing import Any

from logitlab.errors import UserError


class Stopped(UserError):
    """A finding of severity `error` ends the run before training."""

    def __init__(self, source: str, findings: list[dict[str, Any]]) -> None:
        errors = (finding for finding in findings if finding["severity"] == "error")
        super().__init__("\n\n".join(f"{source}: {e['message']}\n{e['remedy']}" for e in errors))
        self.source, self.findings = source, findings
