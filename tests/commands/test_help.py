"""The list of commands, their help, and the words that follow a command."""

import inspect
import subprocess
import sys
from importlib import import_module
from pkgutil import iter_modules

import pytest
from support import load, patients

from logitlab import commands
from logitlab.cli import COMMANDS


def test_every_file_in_commands_is_a_command():
    files = {module.name for module in iter_modules(commands.__path__)}
    assert files == {command.name for command in COMMANDS}


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_a_command_has_an_argument_for_each_parameter(command):
    function = getattr(import_module(f"logitlab.commands.{command.name}"), command.name)
    assert len(inspect.signature(function).parameters) == len(command.arguments)


def test_help_imports_nothing_heavy():
    code = """
import sys
sys.modules.update(dict.fromkeys(["numpy", "pandas", "pydantic", "hydra", "mlflow", "dvc"]))
from logitlab.cli import main
main(["predict", "--help"])
"""
    assert "--model" in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_a_setting_may_be_longer_than_the_name_of_a_file(cli):
    unwanted = {f"note_of_the_visit_{visit}": range(400) for visit in range(20)}
    cli.fit(patients().assign(**unwanted), "ill", f"data.exclude=[{','.join(unwanted)}]")
    columns = load("results/model.json")["data"]["columns"]
    assert [column["name"] for column in columns] == ["age", "dose", "ward"]
