"""Make a run's model the champion, if it has earned that."""

from pathlib import Path

from logitlab.errors import UserError, shell_word
from logitlab.evaluation.comparison import Entry
from logitlab.files import md5, read_json
from logitlab.promotion import rules as promotion
from logitlab.promotion.new_rows import CHALLENGER, CHAMPION, Contestant, score_new_rows
from logitlab.promotion.rules import USE_A_FILE, Verdict
from logitlab.tracking import registry
from logitlab.tracking.registry import Candidate
from logitlab.tracking.runs import MODEL_MD5, as_entry
from logitlab.tracking.store import Store
from logitlab.workspace.privacy import keep_out_of_git
from logitlab.workspace.project import Project


def promote(project: Project, wanted: str | None, name: str, force: bool, on: Path | None) -> None:
    """Promote `wanted`, which is a results folder, or a run's id or the start of it.

    `on` is a file of labelled rows on which the challenger and the champion are both scored.
    """
    if on:
        if not on.exists():
            raise UserError(f"There is no file {on}. Give --on a file of labelled rows.")
        keep_out_of_git(on)
    store = Store.of(project.home)
    with store.explaining(), store.locked():
        challenger = registry.challenger(store, _run_id(store, wanted or str(project.results)))
        champion = registry.champion(store, name)
        if champion and champion.run_id == challenger.run_id:
            version = champion.version
            verdicts = [Verdict(True, "It was the champion already.")]
        else:
            verdicts = _verdicts(project, store, challenger, champion, on)
            if not force and not all(verdict.passed for verdict in verdicts):
                raise UserError(
                    f"Run {challenger.run_id} was not promoted.\n{_reasons(verdicts)}\n"
                    "To promote it anyway, add --force."
                )
            version = registry.make_champion(store, name, challenger)
    print(f"Run {challenger.run_id} is version {version} of {name}, and the champion.")
    if not all(verdict.passed for verdict in verdicts):
        print("It was promoted only because of --force.")
    uri = shell_word(f"models:/{name}@{registry.CHAMPION}")
    print(f"{_reasons(verdicts)}\n")
    print(f"  logitlab predict FILE --model {uri}")
    print(f"  logitlab serve --model {uri}")


def _reasons(verdicts: list[Verdict]) -> str:
    return "\n".join(f"  {verdict.reason}" for verdict in verdicts)


def _verdicts(
    project: Project,
    store: Store,
    challenger: Candidate,
    champion: Candidate | None,
    on: Path | None,
) -> list[Verdict]:
    """Apply every rule, so that the user sees all objections at once."""
    entry = challenger.entry
    assert entry
    verdicts = promotion.convergence(entry)
    if champion is None:
        verdicts.append(Verdict(True, "There was no champion to compare it with."))
    elif champion.is_foreign:
        reason = f"The champion, version {champion.version}, was not logged by logitlab"
        verdicts.append(Verdict(False, f"{reason}, so the two cannot be compared."))
        champion = None
    if on is None:
        return verdicts + _by_validation(entry, champion)
    try:
        return verdicts + _by_file(project, store, challenger, champion, on)
    except UserError as error:  # an objection like any other, which --force overrules
        return [*verdicts, Verdict(False, str(error))]


def _by_validation(challenger: Entry, champion: Candidate | None) -> list[Verdict]:
    verdicts = [promotion.skill_in_validation(challenger)]
    if champion and champion.entry:
        verdicts.append(promotion.contest_on_folds(challenger, champion.entry))
    elif champion:
        reason = "It cannot be compared with the champion, whose run was deleted."
        verdicts.append(Verdict(False, f"{reason} {USE_A_FILE}"))
    return verdicts


def _by_file(
    project: Project, store: Store, challenger: Candidate, champion: Candidate | None, file: Path
) -> list[Verdict]:
    assert challenger.entry
    model = challenger.load(store)
    contestants = [Contestant(CHALLENGER, model, challenger.origin)]
    if champion:
        contestants.append(Contestant(CHAMPION, champion.load(store), champion.origin))
    predictions, verdicts = score_new_rows(project, file, contestants)
    verdicts.append(promotion.skill_on_rows(challenger.entry, model, predictions[0]))
    if champion:
        verdicts.append(promotion.contest_on_rows(*predictions))
    return verdicts


def _run_id(store: Store, wanted: str) -> str:
    experiments = store.experiments()
    folder = Path(wanted).parent if Path(wanted).is_file() else Path(wanted)
    if (folder / "model.json").is_file():
        # Runs that were validated in different ways can have the same model.
        folds = read_json(folder / "run.json").get("folds")
        for run in store.runs(experiments, {MODEL_MD5: md5(folder / "model.json")}):
            if run.info.status == "FINISHED" and as_entry(run).about.get("folds") == folds:
                return str(run.info.run_id)
        raise UserError(f"The model in {folder} is not in {store}. Run it with tracking on.")
    start = wanted.removeprefix("runs:/").partition("/")[0] or wanted
    ids = [r.info.run_id for r in store.runs(experiments, {}) if r.info.run_id.startswith(start)]
    if len(ids) != 1:
        raise UserError(f"{wanted} is neither a results folder nor the id of one run in {store}.")
    return store.client.get_run(ids[0]).data.tags.get("best_run", ids[0])  # a sweep's winner
