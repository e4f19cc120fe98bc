"""Generate the files of the whole-job benchmark. The outcome is always the column `y`."""

from collections.abc import Callable
from string import ascii_lowercase

import numpy as np
import pandas as pd

FACTORS = 6  # the numbers of a table share this many hidden causes, so they are correlated
LOGIT_SPREAD = 1.3
LEVEL_DECAY = 0.8  # the k-th commonest level has a share in proportion to k ** -LEVEL_DECAY


def loans(rng: np.random.Generator, scale: float) -> pd.DataFrame:
    """Make a million rows of an identifier, 30 numbers (three with gaps) and eight categories."""
    frame = _numbers(rng, round(1_000_000 * scale), 30).round(4)
    amounts = frame.columns[:8]
    counts = frame.columns[8:16]
    frame[amounts] = np.exp(8 + frame[amounts] / 2).round(2)
    frame[counts] = rng.poisson(np.exp(frame[counts] / 2))
    score = ((frame - frame.mean()) / frame.std()).to_numpy() @ rng.normal(size=30)
    for name, share in {"x0": 0.02, "x20": 0.1, "x21": 0.25}.items():
        frame.loc[rng.random(len(frame)) < share, name] = np.nan
    for number, levels in enumerate([2, 3, 4, 5, 7, 12, 14, 50]):
        score += _add_category(rng, frame, f"c{number}", levels)
    frame["loan_id"] = [f"L{number:08}" for number in rng.permutation(len(frame))]
    return frame.assign(y=_outcomes(rng, score, intercept=-2.5))


def shops(rng: np.random.Generator, scale: float) -> pd.DataFrame:
    """Make 200,000 rows of ten numbers and three categories, with 960 levels in all."""
    frame = _numbers(rng, round(200_000 * scale), 10).round(3)
    score = frame.to_numpy() @ rng.normal(size=10)
    for name, levels in {"shop": 800, "brand": 150, "channel": 10}.items():
        score += _add_category(rng, frame, name, levels)
    return frame.assign(y=_outcomes(rng, score, intercept=-1.5))


def genes(rng: np.random.Generator, scale: float) -> pd.DataFrame:
    """Make 400 rows of 5,000 numbers, of which 20 have an effect."""
    frame = _numbers(rng, round(400 * scale), 5000).round(3)
    score = frame.to_numpy()[:, :20] @ rng.normal(size=20)
    return frame.assign(y=_outcomes(rng, score, intercept=0.0))


def products(rng: np.random.Generator, scale: float) -> pd.DataFrame:
    """Make 50,000 rows of 50 numbers, in 20 classes."""
    frame = _numbers(rng, round(50_000 * scale), 50).round(3)
    scores = frame.to_numpy() @ rng.normal(size=(50, 20))
    utilities = 1.5 * scores / scores.std() + rng.gumbel(size=scores.shape)
    return frame.assign(y=np.char.add("kind_", utilities.argmax(axis=1).astype(str)))


def tickets(rng: np.random.Generator, scale: float) -> pd.DataFrame:
    """Make 20,000 messages of 40 words from a vocabulary of 15,000, in ten classes."""
    lengths = rng.integers(3, 10, 15_000)
    vocabulary = np.array(["".join(rng.choice(list(ascii_lowercase), n)) for n in lengths])
    teams = []
    for team in range(10):
        frequency = rng.lognormal(sigma=0.4, size=len(vocabulary)) / (3 + np.arange(len(lengths)))
        words = rng.choice(vocabulary, (round(2000 * scale), 40), p=frequency / frequency.sum())
        teams.append(pd.DataFrame({"message": map(" ".join, words), "y": f"team_{team}"}))
    return pd.concat(teams).sample(frac=1, random_state=rng)


def survey(rng: np.random.Generator, scale: float) -> pd.DataFrame:
    """Make 50,000 rows of ten numbers and 30 questions, with 2% of every column's cells blank."""
    frame = _numbers(rng, round(50_000 * scale), 10).round(2)
    score = frame.to_numpy() @ rng.normal(size=10)
    for number in range(30):
        score += _add_category(rng, frame, f"q{number}", levels=2 + number % 6)
    frame = frame.mask(rng.random(frame.shape) < 0.02)
    return frame.assign(y=_outcomes(rng, score, intercept=-1.0))


def merchants(rng: np.random.Generator, scale: float) -> pd.DataFrame:
    """Make 500,000 rows of ten numbers and one category of nearly 50,000 levels."""
    frame = _numbers(rng, round(500_000 * scale), 10).round(3)
    score = frame.to_numpy() @ rng.normal(size=10)
    score += _add_category(rng, frame, "merchant", 50_000)
    return frame.assign(y=_outcomes(rng, score, intercept=-1.5))


def _numbers(rng: np.random.Generator, rows: int, columns: int) -> pd.DataFrame:
    shared = rng.normal(size=(rows, FACTORS)) @ rng.normal(scale=1 / 3, size=(FACTORS, columns))
    return pd.DataFrame(rng.normal(shared, 0.7)).add_prefix("x")


def _add_category(
    rng: np.random.Generator, frame: pd.DataFrame, name: str, levels: int
) -> np.ndarray:
    """Add a category to the frame, and return its effect on each row."""
    frequency = np.arange(1.0, levels + 1) ** -LEVEL_DECAY
    codes = rng.choice(levels, len(frame), p=frequency / frequency.sum())
    frame[name] = pd.Categorical.from_codes(codes, [f"{name}_{level}" for level in range(levels)])
    return rng.normal(size=levels)[codes]


def _outcomes(rng: np.random.Generator, score: np.ndarray, intercept: float) -> np.ndarray:
    logits = intercept + LOGIT_SPREAD * (score - score.mean()) / score.std()
    return rng.binomial(1, 1 / (1 + np.exp(-logits)))


JOBS: dict[str, Callable[[np.random.Generator, float], pd.DataFrame]] = {
    job.__name__: job for job in (loans, shops, tickets, genes, products, survey, merchants)
}
