"""Check the model's assumptions, and stop on an error."""

from logitlab.analysis.fitting.dataset import MemoryDataset
from logitlab.checks import run_checks
from logitlab.checks.finding import Findings, Stopped
from logitlab.config import FeatureSettings, Settings
from logitlab.data.table import Table
from logitlab.pipeline.stages import Build


def run_check(settings: Settings, build: Build) -> None:
    dataset = prepared_rows(settings, build, settings.features.as_linear())
    findings = run_checks(dataset.table, settings, build.project_root, dataset)
    # Later stages must see the rounded numbers of checks.json, whether or not they read the file.
    build.write("check", Findings.from_json(findings.as_json()))
    if findings.errors:
        raise Stopped(dataset.table.source, findings)
    for finding in findings:
        if finding.quoting_message:  # The summary is made of what is stored, which quotes no cell.
            print(f"{dataset.table.source}: {finding.for_terminal()}\n", flush=True)


def prepared_rows(
    settings: Settings, build: Build, features: FeatureSettings | None = None
) -> MemoryDataset:
    """Return the prepared table as a dataset, so that its design is learnt only once."""
    features = features or settings.features
    key = (build.key("prepare"), features)
    table = build.read("prepare", Table)
    return build.latest.get(MemoryDataset, key, lambda: MemoryDataset(table, features))
