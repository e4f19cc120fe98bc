"""A check reports findings. A run keeps all of them in `checks.json`, and an error stops it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from logitlab.errors import CellError
from logitlab.files import read_json, round_for_hashing, write_json

if TYPE_CHECKING:
    from logitlab.data.read_log import Notice
    from logitlab.data.table import Table

Severity = Literal["ok", "warning", "error"]

FILE_NAME = "checks.json"


@dataclass(frozen=True)
class Finding:
    """A finding is one thing that a check has to say.

    A `warning` is for a model that is still right. An `error` stops the run.
    """

    severity: Severity
    message: str
    remedy: str = ""
    columns: list[str] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)  # the numbers behind the message
    final: bool = False  # true for an error that `checks.accept` cannot overrule
    check: str = ""  # the name of the check, which `run_checks` fills in
    # A cell may be personal. So these wordings, which quote cells, are printed but never stored.
    quoting_message: str = ""
    quoting_remedy: str = ""
    is_cause: bool = False  # true for a fault in the columns that would set off later checks too

    @classmethod
    def from_notice(cls, notice: "Notice") -> Self:
        """Report a decision that was made about the data, with its remedy if it has one."""
        values: dict[str, Any] = notice.values | {"notice": True}
        remedy = values.pop("remedy", "")
        return cls("ok", notice.message, remedy, notice.columns, values, check=notice.check)

    def for_terminal(self) -> str:
        """Return the message and the remedy, with the cells that they are about."""
        return f"{self.quoting_message or self.message}\n{self.quoting_remedy or self.remedy}"

    def given(self, in_force: Mapping[str, str]) -> Self:
        """Replace the advice that the run already follows by the words that say so.

        `in_force` has those words for each setting, as a remedy would write the setting.
        """
        sentences = []
        for sentence in re.split(r"(?<=\.) (?=[A-Z])", self.remedy):
            followed = [words for setting, words in in_force.items() if setting in sentence]
            sentences.append(followed[0] if followed else sentence)
        return replace(self, remedy=" ".join(dict.fromkeys(filter(None, sentences))))

    def as_json(self) -> dict[str, Any]:
        return {
            "check": self.check,
            "severity": self.severity,
            "columns": self.columns,
            "message": self.message,
            "remedy": self.remedy,
            "values": self.values,
        }


@dataclass(frozen=True)
class Findings:
    """This is the result of the checks: every finding, in the order in which it was made."""

    items: list[Finding] = field(default_factory=list)

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self if finding.severity == "error"]

    def as_json(self) -> list[dict[str, Any]]:
        return round_for_hashing([finding.as_json() for finding in self])

    @classmethod
    def from_json(cls, entries: list[dict[str, Any]]) -> Self:
        return cls([Finding(**entry) for entry in entries])

    def save(self, folder: Path, note: str = "") -> None:
        """Write `checks.json`. A note tells its reader something about the whole file."""
        content: dict[str, Any] = {"findings": self.as_json()}
        if note:
            content["note"] = note
        write_json(folder / FILE_NAME, content)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.from_json(read_json(folder / FILE_NAME)["findings"])


def does_not_apply(reason: str) -> Finding:
    """Say that a check was not made, so that its `ok` is not taken for a pass."""
    return Finding("ok", f"This check does not apply: {reason}.", values={"applies": False})


def notices(table: "Table", check: str) -> Iterator[Finding]:
    """Yield the decisions, made while the file was read, that this check reports."""
    for notice in table.read_log.notices:
        if notice.check == check:
            yield Finding.from_notice(notice)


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
