"""The command line.

The command NAME is the function NAME in `commands/NAME.py`. To add one, write that file and give it
a line in `COMMANDS`. A command's file is imported only when it runs, so that help is instant.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module

from logitlab.arguments import (
    CHALLENGER,
    DRIFT,
    EXPERIMENT,
    FILE,
    FORCE,
    MODEL,
    MODEL_NAME,
    NAME,
    NEW_FOLDER,
    ON,
    OUT,
    OUTPUT,
    OVERRIDES,
    PROJECT,
    QUERY_FILE,
    READING,
    READING_AND_SCORING,
    REASONS,
    REQUEST,
    RUNS,
    SQL,
    WORDS,
    Argument,
    out_below_outputs,
    port,
)
from logitlab.errors import exit_status
from logitlab.pipeline.workspace.project import Project
from logitlab.processes import avoid_idle_work
from logitlab.progress import Progress
from logitlab.terminal import print_any_character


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
    Command("export", "write a model as one SQL query", [MODEL, SQL, QUERY_FILE]),
    Command(
        "compare",
        "rank past runs, separately for each data set and kind of validation",
        [PROJECT, EXPERIMENT, RUNS, out_below_outputs("compare")],
    ),
    Command(
        "promote",
        "register a run's model and make it the champion",
        [PROJECT, CHALLENGER, NAME, FORCE, ON],
    ),
    Command("serve", "answer requests for predictions on this machine", [MODEL, port(5001)]),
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
