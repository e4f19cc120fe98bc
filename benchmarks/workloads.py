"""Seeded benchmark workloads. Each ``wN(scale=1.0)`` returns ``(X, y, strength)``.

``scale`` multiplies the rows. The objective is the mean log-loss plus
``strength / 2 * sum(w ** 2)`` or, for w7, ``strength * sum(abs(w))``, with the intercept free.
"""

from typing import Any

import numpy as np

Workload = tuple[Any, np.ndarray, float]


def _rows(n: int, scale: float) -> int:
    return max(50, round(n * scale))


def _ar1(rng: np.random.Generator, n: int, d: int, rho: float) -> np.ndarray:
    """Unit-variance Gaussian rows with corr(x_i, x_j) = rho ** abs(i - j)."""
    X = rng.standard_normal((n, d))
    s = np.sqrt(1.0 - rho * rho)
    for start in range(0, n, 2048):
        block = X[start : start + 2048]
        for j in range(1, d):
            block[:, j] = rho * block[:, j - 1] + s * block[:, j]
    return X


def _binary_labels(rng: np.random.Generator, z: np.ndarray, spread: float) -> np.ndarray:
    """Bernoulli labels from logits rescaled to mean -0.5 and sd ``spread``."""
    z = spread * (z - z.mean()) / z.std() - 0.5
    return (rng.random(len(z)) < 1.0 / (1.0 + np.exp(-z))).astype(np.int64)


def _dense_binary(
    seed: int, n: int, d: int, rho: float = 0.9, density: float = 1.0, spread: float = 2.5
) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    w = rng.standard_normal(d) * (rng.random(d) < density)
    X = _ar1(rng, n, d, rho)
    return X, _binary_labels(rng, X @ w, spread)


def w1(scale: float = 1.0) -> Workload:
    """Tall dense binary, 1,000,000 x 50, AR(1) 0.9. L2, lam = 1/n (C = 1)."""
    X, y = _dense_binary(1, _rows(1_000_000, scale), 50)
    return X, y, 1.0 / len(y)


def w2(scale: float = 1.0) -> Workload:
    """Dense binary, 100,000 x 500, AR(1) 0.9, 10% true support. L2, lam = 1/n."""
    X, y = _dense_binary(2, _rows(100_000, scale), 500, density=0.1)
    return X, y, 1.0 / len(y)


def w3(scale: float = 1.0) -> Workload:
    """Multinomial, 60,000 x 200, 10 classes, AR(1) 0.9. L2, lam = 1/n."""
    rng = np.random.default_rng(3)
    W = rng.standard_normal((200, 10))
    b = 0.5 * rng.standard_normal(10)
    X = _ar1(rng, _rows(60_000, scale), 200, 0.9)
    Z = X @ W
    Z = 2.5 * Z / Z.std() + b
    y = np.argmax(Z + rng.gumbel(size=Z.shape), axis=1)
    return X, y, 1.0 / len(y)


def w4(scale: float = 1.0) -> Workload:
    """Text-like CSR, 200,000 x 100,000, about 50 nnz a row. L2, lam = 1/n.

    Zipf columns. Half of a row's tokens come from one of 20 topics, which
    correlates the columns. Values are log(1 + count), not normalised.
    """
    from scipy import sparse

    rng = np.random.default_rng(4)
    n, d, tokens, topics = _rows(200_000, scale), 100_000, 56, 20
    w = rng.standard_normal(d)
    ranking = np.stack([rng.permutation(d) for _ in range(topics + 1)])
    cdf = np.cumsum(1.0 / np.arange(1, d + 1))
    rank = np.searchsorted(cdf / cdf[-1], rng.random((n, tokens)))
    topic = rng.integers(1, topics + 1, size=(n, 1))
    cols = ranking[topic * (rng.random((n, tokens)) < 0.5), rank]
    indptr = np.arange(0, n * tokens + 1, tokens, dtype=np.int32)
    X = sparse.csr_matrix(
        (np.ones(n * tokens), cols.ravel().astype(np.int32), indptr), shape=(n, d)
    )
    X.sum_duplicates()
    X.data = np.log1p(X.data)
    return X, _binary_labels(rng, X @ w, 2.5), 1.0 / n


def w5(scale: float = 1.0) -> Workload:
    """W3's data for one-vs-rest and one-vs-one.

    Each binary subproblem uses C = 1: its L2 strength is ``lam * n / n_sub``
    for its ``n_sub`` rows. Every subproblem must reach the tolerance.
    """
    return w3(scale)


def w7(scale: float = 1.0) -> Workload:
    """W2's data with L1, lam = lam_max / 100 (lam_max: least lam with w = 0)."""
    X, y, _ = w2(scale)
    return X, y, float(np.abs(X.T @ (y - y.mean())).max() / len(y) / 100)


def w8(scale: float = 1.0) -> Workload:
    """Small, nearly separable binary, 569 x 30, AR(1) 0.9. L2, lam = 1/n."""
    X, y = _dense_binary(8, _rows(569, scale), 30, spread=8.0)
    return X, y, 1.0 / len(y)


def w9(scale: float = 1.0) -> Workload:
    """Awkward tabular binary, 300,000 x 100, 5% positives. L2, lam = 1/n.

    A guard against tuning to Gaussian data: 40 correlated log-normal columns
    (standardised), then 60 one-hot columns of two Zipf categoricals, whose
    rare levels a row subsample misses. The rows are sorted by label.
    """
    rng = np.random.default_rng(9)
    n = _rows(300_000, scale)
    X = np.zeros((n, 100))
    A = np.exp(1.2 * _ar1(rng, n, 40, 0.9))
    X[:, :40] = (A - A.mean(axis=0)) / A.std(axis=0)
    p = 1.0 / np.arange(1, 31) ** 2.7
    for first in (40, 70):
        X[np.arange(n), first + rng.choice(30, size=n, p=p / p.sum())] = 1.0
    z = X @ (rng.standard_normal(100) * np.repeat([0.3, 1.5], [40, 60]))
    z += rng.logistic(size=n)
    y = (z > np.quantile(z, 0.95)).astype(np.int64)
    order = np.argsort(y, kind="stable")
    return X[order], y[order], 1.0 / n
