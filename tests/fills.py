"""scikit-learn gives an independent answer for the value that fills a gap."""

import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler


def ridge_fill(frame, column, train=slice(None)):
    """Estimate a column in every row: a number, or the chance of each level of a category."""
    others = frame.drop(columns=[column, "ill"], errors="ignore")
    X = pd.get_dummies(others, dtype=float)
    is_rare_level = (X[train].sum() < 5) & ~X.columns.isin(others.columns)
    X = X.loc[:, ~is_rare_level].fillna(X[train].median())
    known = frame[train][column].dropna()
    is_number = known.dtype.kind in "if"
    y = known if is_number else pd.get_dummies(known, dtype=float)
    scaler = StandardScaler().fit(X.loc[known.index])
    peer = Ridge(alpha=X.shape[1]).fit(scaler.transform(X.loc[known.index]), y)
    estimates = peer.predict(scaler.transform(X))
    if is_number:
        return pd.Series(estimates.clip(known.min(), known.max()), frame.index)
    chances = pd.DataFrame(estimates.clip(0, 1), frame.index, y.columns)
    return chances.div(chances.sum(axis=1), axis=0)
