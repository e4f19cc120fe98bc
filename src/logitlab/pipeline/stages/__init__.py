"""The stages of `dvc.yaml`, one module each, and the steps that they are made of.

The step NAME is the function `run_NAME`, which reads earlier steps' results and gives its own.
`under_dvc.py`, `in_memory.py` and a sweep's trials are three ways to take the same steps.
`dvc.yaml` declares the same settings and inputs, and a test keeps the two alike.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

from logitlab.progress import Progress

if TYPE_CHECKING:  # Pydantic is slow to import, and a stage with nothing to do does not need it
    from logitlab.config import Settings


class Result(Protocol):
    """A stage's result is the same after it has been saved to a folder and loaded again."""

    def save(self, folder: Path) -> None: ...

    @classmethod
    def load(cls, folder: Path) -> Self: ...


ResultType = TypeVar("ResultType", bound=Result)
Value = TypeVar("Value")


class LatestResults:
    """A process keeps its latest value of each kind, so that a long sweep does not fill memory."""

    def __init__(self) -> None:
        self._by_kind: dict[object, tuple[object, Any]] = {}

    def put(self, kind: object, key: object, value: object) -> None:
        self._by_kind[kind] = (key, value)

    def forget(self, kind: object) -> None:
        self._by_kind.pop(kind, None)

    def get(self, kind: object, key: object, make: Callable[[], Value]) -> Value:
        """Return the kept value if it has this key. Otherwise make a new one, and keep that."""
        if kind not in self._by_kind or self._by_kind[kind][0] != key:
            self.forget(kind)  # frees the old value before the new one is made
            self.put(kind, key, make())
        return self._by_kind[kind][1]


@dataclass(frozen=True)
class Build:
    """A build holds the data file, the folder of each stage and the results that are in memory.

    A stage gets an earlier result with, for example, `build.read("prepare", Table)`.
    """

    source: Path
    folders: dict[str, Path] = field(default_factory=dict)
    project_root: Path | None = None  # of the project whose own checks are run, if there is one
    with_page: bool = True  # a sweep makes report.html for its winner alone
    saves_results: bool = True  # false if no other process will read them
    latest: LatestResults = field(default_factory=LatestResults)

    def __getitem__(self, stage: str) -> Path:
        return self.folders[stage]

    def key(self, stage: str) -> str:
        """Return what identifies the stage's results, whether or not its folder is a draft."""
        return self[stage].stem

    def read(self, stage: str, kind: type[ResultType]) -> ResultType:
        """Return a stage's result. It is loaded only if this process does not have it yet."""
        return self.latest.get(kind, self.key(stage), lambda: kind.load(self[stage]))

    def write(self, stage: str, result: Result) -> None:
        """Hand a stage's result on to the later stages."""
        if self.saves_results:
            result.save(self[stage])
        self.latest.put(type(result), self.key(stage), result)


@dataclass(frozen=True)
class Stage:
    name: str
    doing: str  # is shown while it runs
    reads: tuple[str, ...]  # settings
    needs: tuple[str, ...]  # earlier stages

    def run(self, settings: "Settings", build: Build) -> None:
        """Run the stage. It is shown only what it declares, so a declaration cannot fall behind."""
        build[self.name].mkdir(parents=True, exist_ok=True)
        visible_folders = {name: build[name] for name in (self.name, *self.needs)}
        with Progress(self.doing):
            (module,) = (name for name, steps in DVC_STAGES.items() if self.name in steps)
            if settings.data.matched and module in ("train", "report"):
                module = "matched"
            run = getattr(import_module(f"{__name__}.{module}"), f"run_{self.name}")
            run(settings.only(self.reads), replace(build, folders=visible_folders))


_RECIPE = ("features", "scorecard", "strategy", "seed")
_FIT = (*_RECIPE, "optimizer", "compute")
STAGES = {
    stage.name: stage
    for stage in (
        Stage(
            "prepare",
            "Reading",
            reads=("data", "features.missing", "features.derived", "features.file", "compute"),
            needs=(),
        ),
        Stage(
            "group",
            "Grouping the rows",
            reads=("data", "features.min_level_rows", "evaluation", "report.table_one_by"),
            needs=("prepare",),
        ),
        Stage(
            "check",
            "Checking",
            reads=("features", "checks", "strategy", "seed", "inference.errors"),
            needs=("prepare",),
        ),
        Stage(
            "explain",
            "Estimating odds ratios",
            reads=(
                "features",
                "strategy",
                "seed",
                "compute",
                "inference",
                "penalty.name",
                "report.per",
            ),
            needs=("prepare", "check"),
        ),
        Stage(
            "tune",
            "Choosing the penalty",
            reads=(*_RECIPE, "penalty", "validation", "report.purpose"),
            needs=("prepare", "check"),
        ),
        Stage("train", "Training", reads=(*_FIT, "inference"), needs=("prepare", "tune")),
        Stage(
            "reference",
            "Comparing with scikit-learn",
            reads=(*_RECIPE, "optimizer"),
            needs=("prepare", "tune", "train"),
        ),
        # The folds come last, since a large design and its Hessian must make room for them.
        Stage("validate", "Validating", reads=(*_FIT, "validation"), needs=("prepare", "tune")),
        Stage(
            "report",
            "Writing the report",
            reads=(
                *_FIT,
                "data",
                "penalty",
                "validation",
                "inference",
                "decision",
                "evaluation",
                "checks",
                "report",
            ),
            needs=(
                "prepare",
                "group",
                "check",
                "explain",
                "tune",
                "validate",
                "train",
                "reference",
            ),
        ),
    )
}

# DVC starts a process for each of its stages, which costs more than a small fit. So all that fits
# a model is one stage of `dvc.yaml`, and these steps share the table and its design in memory.
DVC_STAGES = {
    "prepare": ("prepare", "group"),
    "check": ("check",),
    "train": ("explain", "tune", "train", "reference", "validate"),
    "report": ("report",),
}
