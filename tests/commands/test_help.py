"""The list of commands, and its help."""

import inspect
import subprocess
import sys
from importlib import import_module
from pkgutil import iter_modules

import pytest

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
