"""Time logitlab beside its peers, all to a relative objective gap of 1e-10.

uv run --group benchmarks python benchmarks/speed.py [--data FOLDER] [NAME ...]
"""

import signal
import time
import tracemalloc
import warnings
from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import workloads
from peers import Answer, peers_for
from problems import REAL, SYNTHETIC, Problem
from threadpoolctl import ThreadpoolController

from logitlab import LogisticRegression

REQUIRED_GAP = 1e-10  # logitlab's default tolerance
ROUNDING_GAP = 1e-12  # an objective may fall this far below the minimum through rounding alone
LARGE_CELLS = 1e6  # from here a fit is slow, and so it is tried and repeated less often
# One timing is noisy. So a peer is only dropped when it is clearly slower than the fastest.
GIVE_UP_RATIO = 1.3
NOISE_SECONDS = 0.02
WARM_UP_ROWS = 500
WARM_UP_COLUMNS = 5
REST_SECONDS = 0.2  # the last contender's threads spin for about this long

Contender = Callable[[], Answer]


class TooSlow(BaseException):
    """This ends a peer's fit. It is no `Exception`, so that the peer does not catch it."""


def fit_logitlab(problem: Problem, **options: float) -> Answer:
    # Standardising is the default. It changes what a penalty means, and the peers do not do it.
    standardize = problem.penalty == "none"
    model = LogisticRegression(
        problem.penalty, problem.strength, problem.strategy, standardize=standardize
    )
    model.set_params(**options)
    model.fit(problem.X, problem.y)
    return model.intercept_, model.coef_


def timed(contender: Contender) -> tuple[float, Answer]:
    start = time.perf_counter()
    answer = contender()
    return time.perf_counter() - start, answer


def clearly_slower_than(seconds: float) -> float:
    return GIVE_UP_RATIO * seconds + NOISE_SECONDS


def timed_within(limit: float, contender: Contender) -> tuple[float, Answer] | None:
    """Time a fit, or return None if it takes more seconds than the limit. It is then stopped."""
    if limit == np.inf:
        return timed(contender)

    def give_up(*_: object) -> None:
        raise TooSlow

    signal.signal(signal.SIGALRM, give_up)
    try:
        signal.setitimer(signal.ITIMER_REAL, limit)
        result = timed(contender)
        signal.setitimer(signal.ITIMER_REAL, 0)
    except TooSlow:
        return None
    return result


