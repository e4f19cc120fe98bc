"""Time a tuned lasso and a tuned ridge on the genes table, beside R's `cv.glmnet`.

uv run python benchmarks/tuned_paths.py

`Rscript` must be on the path, with the package glmnet. Both sides use five folds and then fit all
rows, and neither time includes starting the language or reading the file.
"""

import subprocess
import timeit
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from job_files import genes

from logitlab import LogisticRegression

AIM = 5
REPEATS = 3
GLMNET_ALPHAS = {"lasso": 1, "ridge": 0}
TIME_GLMNET = """
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(glmnet))
rows <- read.csv(arguments[1])
X <- as.matrix(rows[names(rows) != "y"])
set.seed(0)
alpha <- as.numeric(arguments[2])
fit <- function() cv.glmnet(X, rows$y, family = "binomial", alpha = alpha, nfolds = 5)
cat(median(replicate(as.integer(arguments[3]), system.time(fit())["elapsed"])))
"""


def glmnet_seconds(table: pd.DataFrame, penalty: str) -> float:
    with TemporaryDirectory() as folder:
        script = Path(folder, "time.R")
        script.write_text(TIME_GLMNET)
        file = Path(folder, "genes.csv")
        table.to_csv(file, index=False)
        command = ["Rscript", script, file, str(GLMNET_ALPHAS[penalty]), str(REPEATS)]
        return float(subprocess.check_output(command))


def logitlab_seconds(table: pd.DataFrame, penalty: str) -> float:
    X = table.drop(columns="y").to_numpy()
    model = LogisticRegression(penalty, strength=None)
    return float(np.median(timeit.repeat(lambda: model.fit(X, table.y), number=1, repeat=REPEATS)))


def main() -> None:
    table = genes(np.random.default_rng(0), scale=1.0)
    print("| Penalty | cv.glmnet, s | logitlab, s | Ratio | Aim |\n|---|--:|--:|--:|---|")
    for penalty in GLMNET_ALPHAS:
        theirs = glmnet_seconds(table, penalty)
        ours = logitlab_seconds(table, penalty)
        ratio = theirs / ours
        verdict = f"{AIM}" if ratio >= AIM else f"{AIM}, missed"
        print(f"| {penalty} | {theirs:.2f} | {ours:.2f} | {ratio:.1f} | {verdict} |")


if __name__ == "__main__":
    main()
