"""Time the fits of special designs, with their standard errors, beside statsmodels' and R's.

uv run python benchmarks/designs.py [--rows N] [--designs NAME ...]

R needs the packages survival and ordinal. Each time is a median of three, and reading the data is
not timed.
"""

import argparse
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.miscmodels.ordinal_model import OrderedModel

from logitlab import LogisticRegression
from logitlab.model.likelihoods.conditional import ConditionalLoss, sets_by_shape
from logitlab.model.matched import covariance_at, fit_conditional

REPEATS = 3
TERMS = [f"x{number}" for number in range(5)]
SLOPES = np.linspace(0.5, -0.5, len(TERMS))
Timing = tuple[float, float]  # the median seconds, and the estimate of the first term


def timed(fit: Callable[[], float]) -> Timing:
    seconds = []
    for _ in range(REPEATS):
        start = perf_counter()
        estimate = fit()
        seconds.append(perf_counter() - start)
    return float(np.median(seconds)), estimate


def timed_in_r(frame: pd.DataFrame, package: str, call: str) -> Timing:
    """Time a call that fits the data frame `d`."""
    script = (
        f"library({package}); d <- read.csv(commandArgs(TRUE)[1]); "
        f"seconds <- replicate({REPEATS}, system.time(fit <<- {call})[[3]]); "
        f"cat(median(seconds), coef(fit)[['{TERMS[0]}']])"
    )
    with TemporaryDirectory() as scratch:
        file = Path(scratch, "rows.csv")
        frame.to_csv(file, index=False)
        seconds, estimate = subprocess.check_output(["Rscript", "-e", script, file]).split()
    return float(seconds), float(estimate)


def matched(rows: int, size: int, cases: int) -> list[Timing]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows // size * size, len(TERMS)))
    ranks = (X @ SLOPES + rng.gumbel(size=len(X))).reshape(-1, size).argsort().argsort()
    y, sets = (ranks.ravel() >= size - cases).astype(int), np.arange(len(X)) // size

    def ours() -> float:
        objective = ConditionalLoss(sets_by_shape(X, y == 1, sets))
        theta = fit_conditional(objective).theta
        covariance_at(objective, theta)
        return theta[0]

    frame = pd.DataFrame(X, columns=TERMS).assign(y=y, set=sets)
    return [
        timed(ours),
        timed(lambda: ConditionalLogit(y, X, groups=sets).fit(disp=False).params[0]),
        timed_in_r(frame, "survival", f"clogit(y ~ {' + '.join(TERMS)} + strata(set), d)"),
    ]


def ordinal(rows: int) -> list[Timing]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, len(TERMS)))
    y = np.digitize(X @ SLOPES + rng.logistic(size=rows), [-1.5, -0.5, 0.5, 1.5])

    def ours() -> float:
        model = LogisticRegression(strategy="ordinal", penalty="none").fit(X, y)
        return model.inference(X, y, profile=False).estimate[0, 1]

    theirs = partial(OrderedModel, y, X, distr="logit")
    frame = pd.DataFrame(X, columns=TERMS).assign(y=y)
    return [
        timed(ours),
        timed(lambda: theirs().fit(method="lbfgs", disp=False).params[0]),
        timed_in_r(frame, "ordinal", f"clm(factor(y) ~ {' + '.join(TERMS)}, data = d)"),
    ]


DESIGNS: dict[str, Callable[[int], list[Timing]]] = {
    "matched_1_to_3": partial(matched, size=4, cases=1),
    "matched_3_to_5": partial(matched, size=8, cases=3),
    "ordinal": ordinal,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    options = parser.parse_args()
    print("| Design | logitlab | statsmodels | R | Range of estimates |\n|---|--:|--:|--:|--:|")
    for name in options.designs:
        seconds, estimates = zip(*DESIGNS[name](options.rows), strict=True)
        times = " | ".join(f"{each:.2f} s" for each in seconds)
        print(f"| {name} | {times} | {np.ptp(estimates):.0e} |", flush=True)


if __name__ == "__main__":
    main()