def warm_up(problem: Problem, name: str) -> None:
    """Let a peer load its code and start its workers, so that it is not dropped for that."""
    rows = slice(None, None, max(1, len(problem.y) // WARM_UP_ROWS))
    few_rows = replace(problem, X=problem.X[rows][:, :WARM_UP_COLUMNS], y=problem.y[rows])
    peers_for(few_rows)[name](0.1)


def on_one_thread(blas: ThreadpoolController, contender: Contender) -> Answer:
    with blas.limit(limits=1):
        return contender()


def tolerances_to_try(problem: Problem) -> np.ndarray:
    """Return tolerances half a decade apart, the loosest first."""
    loosest_exponent = -1 if problem.X.size < LARGE_CELLS else -3
    return 10.0 ** np.arange(loosest_exponent, -13, -0.5)


def loosest_exact(
    peer: Callable[[float], Answer],
    tolerances: np.ndarray,
    gap: Callable[[Answer], float],
    limit: float,
) -> tuple[float, float] | None:
    """Return the loosest tolerance that is exact enough within the limit, and its seconds.

    A gap falls about as the square of the tolerance, so the search jumps to where that suffices.
    From there it goes back until it meets a tolerance that is too loose, so it misses none.
    """
    found = None
    first, end = 0, len(tolerances)  # The tolerances that are still in question lie between these.
    trial = 0
    while first < end:
        result = timed_within(limit, partial(peer, tolerances[trial]))
        if result and (excess := gap(result[1]) / REQUIRED_GAP) > 1:
            first = trial + 1
            # One place is half a decade of the tolerance, and so a decade of the gap.
            trial = min(max(first, trial + int(np.log10(excess))), end - 1)
        else:
            found = (tolerances[trial], result[0]) if result else found
            end = trial
            trial -= 1
    return found


def fastest_peers(problem: Problem, gap: Callable[[Answer], float]) -> dict[str, Contender]:
    """Give each peer its loosest tolerance that is exact enough, and keep the fastest peers.

    Each of them enters the race twice: on all threads, and on one.
    """
    exact_peers = []
    best_seconds = np.inf
    for name, peer in peers_for(problem).items():
        warm_up(problem, name)
        limit = clearly_slower_than(best_seconds)
        if found := loosest_exact(peer, tolerances_to_try(problem), gap, limit):
            tolerance, seconds = found
            exact_peers.append((f"{name}, tol {tolerance:.0e}", seconds, partial(peer, tolerance)))
            best_seconds = min(best_seconds, seconds)

    blas = ThreadpoolController()
    finalists: dict[str, Contender] = {}
    for label, seconds, contender in exact_peers:
        if seconds < clearly_slower_than(best_seconds):
            finalists[label] = contender
            finalists[f"{label}, 1 thread"] = partial(on_one_thread, blas, contender)
    return finalists


def median_seconds(problem: Problem, contenders: dict[str, Contender]) -> dict[str, float]:
    """Time the contenders in turns, so that a busy moment of the machine slows them all alike.

    A peer leaves the race when even its best time is clearly slower than another peer's median.
    """
    is_large = problem.X.size > LARGE_CELLS
    turns = 3 if is_large else 5
    fits_per_turn = 1 if is_large else 7
    times: dict[str, list[float]] = {label: [] for label in contenders}
    for _ in range(turns):
        for label, seconds in times.items():
            time.sleep(REST_SECONDS)
            seconds += [timed(contenders[label])[0] for _ in range(fits_per_turn)]
        peers = [label for label in times if label != "logitlab"]
        limit = clearly_slower_than(min(float(np.median(times[label])) for label in peers))
        for label in peers:
            if min(times[label]) > limit:
                del times[label]
    return {label: float(np.median(seconds)) for label, seconds in times.items()}


def race(name: str, problem: Problem, aim: float) -> str:
    """Return the table's row for one problem."""
    minimum = problem.objectives(*fit_logitlab(problem, tolerance=1e-14))

    def gap(answer: Answer) -> float:
        gaps = problem.objectives(*answer) / minimum - 1
        # A peer that reached a lower value than ours would show as a negative gap.
        assert gaps.min() > -ROUNDING_GAP, f"{name}: the reference value is not the minimum"
        return gaps.max()

    assert gap(fit_logitlab(problem)) <= REQUIRED_GAP, f"{name}: logitlab is not exact enough"
    contenders = {"logitlab": partial(fit_logitlab, problem)} | fastest_peers(problem, gap)
    medians = median_seconds(problem, contenders)
    our_seconds = medians.pop("logitlab")
    best_peer = min(medians, key=lambda label: medians[label])
    peer_seconds = medians[best_peer]
    return (
        f"| {name} | {our_seconds * 1e3:.2f} | {peer_seconds * 1e3:.2f} | {best_peer} "
        f"| {peer_seconds / our_seconds:.1f} | {aim} |"
    )


def best_of_five(problem: Problem) -> float:
    return min(timed(partial(fit_logitlab, problem))[0] for _ in range(5))


def growth(name: str) -> str:
    """Return a row with a fit's extra memory, and how its time grows with ten times the rows."""
    workload = getattr(workloads, name)
    tenth = Problem(*workload(scale=0.1))
    whole = Problem(*workload(scale=1.0))
    tracemalloc.start()
    fit_logitlab(whole)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    time_ratio = best_of_five(whole) / best_of_five(tenth)
    return f"| {name} | {peak_bytes / whole.X.nbytes:.1%} | {time_ratio:.1f} |"


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*SYNTHETIC, *REAL, "growth"])
    parser.add_argument("--data", type=Path, help="the folder with the three real data sets")
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # peers warn of the loose tolerances that the search tries
    print("| Problem | logitlab, ms | Best peer, ms | Best peer | Ratio | Aim |")
    print("|---|---|---|---|---|---|")
    for name in args.names:
        if name in SYNTHETIC:
            generate, aim = SYNTHETIC[name]
            print(race(name, generate(), aim), flush=True)
        elif name in REAL and args.data:
            read, aim = REAL[name]
            print(race(name, read(args.data), aim), flush=True)
    if "growth" in args.names:
        print("\n| Problem | Extra memory | Time for ten times the rows |\n|---|---|---|")
        for name in ("w1", "w2", "w3"):
            print(growth(name))


if __name__ == "__main__":
    main()
