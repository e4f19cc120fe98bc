"""End a sweep by publishing its leaderboard, its plots and the winner's results."""

from pathlib import Path
from tempfile import TemporaryDirectory

from logitlab.analysis.evaluation.leaderboard import ranked
from logitlab.errors import UserError, shell_word
from logitlab.pipeline.sweep.leaderboard import Leaderboard
from logitlab.pipeline.sweep.logbook import Logbook
from logitlab.pipeline.sweep.trial import Cache, Outcome
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.results import publish, result_files
from logitlab.progress import Progress


def conclude(
    project: Project, outcomes: list[Outcome], cache: Cache, out: Path, logbook: Logbook
) -> None:
    """Rank the trials, publish and log the results, and say how to keep the winner."""
    _print_notices(outcomes)
    leaderboard = Leaderboard(ranked([outcome.entry for outcome in outcomes]))
    best = next((outcome for outcome in outcomes if outcome.entry is leaderboard.winner), None)
    has_ranked_trial = any(outcome.entry.is_scored for outcome in outcomes)
    keeps_earlier_model = not has_ranked_trial and (out / "model.json").exists()
    used_folders = {name for outcome in outcomes for name in outcome.cache_folders}

    with TemporaryDirectory() as scratch:
        with Progress("Drawing the leaderboard"):
            summary_files = _write_summary(leaderboard, outcomes, Path(scratch))
        winner_files = []
        if best:
            report_folder = _build_with_page(project, best, cache)
            winner_files = result_files(report_folder)
            used_folders.add(report_folder.name)
        if not keeps_earlier_model:
            publish(summary_files + winner_files, out)
        cache.keep_only(used_folders)
        print(f"\n{leaderboard}")
        pages = [path for path in winner_files if path.name == "report.html"]
        logbook.report(summary_files + pages, leaderboard, outcomes)

    if keeps_earlier_model:
        raise UserError(f"No trial gave a model. The results in {out} are from an earlier run.")
    if not has_ranked_trial:
        raise UserError("No trial gave a model.")
    if best:
        print(f"\n{_how_to_keep(project, best)}")
        print(f"\nResults: {out} (leaderboard.csv, plots, and the best model)")
    else:
        print(f"\nResults: {out} (leaderboard.csv, plots)")


def _print_notices(outcomes: list[Outcome]) -> None:
    """Print each notice once, however many trials raised it."""
    notices = [notice for outcome in outcomes for notice in outcome.notices]
    for notice in dict.fromkeys(notices):
        print(notice)


def _write_summary(leaderboard: Leaderboard, outcomes: list[Outcome], folder: Path) -> list[Path]:
    """Write the leaderboard and its plots. With no winner, add the findings that stopped it."""
    curves = {outcome.entry: outcome.curves for outcome in outcomes if outcome.curves is not None}
    files = leaderboard.write(folder, curves)
    findings = outcomes[0].findings
    if leaderboard.winner is None and findings:
        findings.save(folder)
        files.append(folder / "checks.json")
    return files


def _build_with_page(project: Project, best: Outcome, cache: Cache) -> Path:
    """Return the winner's results with `report.html`, which trials skip to save time."""
    assert best.settings
    source = project.data_file(best.settings.data.path)
    return cache.build(source, best.settings)["report"]


def _how_to_keep(project: Project, best: Outcome) -> str:
    """Spell out the command that fits the winner again."""
    assert best.settings
    overrides = dict(best.entry.keys)
    overrides.pop("sweep", None)
    overrides.pop("search.trials", None)
    words = []
    if overrides.get("data") == "blank":  # this is how Hydra is told that a FILE was given
        del overrides["data"]
        words += [best.settings.data.path, "--target", best.settings.data.target]
    words += [f"{key}={value}" for key, value in overrides.items() if "tracking" not in key]
    arguments = " ".join(map(shell_word, words))
    if project.is_clone:
        return f"To make the winner the pipeline's setting:\n  uv run logitlab use {arguments}"
    return f"To run the winner alone:\n  logitlab run {arguments}"
