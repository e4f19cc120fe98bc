"""Name a run by what sets it apart, briefly, because MLflow's table cuts a long name off."""

import re
from itertools import count

from mlflow.entities import Run

from logitlab.pipeline.tracking.store import Store

RUN_NAME = "mlflow.runName"
LONGEST_NAME = 200  # MLflow's table of runs has room for a name of 250 characters
LONGEST_VALUE = 40
# The key of a setting such as `optimizer.lr=0.1`, with its section apart.
SECTIONED_KEY = re.compile(r"(?<!\S)\+*(\w+)\.([\w.]+)=")
# A search draws numbers with many more digits than a reader needs.
LONG_NUMBER = re.compile(r"(?<==)-?\d+\.\d{8,}(e-?\d+)?(?!\S)")
# These follow from the fit, or say only where the file was.
UNNAMED_SETTINGS = ("data.path", "penalty.used")


def shortened(name: str) -> str:
    """Turn "optimizer.lr=0.123456789" into "lr=0.1235". Keys that would clash stay whole."""
    endings = [match[2] for match in SECTIONED_KEY.finditer(name)]

    def short_key(match: re.Match[str]) -> str:
        return f"{match[2]}=" if endings.count(match[2]) == 1 else match[0]

    name = SECTIONED_KEY.sub(short_key, name)
    name = LONG_NUMBER.sub(lambda number: f"{float(number[0]):.4g}", name)
    return name[:LONGEST_NAME]


def distinct_name(
    store: Store, experiment: str, name: str, settings: dict[str, str], data_md5: str | None
) -> str:
    """While an earlier run has the name, add the settings in which this run differs from it."""
    while namesake := _run_named(store, experiment, name):
        words = _differences(namesake, settings, data_md5)
        new_words = [word for word in words if f" {word} " not in f"{name} "]
        longer_name = " ".join([name, *new_words])[:LONGEST_NAME]
        if longer_name == name:
            numbered = (f"{name} ({number})" for number in count(2))
            return next(free for free in numbered if not _run_named(store, experiment, free))
        name = longer_name
    return name


def model_name(run_name: str) -> str:
    """Name a run's model after the run, without the signs that MLflow refuses there."""
    return re.sub(r"""[/:.%"']""", "_", run_name)


def _run_named(store: Store, experiment: str, name: str) -> Run | None:
    return next(iter(store.runs([experiment], {RUN_NAME: name})), None)


def _differences(earlier: Run, settings: dict[str, str], data_md5: str | None) -> list[str]:
    # A run's parameters hold the strength that was used, also where no setting chose it.
    earlier_keys = earlier.data.params.keys() - {"penalty.strength"}
    words = []
    for key in sorted((settings.keys() | earlier_keys) - set(UNNAMED_SETTINGS)):
        if settings.get(key) != earlier.data.params.get(key):
            value = re.sub(r"['\s]", "", settings.get(key, "none"))
            words.append(shortened(f"{key}={value[:LONGEST_VALUE]}"))
    if data_md5 and data_md5 != earlier.data.tags.get("data.md5"):
        words.append(f"data={data_md5[:8]}")
    return words
