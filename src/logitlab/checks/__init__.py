"""One check a file. To add one, write its `check` function and name the module here."""

from importlib import import_module
from typing import Any

from logitlab.checks.study import Study
from logitlab.config import Settings
from logitlab.model.rows import one_blas_thread
from logitlab.table.table import Table

CHECKS = (
    "target",
    "data_quality",
    "leakage",
    "independence",
    "sample_size",
    "multicollinearity",
    "separation",
    "linearity",
    "influence",
    "relevance",
)


def run_checks(table: Table, settings: Settings) -> list[dict[str, Any]]:
    study, findings = Study(table, settings), []
    for name in CHECKS:
        with one_blas_thread():
            found = list(import_module(f"{__name__}.{name}").check(study))
        for finding in found:
            entry = finding.as_json(name)
            if finding.severity == "error" and name in settings.checks.accept and not finding.final:
                entry |= {"severity": "warning", "remedy": "Overruled by checks.accept."}
            findings.append(entry)
        if name == "target" and any(entry["severity"] == "error" for entry in findings):
            break  # the other checks need a usable target
    return findings
