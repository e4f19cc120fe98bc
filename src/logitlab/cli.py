"""The command line: the commands, how their arguments are spelt, and what values they receive.

The command NAME is the function NAME in `commands/NAME.py`. To add one, write that file and give it
a line in `COMMANDS`. Anything slow to import is imported where it is used, so that help is instant.
"""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from logitlab.errors import UserError, exit_status
from logitlab.pipeline.workspace.project import Project
from logitlab.processes import avoid_idle_work, print_any_character
from logitlab.progress import Progress

if TYPE_CHECKING:
    from logitlab.data.formats.raw_table import ReadOptions
    from logitlab.pipeline.workspace.settings import Request
    from logitlab.scoring.model import Model

# These settings describe a file. Every other setting is frozen in the model that scores it.
READING_KEYS = ("data.decimal", "data.encoding", "data.separator", "data.header", "data.sheet")


@dataclass(frozen=True)
class Argument:
    """An argument supplies one parameter of a command's function."""

    flags: dict[str, dict[str, Any]]  # each name or flag, with its options for `add_argument`
    read: Callable[[Project, Namespace], Any]


def plain(flag: str, **options: Any) -> Argument:
    """Make an argument whose value reaches the command just as argparse read it."""
    attribute = flag.removeprefix("--").replace("-", "_")
    return Argument({flag: options}, lambda project, parsed: getattr(parsed, attribute))


def port(default: int) -> Argument:
    return plain("--port", type=int, default=default)


def out_below_outputs(name: str) -> Argument:
    """Make an `--out` whose default is the folder `outputs/NAME` of the project."""
    return Argument(OUT.flags, lambda project, parsed: parsed.out or project.outputs / name)


def _read_request(project: Project, parsed: Namespace) -> "Request":
    """Sort the words into at most one data file and any number of Hydra overrides."""
    from logitlab.pipeline.workspace.settings import Request, with_lists_added_up

    overrides = []
    data = {}
    if parsed.target is not None:
        data["target"] = parsed.target
    for word in parsed.words:
        path = Path(word)
        looks_like_override = "=" in word or word.startswith("~")
        # `Path.exists` raises an error if a setting is too long to be a file's name.
        if looks_like_override and not os.path.exists(word):  # noqa: PTH110
            overrides.append(word)
        elif "path" in data:
            raise UserError(f'Cannot use "{word}": give one FILE, and settings as KEY=VALUE.')
        elif word.endswith("."):
            data["path"] = str(path.resolve())  # "." and ".." have no name until they are resolved
        else:
            data["path"] = str(path.absolute())
    return Request(with_lists_added_up(overrides), data)


def _read_model(project: Project, parsed: Namespace) -> "Model":
    from logitlab.pipeline.workspace.models import find_model

    return find_model(project, parsed.model)


def reading(*further_keys: str) -> Argument:
    """Make the argument that says how a file is read. The command reads any further keys itself."""
    keys = ", ".join([*READING_KEYS, *further_keys])
    flags = {"words": {"nargs": "*", "metavar": "KEY=VALUE", "help": keys}}
    return Argument(flags, lambda project, parsed: _read_file_options(parsed.words, further_keys))


def _read_file_options(words: list[str], further_keys: tuple[str, ...]) -> "ReadOptions":
    from logitlab.config import FileSettings
    from logitlab.data.formats.raw_table import ReadOptions

    keys = [*READING_KEYS, *further_keys]
    options: dict[str, Any] = {}
    for word in words:
        key, _, value = word.partition("=")
        if key not in keys:
            raise UserError(f"Give one FILE and, if need be, {', '.join(keys)}, as KEY=VALUE.")
        if key in READING_KEYS:
            options[key.removeprefix("data.")] = value.strip('"')
    return ReadOptions(**FileSettings.parse(options).model_dump())


