"""`dvc.yaml` declares what each stage reads: no less, or results go stale, and no more."""

import grimp
import pytest
import yaml
from support import ROOT

from logitlab.stages import STAGES

DECLARED = yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"]
WHOLE_FOLDERS = {"checks", "cluster", "data", "model", "recipe", "report"}
DECIDES_NO_RESULT = {"config", "errors", "memory", "progress", "pipeline.stages"}


def code_of(stage):
    graph, module = (
        grimp.build_graph("logitlab", cache_dir=None),
        f"logitlab.stages.{stage}",
    )
    paths = set()
    for name in {module, *graph.find_upstream_modules(module)}:
        name = name.removeprefix("logitlab.")
        if (folder := name.split(".")[0]) in WHOLE_FOLDERS:
            paths.add(f"src/logitlab/{folder}")
        elif name not in DECIDES_NO_RESULT:
            paths.add(f"src/logitlab/{name.replace('.', '/')}.py")
    return paths


@pytest.mark.parametrize("stage", STAGES.values(), ids=STAGES)
def test_a_stage_declares_what_it_reads(stage):
    declared = DECLARED[stage.name]
    assert set(declared["params"]) == set(stage.reads)
    inputs = {dep.split("/")[1] for dep in declared["deps"] if dep.startswith("build/")}
    assert inputs - {"source.md5"} == set(stage.needs)
    assert {dep for dep in declared["deps"] if dep.startswith("src/")} == code_of(stage.name)


def test_data_dvc_is_not_taken_for_an_import():
    assert len(yaml.safe_load((ROOT / "data.dvc").read_text())["deps"]) > 1


def test_dvc_does_not_call_out():
    config = (ROOT / ".dvc/config").read_text()
    assert "analytics = false" in config
    assert "check_update = false" in config
