"""The checks that run before training, one in each file.

Your own checks belong in `src/project/checks.py`. To add one to logitlab itself, write a module
here with a `check` function, and name the module in `CHECKS`.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from logitlab.checks.finding import Finding, Findings
from logitlab.checks.project_checks import load_project_checks

if TYPE_CHECKING:
    from logitlab.analysis.fitting.dataset import MemoryDataset
    from logitlab.config import Settings
    from logitlab.data.table import Table

CHECKS = (
    "target",
    "data_quality",
    "leakage",
    "independence",
    "sample_size",
    "multicollinearity",
    "separation",
    "proportional_odds",
    "linearity",
    "influence",
    "relevance",
)


def check_names(project_root: Path | None = None) -> list[str]:
    """Return the names that `checks.accept` takes: ours, and then those of the project."""
    return [*CHECKS, *load_project_checks(project_root, taken_names=CHECKS)]


def run_checks(
    table: "Table",
    settings: "Settings",
    project_root: Path | None = None,
    dataset: "MemoryDataset | None" = None,
) -> Findings:
    """Run our checks, and then those of the project, if its root folder is given."""
    # These load SciPy, which a command that only reads findings should not wait for.
    from logitlab.checks.study import Study
    from logitlab.model.fast.threads import one_blas_thread

    checks: dict[str, Callable[[Study], Iterable[Finding]]] = {
        name: import_module(f"{__name__}.{name}").check for name in CHECKS
    }
    checks |= load_project_checks(project_root, taken_names=CHECKS)

    study = Study(table, settings, dataset)
    if table.schema.matched:
        checks |= import_module(f"{__name__}.matched").checks_within_sets(study)
    findings = []
    with study.progress, one_blas_thread():
        for name, check in checks.items():
            for finding in check(study):
                named = replace(finding, check=name)
                is_accepted = name in settings.checks.accept
                findings.append(_overruled(named) if is_accepted else named)
                if finding.is_cause and not is_accepted:
                    study.causes.update(finding.columns)
            study.progress.tick()
            if name == "target" and Findings(findings).errors:
                break  # the other checks need a usable target
    return Findings(findings)


def _overruled(finding: Finding) -> Finding:
    """Turn an error that the user has accepted into a warning, unless the error is final."""
    if finding.severity != "error" or finding.final:
        return finding
    remedy = "Overruled by checks.accept."
    return replace(finding, severity="warning", remedy=remedy, quoting_remedy="")