PROJECT = Argument({}, lambda project, parsed: project)
REQUEST = Argument(
    {
        "words": {"nargs": "*", "metavar": "FILE | KEY=VALUE", "help": "data and overrides"},
        "--target": {"metavar": "COLUMN", "help": "the column to predict"},
    },
    _read_request,
)
MODEL_NAME = plain("--model", help="a results folder, its model.json, or an MLflow URI")
MODEL = Argument(MODEL_NAME.flags, _read_model)
OVERRIDES = plain("words", nargs="*", metavar="KEY=VALUE", help="settings, such as decision.recall")
READING = reading()
READING_AND_SCORING = reading(
    "decision.threshold",
    "decision.costs",
    "decision.recall",
    "decision.precision",
    "evaluation.by",
    "data.categorical",
    "tracking.enabled",
    "tracking.experiment",
)
WORDS = Argument({}, lambda project, parsed: parsed.words)  # of an argument that declares them
FILE = plain("file", type=Path, metavar="FILE")
FOLDER = plain("folder", type=Path, metavar="FOLDER")
SOURCE = plain("--from", metavar="REQUIREMENT", help="where the project gets logitlab")
OUT = plain("--out", type=Path, metavar="DIR", help="the folder for the results")
OUTPUT = plain("--output", type=Path, default=Path("predictions.csv"), metavar="FILE")
REASONS = plain("--reasons", type=int, metavar="N", help="name the N columns behind each score")
DRIFT = plain("--drift", type=Path, metavar="FILE", help="write each column's drift as JSON")
NEW_FOLDER = plain("--out", type=Path, required=True, metavar="DIR", help="the new model's folder")
SQL = plain(
    "--sql",
    required=True,
    metavar="DIALECT",
    help="sqlite, postgres, duckdb, bigquery or snowflake",
)
QUERY_FILE = plain("--output", type=Path, default=Path("model.sql"), metavar="FILE")
RUNS = plain("runs", nargs="*", metavar="RUN", help="ids of runs or sweeps")
EXPERIMENT = plain("--experiment", help="by default, tracking.experiment")
CHALLENGER = plain("run", nargs="?", metavar="RUN", help="an id, a folder or models:/NAME/N")
NAME = plain("--name", default="logitlab", help="the name of the registered model")
PROMOTED_NAME = plain("--name", help="the name of the registered model; by default, logitlab")
WHY = plain("--why", default="", metavar="TEXT", help="your reason, which the history keeps")
VERSION = plain("version", nargs="?", metavar="VERSION", help="the number of one version")
FORCE = plain("--force", action="store_true", help="promote it even if it is unconverged or worse")
ON = plain("--on", type=Path, metavar="FILE", help="labelled rows on which both models are scored")


@dataclass(frozen=True)
class Command:
    """A command has a name, a line of help, and an `Argument` for each parameter, in order."""

    name: str
    summary: str
    arguments: list[Argument]

    def execute(self, parsed: Namespace) -> None:
        project = Project.find()
        with Progress("Starting"):
            values = [argument.read(project, parsed) for argument in self.arguments]
            module = import_module(f"logitlab.commands.{self.name}")
        getattr(module, self.name)(*values)


COMMANDS = [
    Command("new", "write a project that holds only your own files", [FOLDER, SOURCE]),
    Command(
        "use", "make a file the project's data, or store settings in conf/", [PROJECT, REQUEST]
    ),
    Command(
        "run", "run the pipeline's stages in one process, without DVC", [PROJECT, REQUEST, OUT]
    ),
    Command(
        "sweep",
        "try several settings and rank them",
        [PROJECT, REQUEST, out_below_outputs("sweep")],
    ),
    Command(
        "predict",
        "add predictions to the rows of a file",
        [MODEL, FILE, OUTPUT, READING, REASONS, DRIFT],
    ),
    Command(
        "evaluate",
        "score a frozen model on new labelled rows",
        [PROJECT, MODEL_NAME, FILE, out_below_outputs("evaluate"), READING_AND_SCORING, WORDS],
    ),
    Command(
        "recalibrate",
        "refit a model's intercept and slope on new labelled rows",
        [PROJECT, MODEL_NAME, FILE, NEW_FOLDER, OVERRIDES],
    ),
    Command(
        "export", "write a model as one SQL query", [PROJECT, MODEL_NAME, SQL, QUERY_FILE, REASONS]
    ),
    Command(
        "compare",
        "rank past runs, separately for each data set and kind of validation",
        [PROJECT, EXPERIMENT, RUNS, out_below_outputs("compare")],
    ),
    Command(
        "promote",
        "register a run's model and make it the champion",
        [PROJECT, CHALLENGER, PROMOTED_NAME, FORCE, ON, WHY],
    ),
    Command("history", "list the promotions, or fetch a version", [PROJECT, VERSION, NAME, OUT]),
    Command(
        "serve",
        "answer requests for predictions on this machine",
        [PROJECT, MODEL_NAME, port(5001)],
    ),
    Command("ui", "browse and compare the runs in MLflow", [PROJECT, port(5000)]),
]


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command line and return its exit status."""
    print_any_character()
    avoid_idle_work()
    parsed = _parse(argv)
    return exit_status(lambda: parsed.command.execute(parsed))


def _parse(argv: Sequence[str] | None) -> Namespace:
    parser = _build_parser()
    parsed, leftovers = parser.parse_known_args(argv)
    if leftovers:
        # Settings may stand on both sides of an option, but argparse collects only one side.
        takes_settings = "words" in parsed
        if not takes_settings or any(word.startswith("-") for word in leftovers):
            parser.error(f"unrecognized arguments: {' '.join(leftovers)}")
        parsed.words += leftovers
    return parsed


def _build_parser() -> ArgumentParser:
    parser = ArgumentParser("logitlab", description="Checked and tracked logistic regression.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in COMMANDS:
        summary = command.summary
        subparser = subparsers.add_parser(command.name, help=summary, description=summary)
        subparser.set_defaults(command=command)
        for argument in command.arguments:
            for flag, options in argument.flags.items():
                subparser.add_argument(flag, **options)
    return parser
