"""Check the model's assumptions, and stop on an error."""

from logitlab.checks import run_checks
from logitlab.config import Settings
from logitlab.data.table import Table
from logitlab.files import settled, write_json
from logitlab.pipeline.stages import Build, Stopped


def run(settings: Settings, build: Build) -> None:
    table = Table.load(build["prepare"])
    findings = settled(run_checks(table, settings))
    write_json(build["check"] / "checks.json", {"findings": findings})
    if any(finding["severity"] == "error" for finding in findings):
        raise Stopped(table.source, findings)
