"""Check the model's assumptions, and stop on an error."""

from logitlab.checks import run_checks
from logitlab.config import Settings
from logitlab.data.table import Table
from logitlab.files import settled, write_json
from logitlab.pipeline.stages import Build, Stopped
from logitlab.recipe.design import Design


def run(settings: Settings, build: Build) -> None:
    table = Table.load(build["prepare"])
    findings = settled(run_checks(Design.learn(table), settings.checks.accept))
    write_json(build["check"] / "checks.json", {"findings": findings})
    if errors := [finding for finding in findings if finding["severity"] == "error"]:
        text = "\n\n".join(f"{table.source}: {e['message']}\n{e['remedy']}" for e in errors)
        raise Stopped(text, findings)
