"""These functions generate the benchmarks' data, always from the same seeds.

Each returns `(X, y, strength)`, and its `scale` multiplies the number of rows. The objective is
the mean log-loss plus `strength / 2 * sum(w ** 2)`, and the intercept is not penalised. The
strength is 1 / rows, which is scikit-learn's `C=1`. Only w7 differs: it is a lasso problem.
"""

from typing import Any

import numpy as np
from scipy import sparse

Workload = tuple[Any, np.ndarray, float]

CORRELATION = 0.9  # of neighbouring columns; so high that first-order methods are slow
LOGIT_SPREAD = 2.5  # a standard deviation at which the classes are distinct but still overlap
FEWEST_ROWS = 50
BLOCK_ROWS = 2048  # a block of this size stays in the processor's cache


def _scaled(rows: int, scale: float) -> int:
    return max(FEWEST_ROWS, round(rows * scale))


def _correlated_columns(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    """Draw standard normal columns, where i and j correlate by `CORRELATION ** abs(i - j)`."""
    X = rng.standard_normal((rows, columns))
    noise_scale = np.sqrt(1.0 - CORRELATION * CORRELATION)
    for start in range(0, rows, BLOCK_ROWS):
        block = X[start : start + BLOCK_ROWS]
        for j in range(1, columns):
            block[:, j] = CORRELATION * block[:, j - 1] + noise_scale * block[:, j]
    return X


def _binary_labels(rng: np.random.Generator, logits: np.ndarray, spread: float) -> np.ndarray:
    """Draw labels from the logits, after giving those a mean of -0.5 and this spread."""
    logits = spread * (logits - logits.mean()) / logits.std() - 0.5
    probability = 1.0 / (1.0 + np.exp(-logits))
    return (rng.random(len(logits)) < probability).astype(np.int64)


def _dense_binary(
    seed: int, rows: int, columns: int, useful_share: float = 1.0, spread: float = LOGIT_SPREAD
) -> Workload:
    rng = np.random.default_rng(seed)
    coefficients = rng.standard_normal(columns) * (rng.random(columns) < useful_share)
    X = _correlated_columns(rng, rows, columns)
    return X, _binary_labels(rng, X @ coefficients, spread), 1.0 / rows


def w1(scale: float = 1.0) -> Workload:
    """Generate a tall table: two classes, 1,000,000 rows and 50 columns."""
    return _dense_binary(seed=1, rows=_scaled(1_000_000, scale), columns=50)


def w2(scale: float = 1.0) -> Workload:
    """Generate two classes, 100,000 rows and 500 columns, of which a tenth have an effect."""
    return _dense_binary(seed=2, rows=_scaled(100_000, scale), columns=500, useful_share=0.1)


def w3(scale: float = 1.0) -> Workload:
    """Generate ten classes, 60,000 rows and 200 columns."""
    rng = np.random.default_rng(3)
    coefficients = rng.standard_normal((200, 10))
    intercepts = 0.5 * rng.standard_normal(10)
    X = _correlated_columns(rng, _scaled(60_000, scale), 200)
    logits = X @ coefficients
    logits = LOGIT_SPREAD * logits / logits.std() + intercepts
    # The largest logit after Gumbel noise is a draw from the softmax.
    y = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    return X, y, 1.0 / len(y)


def w4(scale: float = 1.0) -> Workload:
    """Generate sparse word counts: 200,000 rows of about 50 words, from 100,000 columns.

    The words follow Zipf's law. Half of a row's words come from one of 20 topics, which makes the
    columns correlate. The values are log(1 + count), and are not normalised.
    """
    rng = np.random.default_rng(4)
    rows = _scaled(200_000, scale)
    columns = 100_000
    words_per_row = 56
    topics = 20
    coefficients = rng.standard_normal(columns)

    # Each topic ranks the words in its own order. Topic 0 is the language that all rows share.
    word_at_rank = np.stack([rng.permutation(columns) for _ in range(topics + 1)])
    cumulative = np.cumsum(1.0 / np.arange(1, columns + 1))
    ranks = np.searchsorted(cumulative / cumulative[-1], rng.random((rows, words_per_row)))
    row_topics = rng.integers(1, topics + 1, size=(rows, 1))
    is_topical = rng.random((rows, words_per_row)) < 0.5
    words = word_at_rank[np.where(is_topical, row_topics, 0), ranks].ravel().astype(np.int32)

    row_starts = np.arange(0, len(words) + 1, words_per_row, dtype=np.int32)
    X = sparse.csr_matrix((np.ones(len(words)), words, row_starts), shape=(rows, columns))
    X.sum_duplicates()
    X.data = np.log1p(X.data)
    return X, _binary_labels(rng, X @ coefficients, LOGIT_SPREAD), 1.0 / rows


def w5(scale: float = 1.0) -> Workload:
    """Generate w3's data again, for one-vs-rest and one-vs-one.

    Each binary model has `C=1`, however many rows it sees, and each must reach the tolerance.
    """
    return w3(scale)


def w7(scale: float = 1.0) -> Workload:
    """Generate w2's data for the lasso, whose penalty is `strength * sum(abs(w))`.

    The strength is a hundredth of the smallest one that sets every coefficient to zero.
    """
    X, y, _ = w2(scale)
    strength_for_all_zeros = np.abs(X.T @ (y - y.mean())).max() / len(y)
    return X, y, float(strength_for_all_zeros / 100)


def w8(scale: float = 1.0) -> Workload:
    """Generate a small table of 569 rows and 30 columns, whose two classes barely overlap."""
    return _dense_binary(seed=8, rows=_scaled(569, scale), columns=30, spread=8.0)


def w9(scale: float = 1.0) -> Workload:
    """Generate an awkward table of 300,000 rows and 100 columns, with 5% events.

    It guards against tuning to Gaussian data. The first 40 columns are correlated, log-normal and
    standardised. The other 60 indicate the levels of two categories, and a subsample of the rows
    misses the rare levels. The rows are sorted by label.
    """
    rng = np.random.default_rng(9)
    rows = _scaled(300_000, scale)
    numbers = 40
    levels = 30
    X = np.zeros((rows, numbers + 2 * levels))
    skewed = np.exp(1.2 * _correlated_columns(rng, rows, numbers))
    X[:, :numbers] = (skewed - skewed.mean(axis=0)) / skewed.std(axis=0)
    frequencies = 1.0 / np.arange(1, levels + 1) ** 2.7
    for first_column in (numbers, numbers + levels):
        level = rng.choice(levels, size=rows, p=frequencies / frequencies.sum())
        X[np.arange(rows), first_column + level] = 1.0

    effect_sizes = np.repeat([0.3, 1.5], [numbers, 2 * levels])
    latent = X @ (rng.standard_normal(X.shape[1]) * effect_sizes)
    latent += rng.logistic(size=rows)
    y = (latent > np.quantile(latent, 0.95)).astype(np.int64)
    order = np.argsort(y, kind="stable")
    return X[order], y[order], 1.0 / rows


def w10(scale: float = 1.0) -> Workload:
    """Generate a wide table of 50,000 rows and 600 columns, with heavy tails and rare flags.

    The first 400 columns are correlated and follow Student's t with three degrees of freedom. The
    other 200 are flags, each of which is set in between 0.05% and 5% of the rows.
    """
    rng = np.random.default_rng(10)
    rows = _scaled(50_000, scale)
    numbers = _correlated_columns(rng, rows, 400)
    numbers /= np.sqrt(rng.chisquare(3, size=numbers.shape) / 3)
    flags = rng.random((rows, 200)) < np.geomspace(0.0005, 0.05, 200)
    X = np.hstack([numbers, flags])
    effect_sizes = np.repeat([0.1, 1.0], [400, 200])
    logits = X @ (rng.standard_normal(X.shape[1]) * effect_sizes)
    return X, _binary_labels(rng, logits, LOGIT_SPREAD), 1.0 / rows
