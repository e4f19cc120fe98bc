"""48 trials on the penguins: as one sweep, as separate runs, and written the usual way.

uv run python benchmarks/sweep.py
"""

from itertools import product
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import numpy as np
from commands import logitlab, measured

RATES = [f"{rate:.3g}" for rate in np.geomspace(0.01, 1, 16)]
STRATEGIES = ["softmax", "ovr", "ovo"]
FIXED = ["data=penguins", "optimizer=gd"]
GRID = [f"optimizer.lr={','.join(RATES)}", f"strategy={','.join(STRATEGIES)}"]
SOME = list(product(RATES, STRATEGIES))[::8]  # six of the 48, two for each strategy


def main() -> None:
    with TemporaryDirectory() as folder:
        logitlab(folder, "run", "data=penguins")  # makes the store, for all alike
        alone = 48 * mean(
            logitlab(folder, "run", *FIXED, f"optimizer.lr={rate}", f"strategy={strategy}")[0]
            for rate, strategy in SOME
        )
        print(f"48 separate runs, from {len(SOME)}: {alone:.0f} s", flush=True)
        for name, launcher in ("Sweep", []), ("Sweep with joblib", ["hydra/launcher=joblib"]):
            seconds = logitlab(folder, "sweep", *FIXED, *GRID, *launcher, "--out", name)[0]
            print(f"{name}: {seconds:.0f} s, {alone / seconds:.1f} times as fast", flush=True)
        script = Path(__file__).with_name("usual_sweep.py").resolve()
        usual = 16 * measured(folder, script, "-m", "+lr=0.1", f"+{GRID[1]}")[0]
        print(f"scikit-learn with an MLflow call at each step, from 3 trials: {usual:.0f} s")


if __name__ == "__main__":
    main()
