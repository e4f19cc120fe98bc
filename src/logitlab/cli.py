"""The command line. Each command imports what it needs when it runs, so that help is instant."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from logitlab.errors import UserError, exit_status
from logitlab.terminal import print_any_character
from logitlab.workspace.project import Project

if TYPE_CHECKING:
    from logitlab.config import Settings
    from logitlab.workspace.settings import Request

Command = Callable[[Project, Namespace], None]
READING_KEYS = ("data.decimal", "data.encoding", "data.sheet")


def use(project: Project, args: Namespace) -> None:
    """make a file the project's data, or store settings in conf/"""
    from logitlab.commands.use import use

    if not args.words:
        raise UserError("Name a file or a setting: logitlab use FILE --target COLUMN")
    use(project, _request(args, needs_target=False))


def run(project: Project, args: Namespace) -> None:
    """run the pipeline's stages in one process, without DVC"""
    from logitlab.commands.run import run

    usual = project.outputs / "run" if project.is_clone else project.results
    run(project, _settings(project, _request(args)), args.out or usual)


def sweep(project: Project, args: Namespace) -> None:
    """try several settings and rank them"""
    from logitlab.commands.sweep import sweep

    sweep(project, _request(args), args.out or project.outputs / "sweep")


def predict(project: Project, args: Namespace) -> None:
    """add predictions to the rows of a file"""
    from logitlab.commands.predict import predict
    from logitlab.workspace.models import find_model

    predict(find_model(project, args.model), args.file, args.output, _reading(project, args))


def evaluate(project: Project, args: Namespace) -> None:
    """score a frozen model on new labelled rows"""
    from logitlab.commands.evaluate import evaluate
    from logitlab.workspace.models import find_model

    out = args.out or project.outputs / "evaluate"
    evaluate(find_model(project, args.model), args.file, out, _reading(project, args))


def compare(project: Project, args: Namespace) -> None:
    """rank past runs, separately for each data set and kind of validation"""
    from logitlab.commands.compare import compare

    compare(project, args.experiment or _experiment(project), args.runs, args.out)


def promote(project: Project, args: Namespace) -> None:
    """register a run's model and make it the champion"""
    from logitlab.commands.promote import promote

    promote(project, args.run, args.name, args.force, args.on)


def serve(project: Project, args: Namespace) -> None:
    """answer requests for predictions on this machine"""
    from logitlab.commands.serve import serve
    from logitlab.workspace.models import find_model

    serve(find_model(project, args.model), args.port)


def ui(project: Project, args: Namespace) -> None:
    """browse and compare the runs in MLflow"""
    from logitlab.tracking.store import Store
    from logitlab.tracking.ui import serve

    serve(Store.of(project.home), _experiment(project), args.port)


def _request(args: Namespace, needs_target: bool = True) -> "Request":
    from logitlab.workspace.settings import Request

    overrides, data = [], {} if args.target is None else {"target": args.target}
    for word in args.words:
        if not Path(word).exists() and ("=" in word or word.startswith("~")):
            overrides.append(word)
        elif "path" in data:
            raise UserError(f'Cannot use "{word}": give one FILE, and settings as KEY=VALUE.')
        else:
            data["path"] = str(
                Path(word).resolve() if word.endswith(".") else Path(word).absolute()
            )
    named = args.target is not None or any(o.startswith("data.target=") for o in overrides)
    if "path" in data and needs_target and not named:
        name = Path(data["path"]).name
        raise UserError(f"Say which column of {name} to predict: --target COLUMN")
    return Request(overrides, data)


def _settings(project: Project, request: "Request") -> "Settings":
    from logitlab.workspace.settings import composed

    return request.settings(composed(project, request))


def _experiment(project: Project) -> str:
    from logitlab.workspace.settings import Request

    return _settings(project, Request()).tracking.experiment


def _reading(project: Project, args: Namespace) -> "ReadOptions":
    from logitlab.io.raw_table import ReadOptions

    given = dict(word.partition("=")[::2] for word in args.words)
    decimal = given.get("data.decimal", "point")
    if given.keys() - set(READING_KEYS) or decimal not in ("point", "comma"):
        raise UserError(f"Give one FILE and, if need be, {', '.join(READING_KEYS)}, as KEY=VALUE.")
    return ReadOptions(
        **{key.removeprefix("data."): value.strip('"') for key, value in given.items()}
    )


def _parser() -> ArgumentParser:
    parser = ArgumentParser("logitlab", description="Checked and tracked logistic regression.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    subs: dict[Command, ArgumentParser] = {}
    for command in (use, run, sweep, predict, evaluate, compare, promote, serve, ui):
        text = command.__doc__
        subs[command] = commands.add_parser(command.__name__, help=text, description=text)
        subs[command].set_defaults(command=command)
    for sub in (subs[use], subs[run], subs[sweep]):
        sub.add_argument("words", nargs="*", metavar="FILE | KEY=VALUE", help="data and overrides")
        sub.add_argument("--target", metavar="COLUMN", help="the column to predict")
    for sub in (subs[predict], subs[evaluate]):
        sub.add_argument("file", type=Path, metavar="FILE")
        sub.add_argument("words", nargs="*", metavar="KEY=VALUE", help=", ".join(READING_KEYS))
    for sub in (subs[predict], subs[evaluate], subs[serve]):
        sub.add_argument("--model", help="a results folder, its model.json, or an MLflow URI")
    for sub in (subs[run], subs[sweep], subs[evaluate], subs[compare]):
        sub.add_argument("--out", type=Path, metavar="DIR", help="the folder for the results")
    subs[predict].add_argument(
        "--output", type=Path, default=Path("predictions.csv"), metavar="FILE"
    )
    subs[compare].add_argument("runs", nargs="*", metavar="RUN", help="ids of runs or sweeps")
    subs[compare].add_argument("--experiment", help="by default, tracking.experiment")
    subs[promote].add_argument("run", nargs="?", metavar="RUN", help="an id or a results folder")
    subs[promote].add_argument("--name", default="logitlab", help="of the registered model")
    subs[promote].add_argument("--force", action="store_true", help="even if unconverged or worse")
    subs[promote].add_argument(
        "--on", type=Path, metavar="FILE", help="labelled rows on which both models are scored"
    )
    subs[serve].add_argument("--port", type=int, default=5001)
    subs[ui].add_argument("--port", type=int, default=5000)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    print_any_character()
    parser = _parser()
    args, rest = parser.parse_known_args(argv)  # overrides may stand on both sides of an option
    if rest:
        if "words" not in args or any(word.startswith("-") for word in rest):
            parser.error(f"unrecognized arguments: {' '.join(rest)}")
        args.words += rest
    return exit_status(lambda: args.command(Project.find(), args))
