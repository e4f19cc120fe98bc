"""What a check reports."""

from dataclasses import dataclass, field
from typing import Any, Literal

Severity = Literal["ok", "warning", "error"]


@dataclass(frozen=True)
class Finding:
    """A `warning` is for a model that is still right. An `error` stops the run."""

    severity: Severity
    message: str
    remedy: str = ""
    columns: list[str] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)
