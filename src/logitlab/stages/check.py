"""Check the model's assumptions, and stop on an error."""

from logitlab.checks import run_checks
from logitlab.checks.stopped import Stopped
from logitlab.config import Settings
from logitlab.files import round_for_hashing, write_json
from logitlab.stages import Build
from logitlab.table.table import Table


def run(settings: Settings, build: Build) -> None:
    table = Table.load(build["prepare"])
    findings = round_for_hashing(run_checks(table, settings))
    write_json(build["check"] / "checks.json", {"findings": findings})
    if any(finding["severity"] == "error" for finding in findings):
        raise Stopped(table.source, findings)
