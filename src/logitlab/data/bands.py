"""A number or a date with many values is cut into bands, each with about a quarter of the rows."""

from itertools import pairwise

import numpy as np
import pandas as pd

from logitlab.arrays import Floats

MOST_VALUES = 12  # Up to this many values, such as months or grades, are each a group.
QUARTILES = (0.25, 0.5, 0.75)
EDGE_NOISE_DECIMALS = 6  # Without this rounding, 0.7 / 0.1 might be rounded up to 8.


def as_bands(values: Floats, weight: Floats, are_dates: bool) -> pd.Categorical:
    """Label each value with its band, or with itself if there are few. A gap stays a gap."""
    if are_dates:
        values = np.floor(values)  # to the day
    spell = _as_date if are_dates else _as_number
    is_known = np.isfinite(values)
    distinct = np.unique(values[is_known])
    if len(distinct) <= MOST_VALUES:
        edges = distinct
        labels = [spell(value) for value in distinct]
    else:
        edges = _edges(values[is_known], weight[is_known], distinct)
        texts = [spell(edge) for edge in edges]
        inner = [f"over {low} up to {high}" for low, high in pairwise(texts)]
        labels = [f"up to {texts[0]}", *inner, f"over {texts[-1]}"]
    codes = np.where(is_known, edges.searchsorted(values), -1)
    return pd.Categorical.from_codes(codes, pd.Index(labels, dtype=str))


def _edges(values: Floats, weight: Floats, distinct: Floats) -> Floats:
    """Return the upper ends of all bands but the last, rounded up so that they are easy to read."""
    quartiles = np.quantile(values, QUARTILES, weights=weight, method="inverted_cdf")
    # If many rows share the highest value, an edge there would leave nothing above it.
    edges = np.unique(np.minimum(quartiles, distinct[-2]))
    narrowest_band = np.diff(np.unique([distinct[0], *edges, distinct[-1]])).min()
    decimals = 1 - int(np.floor(np.log10(narrowest_band)))
    step = 10.0**-decimals
    steps = np.ceil(np.round(edges / step, EDGE_NOISE_DECIMALS))
    return np.round(steps * step, decimals)


def _as_number(value: float) -> str:
    return np.format_float_positional(value + 0.0, trim="-")  # Adding 0.0 turns -0.0 into 0.0.


def _as_date(days: float) -> str:
    return str(np.datetime64(int(days), "D"))
