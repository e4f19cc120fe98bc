"""Score cells with a frozen model, and flag the rows that it has to guess about."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from logitlab.arrays import Mask
from logitlab.errors import UserError
from logitlab.features.encoders import CategoryEncoder, NumberEncoder, PixelEncoder
from logitlab.io.raw_table import RawTable
from logitlab.scoring.model import Model, decide
from logitlab.table.parse import Typed, parse_predictors

FAR = 0.5  # of the training range, beyond either end


def typed_for(model: Model, cells: RawTable) -> Typed:
    """A stray cell is flagged, but a column with nothing else is not what the model learnt."""
    typed = parse_predictors(model.data, cells)
    for name, strays in typed.strays.items():
        if len(strays) > max(2, typed.features[name].notna().sum()):
            raise UserError(
                f'{cells.source}: column "{name}" cannot be read as it was in training. '
                f'Row {strays.index[0]} has "{strays.iloc[0]}".'
            )
    return typed


def score(model: Model, typed: Typed) -> pd.DataFrame:
    """`prediction`, `probability_<class>` and `flags`, for each row."""
    features, classes = typed.features, model.data.classes
    probabilities = np.exp(model.log_probabilities(features))
    scores = pd.DataFrame(probabilities.T, features.index, [f"probability_{c}" for c in classes])
    scores.insert(0, "prediction", pd.array(classes, "str")[decide(probabilities, model.threshold)])
    flags = np.full(len(features), "", object)
    for rows, text in _flags(model, typed):
        if rows.any():
            flags[rows] += np.where(flags[rows] == "", "", "; ").astype(object) + text
    return scores.assign(flags=pd.array(flags, "str"))


def _flags(model: Model, typed: Typed) -> Iterator[tuple[Mask, str | np.ndarray]]:
    features = typed.features
    for encoder in model.recipe.encoders:
        if isinstance(encoder, NumberEncoder | PixelEncoder):
            name = encoder.column if isinstance(encoder, NumberEncoder) else "pixels"
            values = features[getattr(encoder, "columns", [name])].to_numpy()
            margin = FAR * (encoder.high - encoder.low)
            far = (values < encoder.low - margin) | (values > encoder.high + margin)
            yield np.isnan(values).any(axis=1), f"imputed: {name}"
            yield far.any(axis=1), f"outside the training range: {name}"
        elif isinstance(encoder, CategoryEncoder):
            levels, name = features[encoder.column], encoder.column
            gaps = levels.isna().to_numpy()
            unseen = (encoder.bins(features) == len(encoder.levels)) & ~gaps
            yield gaps, f"imputed: {name}"
            yield unseen, f"unseen level: {name}=" + levels[unseen].to_numpy(object)
            if encoder.pooled is None:
                rare = ~levels.isin(encoder.levels).to_numpy() & ~gaps
                yield rare, f"rare or unseen level: {name}=" + levels[rare].to_numpy(object)
        else:
            yield np.diff(encoder.encode(features).indptr) == 0, f"no known word: {encoder.column}"
    for name, strays in typed.strays.items():
        yield features.index.isin(strays.index), f"unreadable: {name}=" + strays.to_numpy(object)
