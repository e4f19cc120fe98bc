"""`dvc.yaml` declares all that each stage reads, or results would go stale."""

from functools import cache

import grimp
import pytest
import yaml
from pristine import template
from support import ROOT

from logitlab.pipeline.stages import DVC_STAGES, STAGES
from logitlab.pipeline.stages.under_dvc import shared_code

DECLARED = yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"]
EACH_STAGE = pytest.mark.parametrize("stage", DVC_STAGES)


@cache
def import_graph():
    return grimp.build_graph("logitlab", cache_dir=None, exclude_type_checking_imports=True)


def imported_files(stage):
    """Return the files of the stage's module and of all that it imports, however indirectly."""
    graph = import_graph()
    roots = {"logitlab.pipeline.stages", f"logitlab.pipeline.stages.{stage}"}
    if stage == "check":  # The checks are imported by name, which the graph cannot see.
        roots |= graph.find_descendants("logitlab.checks")
    modules = roots.union(*(graph.find_upstream_modules(root) for root in roots))
    files = set()
    for module in modules:
        path = ROOT / "src" / module.replace(".", "/")
        files.add(path / "__init__.py" if path.is_dir() else path.with_suffix(".py"))
    return files


def declared_code(stage):
    return {ROOT / dep for dep in DECLARED[stage]["deps"] if dep.startswith("src/logitlab/")}


def watched_code(stage):
    """Return the folders and files in which an edit reruns the stage."""
    assert "build/shared_code.md5" in DECLARED[stage]["deps"]
    return declared_code(stage) | {ROOT / "src/logitlab" / name for name in shared_code()}


def is_covered(file, dependencies):
    return not dependencies.isdisjoint([file, *file.parents])


@EACH_STAGE
def test_a_stage_declares_its_settings_and_inputs(stage):
    declared = DECLARED[stage]
    steps = [STAGES[name] for name in DVC_STAGES[stage]]
    reads = {key for step in steps for key in step.reads}
    within_a_section = {key for key in reads if "." in key and key.split(".")[0] in reads}
    assert set(declared["params"]) == reads - within_a_section
    needs = {name for step in steps for name in step.needs}
    earlier = {name for name in DVC_STAGES if needs.intersection(DVC_STAGES[name])} - {stage}
    if "group" in needs:  # `prepare` has this second output, which only the report reads.
        earlier.add("group")
    inputs = {dep.split("/")[1] for dep in declared["deps"] if dep.startswith("build/")}
    assert inputs - {"source.md5", "features.md5", "shared_code.md5"} == earlier


def test_dvc_runs_every_step_once_and_in_order():
    assert [step for steps in DVC_STAGES.values() for step in steps] == list(STAGES)


@EACH_STAGE
def test_a_stage_declares_all_the_code_that_it_imports(stage):
    watched = watched_code(stage)
    assert {file for file in imported_files(stage) if not is_covered(file, watched)} == set()


@EACH_STAGE
def test_a_stage_declares_no_code_that_it_never_imports(stage):
    files = imported_files(stage)
    for dependency in declared_code(stage):
        assert any(file.is_relative_to(dependency) for file in files), dependency


@pytest.mark.parametrize(
    ("edited", "unaffected"),
    [
        ("model/optimizers/adam.py", ["prepare"]),
        ("report/page.py", ["prepare", "check", "train"]),
    ],
)
def test_an_edit_does_not_rerun_the_stages_before_it(edited, unaffected):
    for stage in unaffected:
        assert not is_covered(ROOT / "src/logitlab" / edited, watched_code(stage))


def test_editing_the_projects_code_reruns_the_checks():
    assert "src/project" in DECLARED["check"]["deps"]


def test_data_dvc_is_not_taken_for_an_import():
    assert len(yaml.safe_load((template() / "data.dvc").read_text())["deps"]) > 1


def test_dvc_does_not_call_out():
    config = (template() / ".dvc/config").read_text()
    assert "analytics = false" in config
    assert "check_update = false" in config
