"""The stages. Each is a module whose `run` reads earlier stages' folders and fills its own.

`dvc.yaml` declares the same settings and inputs, and a test keeps the two in step.
"""

from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path

from logitlab.config import Settings


@dataclass(frozen=True)
class Build:
    """The data file, and the folder of each stage."""

    source: Path
    folders: dict[str, Path] = field(default_factory=dict)
    with_page: bool = True  # a sweep makes report.html for its winner alone

    def __getitem__(self, stage: str) -> Path:
        return self.folders[stage]


@dataclass(frozen=True)
class Stage:
    name: str
    reads: tuple[str, ...]  # settings
    needs: tuple[str, ...]  # earlier stages

    def run(self, settings: Settings, build: Build) -> None:
        """The stage is shown only what it declares, so a declaration cannot fall behind."""
        build[self.name].mkdir(parents=True, exist_ok=True)
        visible = replace(build, folders={name: build[name] for name in (self.name, *self.needs)})
        import_module(f"{__name__}.{self.name}").run(settings.only(self.reads), visible)


_RECIPE = ("features", "strategy", "seed")
_FIT = (*_RECIPE, "optimizer", "compute")
STAGES = {
    stage.name: stage
    for stage in (
        Stage("prepare", ("data", "features.missing", "compute"), ()),
        Stage("check", ("features", "checks", "seed"), ("prepare",)),
        Stage("tune", (*_RECIPE, "penalty", "validation"), ("prepare", "check")),
        Stage("validate", (*_FIT, "validation"), ("prepare", "tune")),
        Stage("train", (*_FIT, "inference"), ("prepare", "tune")),
        Stage("reference", ("features", "optimizer", "seed"), ("prepare", "tune", "train")),
        Stage(
            "report",
            (*_FIT, "data", "penalty", "validation", "inference", "decision", "checks"),
            ("prepare", "check", "tune", "validate", "train", "reference"),
        ),
    )
}
