"""Gather the evidence on a challenger, and put it before each rule of promotion."""

from pathlib import Path

from logitlab.analysis.evaluation.leaderboard import Entry
from logitlab.errors import UserError
from logitlab.pipeline.promotion import rules
from logitlab.pipeline.promotion.new_rows import CHALLENGER, CHAMPION, Contestant, score_new_rows
from logitlab.pipeline.promotion.rules import USE_A_FILE, Verdict
from logitlab.pipeline.tracking.registry import Candidate
from logitlab.pipeline.tracking.store import Store
from logitlab.pipeline.workspace.project import Project


def judge(
    project: Project,
    store: Store,
    challenger: Candidate,
    champion: Candidate | None,
    new_rows: Path | None,
) -> list[Verdict]:
    """Apply every rule, so that the user sees all objections at once.

    The models are compared on the file `new_rows` if there is one, and else by their validation.
    """
    entry = challenger.entry
    assert entry
    verdicts = rules.convergence(entry)
    if champion is None:
        verdicts.append(Verdict(True, "There was no champion to compare it with."))
    elif champion.is_foreign:
        reason = f"The champion, version {champion.version}, was not logged by logitlab"
        verdicts.append(Verdict(False, f"{reason}, so the two cannot be compared."))
        champion = None
    if new_rows is None:
        return verdicts + _by_validation(entry, champion)
    try:
        return verdicts + _by_file(project, store, challenger, champion, new_rows)
    except UserError as error:  # an objection like any other, which --force overrules
        return [*verdicts, Verdict(False, str(error))]


def _by_validation(challenger: Entry, champion: Candidate | None) -> list[Verdict]:
    verdicts = [rules.skill_in_validation(challenger)]
    old_model_md5 = challenger.record.old_model_md5
    if champion and old_model_md5 and old_model_md5 == champion.model_md5:
        verdicts.append(rules.contest_with_old_model(challenger))
    elif champion and champion.entry:
        verdicts.append(rules.contest_on_folds(challenger, champion.entry))
    elif champion:
        reason = "It cannot be compared with the champion, whose run was deleted."
        verdicts.append(Verdict(False, f"{reason} {USE_A_FILE}"))
    return verdicts


def _by_file(
    project: Project, store: Store, challenger: Candidate, champion: Candidate | None, file: Path
) -> list[Verdict]:
    assert challenger.entry
    model = challenger.load(store)
    contestants = [Contestant(CHALLENGER, model, challenger.origins)]
    if champion:
        contestants.append(Contestant(CHAMPION, champion.load(store), champion.origins))
    predictions, verdicts = score_new_rows(project, file, contestants)
    verdicts.append(rules.skill_on_rows(challenger.entry, model, predictions[0]))
    if champion:
        verdicts.append(rules.contest_on_rows(*predictions))
    return verdicts
