"""The user's checks are found in the project, and a mistake in them gets a clear message."""

import re
import subprocess
import sys

import pytest
from support import ROOT, defaults, patients, table_of

from logitlab.checks import CHECKS, check_names, run_checks
from logitlab.checks.finding import Findings
from logitlab.errors import UserError

IMPORT = "from logitlab.checks.finding import Finding\n"
MANUAL = (ROOT / "docs" / "checks.md").read_text(encoding="utf-8")
EXAMPLE = re.search(r"```python\n(.*?)```", MANUAL, re.S)[1]


@pytest.fixture
def run_with(tmp_path):
    """Give a function that runs the checks of a project whose checks.py holds some code."""
    file = tmp_path / "src" / "project" / "checks.py"
    file.parent.mkdir(parents=True)
    frame = patients(100)
    frame.loc[0, "age"] = 111

    def run(code, accept=()):
        file.write_text(code, encoding="utf-8")
        checks = defaults().checks.model_copy(update={"accept": list(accept)})
        settings = defaults().model_copy(update={"checks": checks})
        return run_checks(table_of(frame, "ill"), settings, tmp_path)

    return run


def test_the_manuals_check_stops_a_run_and_can_be_overruled(run_with, tmp_path):
    (error,) = run_with(EXAMPLE).errors
    assert (error.check, error.columns) == ("plausible_age", ["age"])
    assert check_names(tmp_path) == [*CHECKS, "plausible_age"]
    *_, overruled = run_with(EXAMPLE, accept=["plausible_age"])
    assert (overruled.check, overruled.severity) == ("plausible_age", "warning")


def test_only_the_files_public_functions_are_checks(run_with, tmp_path):
    code = """
import functools
from os.path import join
LIMIT = 3
class Rule: ...
def _logged(function):
    return functools.wraps(function)(lambda study: function(study))
@_logged
def wide(study):
    features = study.table.features
    yield Finding("ok", f"Over {LIMIT}.", "", features.columns, {"oldest": features.age.max()})
"""
    run_with(IMPORT + code).save(tmp_path)
    *_, saved = Findings.load(tmp_path)
    assert check_names(tmp_path) == [*CHECKS, "wide"]
    assert (saved.columns, saved.values) == (["age", "dose", "ward"], {"oldest": 111})


def test_a_project_needs_no_file_of_checks(tmp_path):
    assert check_names(tmp_path) == check_names() == list(CHECKS)


@pytest.mark.parametrize(
    ("code", "line", "words"),
    [
        ("def mine(study):\n yield study.table.features['agee']", 3, "KeyError: 'agee'"),
        ("def _half(x):\n return x / 0\ndef mine(study):\n yield _half(1)", 3, "ZeroDivision"),
        ("def mine(study):\n raise SystemExit(0)", 3, "SystemExit"),
        ("\ndef mine(study)\n yield", 3, "SyntaxError"),
        ("import no_such_library", 2, "no_such_library"),
        ("def leakage(study):\n yield", 2, "Rename it"),
        ("def helper(a, b):\n return a", 2, "underscore"),
        ("def mine(study):\n return Finding('ok', 'Fine.')", 2, "`yield`"),
        ("def mine(study):\n yield 'Fine.'", 2, "type str"),
        ("def mine(study):\n yield Finding('Error', 'Bad.')", 2, 'severity "Error"'),
        ("def mine(study):\n yield Finding('ok', 'Fine.', ['age'])", 2, "not text"),
        ("def mine(study):\n yield Finding('ok', 'Fine.', '', 'age')", 2, "as a list"),
        ("def mine(study):\n yield Finding('ok', '', values={'a': {1}})", 2, "cannot hold"),
    ],
)
def test_a_mistake_is_named_with_its_line(run_with, code, line, words):
    with pytest.raises(UserError, match=f"^src/project/checks.py, line {line}: .*{words}"):
        run_with(IMPORT + code)


def test_reading_findings_loads_no_mathematics():
    code = "import sys, logitlab.checks.finding; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "logitlab.checks.finding" in modules
    assert not {"scipy", "pandas", "logitlab.model"} & set(modules)
