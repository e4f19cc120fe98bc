"""Time a whole run with each kind of model or study, beside the plain run on the same rows.

uv run python benchmarks/features.py [NAME ...] [--rows 20000 200000]

Each time is the median of three runs.
"""

from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from commands import measure_afresh
from job_files import loans

ROWS_OF_A_SET = 4
ROWS_OF_A_UNIT = 10
Change = Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]


def with_grades(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Replace the outcome by five ordered classes."""
    latent = rows.x16 + rows.x17 / 2 + rows.y + rng.logistic(size=len(rows))
    return rows.assign(y=pd.qcut(latent, 5, labels=False))


def with_sets(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Make sets of neighbouring rows, each with one case."""
    sets = np.arange(len(rows)) // ROWS_OF_A_SET
    utility = rows.x16 + rows.y + rng.gumbel(size=len(rows))
    is_case = utility == utility.groupby(sets).transform("max")
    return rows.assign(y=is_case.astype(int), set=sets)


def with_offset(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    return rows.assign(earlier=(rows.y / 4 + rng.normal(size=len(rows)) / 2).round(4))


def with_units(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    return rows.assign(unit=np.arange(len(rows)) // ROWS_OF_A_UNIT)


def with_strata(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    rows = with_units(rows, rng)
    return rows.assign(stratum=rows.unit % 20, weight=rng.uniform(1, 9, len(rows)).round(2))


def with_days(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    return rows.assign(day=np.datetime64("2020-01-01") + rng.integers(1500, size=len(rows)))


@dataclass(frozen=True)
class Feature:
    settings: str
    change: Change = lambda rows, rng: rows


FEATURES = {
    "plain": Feature(""),
    "additive": Feature("preset=additive"),
    "scorecard": Feature("preset=scorecard"),
    "selection": Feature("features.select=auto"),
    "ordinal": Feature("strategy=ordinal", with_grades),
    "matched": Feature("data.matched=set", with_sets),
    "offset": Feature("data.offset=earlier", with_offset),
    "clusters": Feature("data.group=unit", with_units),
    "strata": Feature("data.group=unit data.strata=stratum data.weight=weight", with_strata),
    "time": Feature("data.time=day", with_days),
}


def write_file(name: str, rows: int, file: Path) -> None:
    rng = np.random.default_rng(0)
    FEATURES[name].change(loans(rng, rows / 1_000_000), rng).to_csv(file, index=False)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(FEATURES))
    parser.add_argument("--rows", type=int, nargs="+", default=[20_000, 200_000])
    args = parser.parse_args()
    print("| Run |", *(f"{rows:,} rows, s |" for rows in args.rows))
    print("|---|" + "--:|" * len(args.rows))
    for name in args.names:
        seconds = []
        for rows in args.rows:
            with TemporaryDirectory() as folder:
                file, project = Path(folder, "rows.csv"), Path(folder, "project")
                write_file(name, rows, file)
                project.mkdir()
                words = ["run", file, "--target", "y", *FEATURES[name].settings.split()]
                seconds.append(measure_afresh(project, *words).seconds)
        print(f"| {name} |", *(f"{each:.1f} |" for each in seconds), flush=True)


if __name__ == "__main__":
    main()
