"""What a check reports."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from logitlab.table.table import Table

Severity = Literal["ok", "warning", "error"]


@dataclass(frozen=True)
class Finding:
    """A `warning` is for a model that is still right. An `error` stops the run."""

    severity: Severity
    message: str
    remedy: str = ""
    columns: list[str] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)
    final: bool = False  # an error that `checks.accept` cannot overrule

    def as_json(self, check: str) -> dict[str, Any]:
        keys = ("severity", "columns", "message", "remedy", "values")
        return {"check": check} | {key: getattr(self, key) for key in keys}


def does_not_apply(reason: str) -> Finding:
    return Finding("ok", f"This check does not apply: {reason}.", values={"applies": False})


def notices(table: Table, check: str) -> Iterator[Finding]:
    """What was decided while the file was read."""
    for notice in table.read_log.notices:
        if notice.check == check:
            yield Finding(
                "ok", notice.message, "", notice.columns, notice.values | {"notice": True}
            )
