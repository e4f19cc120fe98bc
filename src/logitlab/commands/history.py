"""`logitlab history` tells how the champion came to be, and where each version came from."""

from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import indent

from logitlab.errors import UserError, shell_word
from logitlab.pipeline.tracking import AUTHOR, registry
from logitlab.pipeline.tracking.history import download_run
from logitlab.pipeline.tracking.packaging import fetch_model
from logitlab.pipeline.tracking.registry import Candidate, Promotion
from logitlab.pipeline.tracking.store import Store
from logitlab.pipeline.workspace.project import Project
from logitlab.pipeline.workspace.provenance import commit_of_model
from logitlab.pipeline.workspace.results import publish


def history(project: Project, version: str | None, name: str, out: Path | None) -> None:
    """List every promotion, or describe one version. `out` receives that version's results."""
    if out and not version:
        raise UserError("Say which version to fetch, as in `logitlab history 1 --out DIR`.")
    store = Store.of(project.home)
    with store.explaining():
        promotions = registry.promotions(store, name)
        if not promotions:
            raise UserError(f"{store} has no version of {name}. `logitlab promote` makes one.")
        versions = {
            model.version: model.with_commit(partial(commit_of_model, project))
            for model in registry.versions(store, name)
        }
        if version and version not in versions:
            raise UserError(f"{name} has no version {version}. `logitlab history` lists them.")
        for promotion in promotions:
            if version in (None, promotion.version):
                print(_promotion_text(promotion, versions.get(promotion.version)), end="\n\n")
        if version:
            print(_sources_text(versions[version], list(versions.values())))
        if champion := registry.champion(store, name):
            print(f"The champion is version {champion.version}.")
            if champion.version != promotions[-1].version:
                print("That move of the alias was not recorded.")
        if version and out:
            _fetch(store, versions[version], out)
            print(f"Version {version} is now in {out}.")
        else:
            words = ["logitlab", "history", version or "VERSION", "--out", "DIR", "--name", name]
            print(f"To fetch a version's results: {' '.join(map(shell_word, words))}")


def _promotion_text(promotion: Promotion, model: Candidate | None) -> str:
    time = datetime.fromtimestamp(promotion.milliseconds / 1000, UTC)
    heading = f"{time:%Y-%m-%d %H:%M} UTC  version {promotion.version}"
    if promotion.replaced:
        heading += f" replaced version {promotion.replaced}"
    if promotion.author:
        heading += f", promoted by {promotion.author}"
    if promotion.forced:
        heading += ", with --force"
    lines = [model.summary if model else "This version was deleted."]
    if model and model.code:
        lines.append(f"Code: {model.code}")
    if promotion.why:
        lines.append(f"Why: {promotion.why}")
    if promotion.judged_on:
        lines.append(f"Judged on: {promotion.judged_on}")
    lines.append(promotion.result or "No comparison was recorded.")
    return heading + "\n" + indent("\n".join(lines), "  ")


def _sources_text(model: Candidate, versions: list[Candidate]) -> str:
    """Name the run, the data and any older model that the version was made from."""
    lines = [f"Run: {model.run_id or 'not recorded'}"]
    if AUTHOR in model.tags:
        lines[0] += f", by {model.tags[AUTHOR]}"
    for position, origin in enumerate(model.origins):
        use = "Recalibrated" if position else "Trained"
        file = "a file that was not recorded"
        if "data.md5" in origin:
            file = f"{origin.get('data.path')} (md5 {origin['data.md5']})"
        lines.append(f"{use} on: {file}")
    if old_md5 := model.tags.get(registry.OLD_MODEL_MD5):
        uris = (version.uri for version in versions if version.model_md5 == old_md5)
        lines.append(f"Recalibrated from: {next(uris, f'the model with the md5 {old_md5}')}")
    lines.append(
        "Its run.json has the settings, and its report ends with the command that made it."
    )
    return "\n".join(lines) + "\n"


def _fetch(store: Store, model: Candidate, out: Path) -> None:
    """Fetch the results of the version's run, or only the model if the run is gone."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} exists already. Give --out a new or empty folder.")
    with TemporaryDirectory() as scratch:
        files = download_run(store, model.run_id, Path(scratch)) if model.entry else []
        publish(files or [fetch_model(store, model.uri, Path(scratch))], out)
