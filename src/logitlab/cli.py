"""The command line. Each command imports what it needs when it runs, so that help is instant."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from logitlab.errors import UserError, exit_status
from logitlab.pipeline.project import Project

if TYPE_CHECKING:
    from logitlab.config import Settings
    from logitlab.pipeline.settings import Request

Command = Callable[[Project, Namespace], None]


def use(project: Project, args: Namespace) -> None:
    """copy a file into data/, write its config and select it"""
    from logitlab.pipeline.use import use

    if "path" not in _request(args).data:
        raise UserError("Name the file: logitlab use FILE --target COLUMN")
    use(project, _settings(project, args))


def run(project: Project, args: Namespace) -> None:
    """run the pipeline's stages in one process, without DVC"""
    from logitlab.pipeline.run import run

    usual = project.root / "outputs" / "run" if project.is_clone else project.results
    run(project, _settings(project, args), args.out or usual)


def sweep(project: Project, args: Namespace) -> None:
    """try several settings and rank them"""
    from logitlab.pipeline.sweep import sweep

    sweep(project, _request(args), args.out or project.root / "outputs" / "sweep")


def predict(project: Project, args: Namespace) -> None:
    """add predictions to the rows of a file"""
    from logitlab.pipeline.predict import find_model, predict

    predict(find_model(project, args.model), args.file, args.output)


def ui(project: Project, args: Namespace) -> None:
    """browse and compare the runs in MLflow"""
    from logitlab.tracking.store import Store
    from logitlab.tracking.ui import serve

    store = Store(project.home)
    print(f"Open http://127.0.0.1:{args.port} to see {store}. Ctrl+C stops it.", flush=True)
    serve(store, args.port)


def _request(args: Namespace) -> "Request":
    from logitlab.pipeline.settings import Request

    overrides, data = [], {} if args.target is None else {"target": args.target}
    for word in args.words:
        if not Path(word).exists() and ("=" in word or word.startswith("~")):
            overrides.append(word)
        elif "path" in data:
            raise UserError(f'Cannot use "{word}": give one FILE, and settings as KEY=VALUE.')
        else:
            data["path"] = str(Path(word).absolute())
    named = args.target is not None or any(o.startswith("data.target=") for o in overrides)
    if "path" in data and not named:
        raise UserError(
            f"Say which column of {Path(data['path']).name} to predict: --target COLUMN"
        )
    return Request(overrides, data)


def _settings(project: Project, args: Namespace) -> "Settings":
    from logitlab.pipeline.settings import composed

    request = _request(args)
    return request.settings(composed(project, request))


def _parser() -> ArgumentParser:
    parser = ArgumentParser("logitlab", description="Checked and tracked logistic regression.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(command: Command) -> ArgumentParser:
        sub = commands.add_parser(
            command.__name__, help=command.__doc__, description=command.__doc__
        )
        sub.set_defaults(command=command)
        return sub

    for command in (use, run, sweep):
        sub = add(command)
        sub.add_argument("words", nargs="*", metavar="FILE | KEY=VALUE", help="data and overrides")
        sub.add_argument("--target", metavar="COLUMN", help="the column to predict")
        if command is not use:
            sub.add_argument("--out", type=Path, metavar="DIR", help="the results folder")
    sub = add(predict)
    sub.add_argument("file", type=Path, metavar="FILE")
    sub.add_argument("--model", help="a results folder, its model.json, or an MLflow URI")
    sub.add_argument("--output", type=Path, default=Path("predictions.csv"), metavar="FILE")
    add(ui).add_argument("--port", type=int, default=5000)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    args, rest = parser.parse_known_args(argv)  # overrides may stand on both sides of an option
    if rest:
        if "words" not in args or any(word.startswith("-") for word in rest):
            parser.error(f"unrecognized arguments: {' '.join(rest)}")
        args.words += rest
    return exit_status(lambda: args.command(Project.find(), args))
