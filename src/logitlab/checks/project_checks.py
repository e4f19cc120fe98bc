"""Load the user's checks from `src/project/checks.py`, and explain what goes wrong in them."""

import inspect
import json
import runpy
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from logitlab.checks.finding import Finding, Findings, Severity
from logitlab.data.user_code import first_line, pointing_to_line, public_functions
from logitlab.errors import UserError, quoted

if TYPE_CHECKING:
    from logitlab.checks.study import Study

CHECKS_FILE = "src/project/checks.py"
MODULE_NAME = "project.checks"
HELPER_ADVICE = "If it is not a check, start its name with an underscore."


@dataclass(frozen=True)
class ProjectCheck:
    """This wraps one of the user's functions, so that a mistake in it gets a clear message."""

    name: str
    function: Callable[..., Any]
    file: Path

    def __call__(self, study: "Study") -> list[Finding]:
        with pointing_to_line(str(self.file), CHECKS_FILE, f'The check "{self.name}" failed'):
            result = self.function(study)
            is_sequence = isinstance(result, Iterable) and not isinstance(result, str)
            findings = list(result) if is_sequence else None
        if findings is None:
            raise self.mistake(f"must give its findings with `yield`. {HELPER_ADVICE}")
        return [self._validated(finding) for finding in findings]

    def mistake(self, problem: str) -> UserError:
        """Make an error that points to the line on which the function starts."""
        line = first_line(self.function)
        return UserError(f'{CHECKS_FILE}, line {line}: The check "{self.name}" {problem}')

    def require_one_argument(self) -> None:
        try:
            inspect.signature(self.function).bind("study")
        except TypeError:
            raise self.mistake(f"must take one argument, the study. {HELPER_ADVICE}") from None

    def _validated(self, finding: object) -> Finding:
        """Refuse a finding that could not be saved or shown, and make its columns a list."""
        if not isinstance(finding, Finding):
            raise self.mistake(
                f"gave a value of type {type(finding).__name__}. Yield a Finding, "
                f'such as Finding("ok", "All is well."). {HELPER_ADVICE}'
            )
        if finding.severity not in get_args(Severity):
            raise self.mistake(
                f'gave the severity "{finding.severity}". Use one of {quoted(get_args(Severity))}.'
            )
        if not isinstance(finding.message, str) or not isinstance(finding.remedy, str):
            raise self.mistake(
                "gave a message or a remedy that is not text. "
                "The order is Finding(severity, message, remedy, columns)."
            )
        if isinstance(finding.columns, str) or not isinstance(finding.columns, Iterable):
            raise self.mistake('must give its columns as a list, such as ["age"].')
        finding = replace(finding, columns=[str(column) for column in finding.columns])
        if not _has_storable_values(finding):
            raise self.mistake(
                "gave values that checks.json cannot hold. "
                "Give a dictionary of numbers, text and lists, with text for its keys."
            )
        return finding


def load_project_checks(
    project_root: Path | None, taken_names: Collection[str]
) -> dict[str, ProjectCheck]:
    """Return the public functions of the project's file by name, in the order of the file."""
    if project_root is None:
        return {}
    file = project_root / CHECKS_FILE
    if not file.is_file():
        return {}
    # An import could give another copy of the project, or the file as it was before an edit.
    with pointing_to_line(str(file), CHECKS_FILE, "The file could not be loaded"):
        namespace = runpy.run_path(str(file), run_name=MODULE_NAME)

    checks = {}
    for name, value in public_functions(namespace, MODULE_NAME).items():
        check = ProjectCheck(name, value, file)
        if name in taken_names:
            raise check.mistake("has the name of one of logitlab's checks. Rename it.")
        check.require_one_argument()
        checks[name] = check
    return checks


def _has_storable_values(finding: Finding) -> bool:
    try:
        json.dumps(Findings([finding]).as_json())
    except TypeError:
        return False
    return isinstance(finding.values, dict)
