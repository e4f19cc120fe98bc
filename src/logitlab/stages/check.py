"""Check the model's assumptions, and stop on an error."""

from logitlab.checks import run_checks
from logitlab.checks.finding import Findings
from logitlab.checks.stopped import Stopped
from logitlab.config import Settings
from logitlab.stages import Build
from logitlab.table.table import Table


def run(settings: Settings, build: Build) -> None:
    table = build.read("prepare", Table)
    findings = run_checks(table, settings, build.project_root)
    # Later stages must see the rounded numbers of checks.json, whether or not they read the file.
    findings = Findings.from_json(findings.as_json())
    build.write("check", findings)
    if findings.errors:
        raise Stopped(table.source, findings)
