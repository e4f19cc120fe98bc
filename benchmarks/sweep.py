"""Time 48 trials on the penguins: as one sweep, as separate runs, and written the usual way.

uv run python benchmarks/sweep.py
"""

from itertools import product
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import numpy as np
from commands import measure_logitlab, measure_python

RATES = [f"{rate:.3g}" for rate in np.geomspace(0.01, 1, 16)]
STRATEGIES = ["softmax", "ovr", "ovo"]
FIXED_SETTINGS = ["data=penguins", "optimizer=gd"]
ALL_RATES = f"optimizer.lr={','.join(RATES)}"
ALL_STRATEGIES = f"strategy={','.join(STRATEGIES)}"
TRIALS = list(product(RATES, STRATEGIES))
SAMPLED_TRIALS = TRIALS[::8]  # six of the 48, two for each strategy
LAUNCHERS = {"Sweep": [], "Sweep with joblib": ["hydra/launcher=joblib"]}


def time_separate_runs(folder: str) -> float:
    """Run a sample of the trials one by one, and scale their time up to all trials."""
    seconds = []
    for rate, strategy in SAMPLED_TRIALS:
        settings = [*FIXED_SETTINGS, f"optimizer.lr={rate}", f"strategy={strategy}"]
        seconds.append(measure_logitlab(folder, "run", *settings).seconds)
    return len(TRIALS) * mean(seconds)


def time_usual_sweep(folder: str) -> float:
    """Run the usual script with one learning rate, and scale its time up to all rates."""
    script = Path(__file__).with_name("usual_sweep.py").resolve()
    cost = measure_python(folder, script, "-m", "+lr=0.1", f"+{ALL_STRATEGIES}")
    return len(RATES) * cost.seconds


def main() -> None:
    with TemporaryDirectory() as folder:
        # This first run makes the MLflow store, so that no contender pays for that.
        measure_logitlab(folder, "run", "data=penguins")
        separate = time_separate_runs(folder)
        print(
            f"{len(TRIALS)} separate runs, from {len(SAMPLED_TRIALS)}: {separate:.0f} s", flush=True
        )
        for name, launcher in LAUNCHERS.items():
            settings = [*FIXED_SETTINGS, ALL_RATES, ALL_STRATEGIES, *launcher]
            seconds = measure_logitlab(folder, "sweep", *settings, "--out", name).seconds
            print(f"{name}: {seconds:.0f} s, {separate / seconds:.1f} times as fast", flush=True)
        usual = time_usual_sweep(folder)
        print(f"scikit-learn with an MLflow call at each step, from 3 trials: {usual:.0f} s")


if __name__ == "__main__":
    main()
