"""`logitlab promote` makes a run's model the champion, if it has earned that."""

from pathlib import Path

from logitlab.errors import UserError, shell_word
from logitlab.pipeline.promotion.decision import judge
from logitlab.pipeline.promotion.rules import Ruling
from logitlab.pipeline.tracking import registry
from logitlab.pipeline.tracking.history import find_run_id
from logitlab.pipeline.tracking.store import Store
from logitlab.pipeline.workspace.privacy import keep_out_of_git
from logitlab.pipeline.workspace.project import Project


def promote(project: Project, run: str | None, name: str, force: bool, on: Path | None) -> None:
    """Promote `run`, which is a results folder, or a run's id or the start of it.

    `on` is a file of labelled rows on which the challenger and the champion are both scored.
    """
    if on:
        if not on.exists():
            raise UserError(f"There is no file {on}. Give --on a file of labelled rows.")
        keep_out_of_git(on)
    store = Store.of(project.home)
    with store.explaining(), store.locked():
        run_id = find_run_id(store, run or str(project.results))
        challenger = registry.challenger(store, run_id)
        champion = registry.champion(store, name)
        if champion and champion.run_id == run_id:
            version = champion.version
            rulings = [Ruling(True, "It was the champion already.")]
        else:
            rulings = judge(project, store, challenger, champion, on)
            if not force and not _all_passed(rulings):
                raise UserError(
                    f"Run {run_id} was not promoted.\n{_reasons(rulings)}\n"
                    "To promote it anyway, add --force."
                )
            version = registry.make_champion(store, name, challenger)

    print(f"Run {run_id} is version {version} of {name}, and the champion.")
    if not _all_passed(rulings):
        print("It was promoted only because of --force.")
    uri = shell_word(f"models:/{name}@{registry.CHAMPION}")
    print(f"{_reasons(rulings)}\n")
    print(f"  logitlab predict FILE --model {uri}")
    print(f"  logitlab serve --model {uri}")


def _all_passed(rulings: list[Ruling]) -> bool:
    return all(ruling.passed for ruling in rulings)


def _reasons(rulings: list[Ruling]) -> str:
    return "\n".join(f"  {ruling.reason}" for ruling in rulings)
