"""Time logitlab beside its peers, all to a relative objective gap of 1e-10.

uv run --group benchmarks python benchmarks/speed.py [--data FOLDER] [NAME ...]
"""

import time
import tracemalloc
import warnings
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import workloads
from peers import Answer, peers_for
from problems import REAL, SYNTHETIC, Problem
from threadpoolctl import ThreadpoolController

from logitlab import LogisticRegression

GAP = 1e-10
Contender = Callable[[], Answer]


def ours(problem: Problem, **options: float) -> Answer:
    model = LogisticRegression(
        problem.penalty, problem.strength, problem.strategy, standardize=False
    ).set_params(**options)
    model.fit(problem.X, problem.y)
    return model.intercept_, model.coef_


def timed(contender: Contender) -> tuple[float, Answer]:
    start = time.perf_counter()
    answer = contender()
    return time.perf_counter() - start, answer


def on_one_thread(blas: ThreadpoolController, contender: Contender) -> Answer:
    with blas.limit(limits=1):
        return contender()


def tuned_peers(problem: Problem, gap: Callable[[Answer], float]) -> dict[str, Contender]:
    """Each peer at its loosest tolerance that is exact enough, on all threads and on one.

    Tolerances are half a decade apart. A peer is given up once it is slower than another.
    """
    tuned, best, blas = {}, np.inf, ThreadpoolController()
    for name, peer in peers_for(problem).items():
        for tolerance in 10.0 ** np.arange(-1 if problem.X.size < 1e6 else -3, -13, -0.5):
            contender = partial(peer, tolerance)
            seconds, answer = timed(contender)
            if seconds > 1.15 * best + 0.02:
                break
            if gap(answer) <= GAP:
                label, best = f"{name}, tol {tolerance:.0e}", min(best, seconds)
                tuned[label] = seconds, contender
                tuned[f"{label}, 1 thread"] = seconds, partial(on_one_thread, blas, contender)
                break
    return {label: own for label, (seconds, own) in tuned.items() if seconds < 1.3 * best + 0.02}


def race(name: str, problem: Problem, aim: float) -> str:
    # A peer that found a lower value would show as a negative gap.
    least = problem.objectives(*ours(problem, tolerance=1e-14))

    def gap(answer: Answer) -> float:
        gaps = problem.objectives(*answer) / least - 1
        assert gaps.min() > -1e-12, f"{name}: the reference value is not the minimum"
        return gaps.max()

    assert gap(ours(problem)) <= GAP, f"{name}: logitlab is not exact enough"
    contenders = {"logitlab": partial(ours, problem)} | tuned_peers(problem, gap)
    times: dict[str, list[float]] = {key: [] for key in contenders}
    for _ in range(3 if problem.X.size > 1e6 else 5):
        for key, contender in contenders.items():
            time.sleep(0.2)  # the last contender's threads spin for a while
            times[key] += [timed(contender)[0] for _ in range(1 if problem.X.size > 1e6 else 7)]
    medians = {key: float(np.median(seconds)) for key, seconds in times.items()}
    own, peer = medians.pop("logitlab"), min(medians, key=medians.__getitem__)
    ratio = medians[peer] / own
    return (
        f"| {name} | {own * 1e3:.1f} | {medians[peer] * 1e3:.1f} | {peer} | {ratio:.1f} | {aim} |"
    )


def growth(name: str) -> str:
    """Extra memory as a share of X, and the time for all rows over that for a tenth."""
    tenth, whole = (Problem(*getattr(workloads, name)(scale)) for scale in (0.1, 1.0))
    tracemalloc.start()
    ours(whole)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    small, large = (min(timed(partial(ours, p))[0] for _ in range(5)) for p in (tenth, whole))
    return f"| {name} | {peak / whole.X.nbytes:.1%} | {large / small:.1f} |"


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*SYNTHETIC, *REAL, "growth"])
    parser.add_argument("--data", type=Path, help="the folder with the three real data sets")
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # peers warn of the loose tolerances that the search tries
    print(
        "| Problem | logitlab, ms | Best peer, ms | Best peer | Ratio | Aim |\n" + "|---" * 6 + "|"
    )
    for name in args.names:
        if name in SYNTHETIC:
            print(race(name, SYNTHETIC[name][0](), SYNTHETIC[name][1]), flush=True)
        elif name in REAL and args.data:
            print(race(name, REAL[name][0](args.data), REAL[name][1]), flush=True)
    if "growth" in args.names:
        print("\n| Problem | Extra memory | Time for ten times the rows |\n|---|---|---|")
        print("\n".join(map(growth, ("w1", "w2", "w3"))))


if __name__ == "__main__":
    main()
