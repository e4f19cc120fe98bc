"""One check a file. To add one, write its `check` function and list the module here."""

from dataclasses import asdict
from typing import Any

from logitlab.checks import multicollinearity, sample_size, target
from logitlab.recipe.design import Design

CHECKS = [target, sample_size, multicollinearity]


def run_checks(design: Design, accept: list[str]) -> list[dict[str, Any]]:
    findings = []
    for module in CHECKS:
        name = module.__name__.rpartition(".")[2]
        for finding in module.check(design):
            entry = {"check": name, **asdict(finding)}
            if name in accept and finding.severity == "error":
                entry["severity"] = "warning"
            findings.append(entry)
    return findings
