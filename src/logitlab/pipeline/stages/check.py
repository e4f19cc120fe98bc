"""Check the model's assumptions, and stop on an error."""

from logitlab.checks import run_checks
from logitlab.checks.finding import Findings, Stopped
from logitlab.config import Settings
from logitlab.pipeline.stages import Build
from logitlab.pipeline.stages.prepared import prepared_rows


def run(settings: Settings, build: Build) -> None:
    dataset = prepared_rows(settings, build)
    findings = run_checks(dataset.table, settings, build.project_root, dataset)
    # Later stages must see the rounded numbers of checks.json, whether or not they read the file.
    build.write("check", Findings.from_json(findings.as_json()))
    if findings.errors:
        raise Stopped(dataset.table.source, findings)
    for finding in findings:
        if finding.quoting_message:  # The summary is made of what is stored, which quotes no cell.
            print(f"{dataset.table.source}: {finding.for_terminal()}\n", flush=True)
