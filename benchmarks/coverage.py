"""Count how often the 95% intervals of odds_ratios.csv hold the truth.

uv run python benchmarks/coverage.py [--data-sets N] [--scenarios NAME ...] [--seed N]
                                     [--processes N]
"""

import argparse
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from scenarios import SCENARIOS, Scenario
from tables import project_settings

from logitlab.analysis.explanation.explain import explain
from logitlab.analysis.fitting.dataset import MemoryDataset
from logitlab.analysis.matched import inference
from logitlab.analysis.matched.fitting import MatchedDesign
from logitlab.config import Settings
from logitlab.data.formats.raw_table import RawTable
from logitlab.data.loading import table_from
from logitlab.model.fast.threads import one_blas_thread

DATA_SETS = 1000  # The standard error of a coverage of 95% is then 0.7 points.
INTERVAL_COLUMNS = {
    "odds_ratio": ["low", "high"],
    "risk_difference": ["risk_difference_low", "risk_difference_high"],
}


def judged_intervals(frame: pd.DataFrame, scenario: Scenario, settings: Settings) -> pd.DataFrame:
    """Explain one data set from its cells, and say which intervals hold their true value."""
    cells = frame.round(4).astype(str).fillna("").set_axis(range(1, len(frame) + 1))
    table = table_from(RawTable(cells, "simulated"), settings.data, settings.features.missing)
    dataset = MemoryDataset(table, settings.features)
    if settings.data.matched:
        explanation = inference.explain(MatchedDesign.of(dataset.design), settings)
    else:
        explanation = explain(dataset, settings)
    truths = pd.Series(scenario.truths)
    reported = explanation.odds_ratios.set_index(["class", "term"]).reindex(truths.index)
    low, high = (reported[name].astype(float) for name in INTERVAL_COLUMNS[scenario.quantity])
    judgements = {
        "covered": (low <= truths) & (truths <= high),
        "withheld": low.isna() | high.isna(),
        "firth": explanation.estimator == "Firth",
    }
    return pd.DataFrame(judgements)


def judged_data_set(
    scenario: Scenario, settings: Settings, seed: np.random.SeedSequence
) -> pd.DataFrame:
    """Each data set has its own seed, so that the number of processes changes no result."""
    with one_blas_thread():
        return judged_intervals(scenario.draw(np.random.default_rng(seed)), scenario, settings)


def table_row(scenario: Scenario, options: argparse.Namespace, pool: Executor) -> str:
    """Simulate one scenario. A withheld interval counts as one that missed."""
    settings = project_settings(
        "report.per.severity=1",
        f"penalty={scenario.penalty}",
        f"strategy={scenario.strategy}",
        f"inference.imputations={options.imputations}",
        data=scenario.data_settings,
    )
    seeds = np.random.SeedSequence(options.seed).spawn(options.data_sets)
    judged = pd.concat(pool.map(partial(judged_data_set, scenario, settings), seeds))
    by_term = judged["covered"].groupby(level=1).mean()
    shares = [by_term["treated"], by_term["severity"], *judged[["withheld", "firth"]].mean()]
    return f"| {scenario.title} | " + " | ".join(f"{share:.1%}" for share in shares) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-sets", type=int, default=DATA_SETS, help="for each scenario")
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--imputations", default="null", help="fewer than the default are quicker")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--processes", type=int, default=1, help="that share the data sets")
    options = parser.parse_args()
    print("| Scenario | Treatment | Confounder | Withheld | By Firth |\n|---|--:|--:|--:|--:|")
    with ProcessPoolExecutor(options.processes) as pool:
        for name in options.scenarios:
            print(table_row(SCENARIOS[name], options, pool), flush=True)
    standard_error = np.sqrt(0.95 * 0.05 / options.data_sets)
    print(f"\nThe Monte Carlo standard error of a coverage of 95% is {standard_error:.1%}.")


if __name__ == "__main__":
    main()
