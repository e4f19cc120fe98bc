"""`logitlab promote` makes a model the champion, if it has earned that, and records why."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from logitlab.errors import UserError, shell_word
from logitlab.pipeline.promotion.decision import change_of_decisions, judge
from logitlab.pipeline.promotion.rules import Ruling
from logitlab.pipeline.tracking import registry
from logitlab.pipeline.tracking.history import find_run_id
from logitlab.pipeline.tracking.registry import Candidate, Promotion
from logitlab.pipeline.tracking.store import Store
from logitlab.pipeline.workspace.privacy import keep_out_of_git
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.provenance import author, commit_of_model

VERSION_URI = re.compile(r"models:/([^/]+)/([0-9]+)/?")
DEFAULT_NAME = "logitlab"


def promote(
    project: Project, run: str | None, name: str | None, force: bool, on: Path | None, why: str
) -> None:
    """Promote `run`: a results folder, a run's id or the start of it, or a registered version.

    `on` is a file of labelled rows on which the challenger and the champion are both scored.
    """
    if len(why) > registry.LONGEST_WHY:
        raise UserError(f"Shorten --why to {registry.LONGEST_WHY:,} characters.")
    if on:
        if not on.exists():
            raise UserError(f"There is no file {on}. Give --on a file of labelled rows.")
        keep_out_of_git(on)
    uri = VERSION_URI.fullmatch(run or "")
    if uri and name not in (None, uri[1]):
        raise UserError(f"{run} is not a version of {name}. Leave out --name.")
    name = uri[1] if uri else name or DEFAULT_NAME

    store = Store.of(project.home)
    with store.explaining(), store.locked():
        if uri:
            challenger = registry.registered(store, name, uri[2])
        else:
            challenger = registry.challenger(store, find_run_id(store, run or str(project.results)))
        challenger = challenger.with_commit(partial(commit_of_model, project))
        champion = registry.champion(store, name)
        if champion and challenger.is_same_as(champion):
            version = champion.version
            rulings = [Ruling(True, "It was the champion already.")]
        else:
            challenger.require_loadable(store)
            rulings = _rulings(project, store, challenger, champion, on)
            if not force and not _all_passed(rulings):
                raise UserError(
                    f"Run {challenger.run_id} was not promoted.\n{_reasons(rulings)}\n"
                    "To promote it anyway, add --force."
                )
            promotion = Promotion.now(
                author=author(project),
                replaced=champion.version if champion else "",
                file=on,
                reasons=[ruling.reason for ruling in rulings],
                forced=not _all_passed(rulings),
                why=why,
            )
            version = registry.make_champion(store, name, challenger, promotion)
        registry.record_commit(store, name, replace(challenger, version=version))

    print(f"Run {challenger.run_id} is version {version} of {name}, and the champion.")
    if not _all_passed(rulings):
        print("It was promoted only because of --force.")
    alias = shell_word(f"models:/{name}@{registry.CHAMPION}")
    print(_reasons(rulings))
    if challenger.code:
        print(f"  Its code is {challenger.code}.")
    print(f"\n  logitlab predict FILE --model {alias}")
    print(f"  logitlab serve --model {alias}")


def _rulings(
    project: Project,
    store: Store,
    challenger: Candidate,
    champion: Candidate | None,
    on: Path | None,
) -> list[Ruling]:
    """A return to a registered version is the user's decision, unless they give rows to judge."""
    if challenger.version and on is None:
        reason = "The alias was moved to this registered version, without a comparison."
        return [Ruling(True, reason), *change_of_decisions(store, challenger, champion)]
    if challenger.entry is None:
        raise UserError(f"Version {challenger.version} has no run to judge. Leave out --on.")
    return judge(project, store, challenger, champion, on)


def _all_passed(rulings: list[Ruling]) -> bool:
    return all(ruling.passed for ruling in rulings)


def _reasons(rulings: list[Ruling]) -> str:
    return "\n".join(f"  {ruling.reason}" for ruling in rulings)
