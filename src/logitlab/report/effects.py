"""The report shows what the model has learnt, in the form that suits each kind of term.

This file lists the strongest terms and words, and maps the pixels' weights. The curves of splines
and interactions are in `effect_plots.py`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from logitlab.analysis.evaluation.assessment import Assessment
from logitlab.arrays import Floats
from logitlab.data.formats.images import pixel_grid
from logitlab.report.classes import recall_by_class
from logitlab.report.effect_plots import MOST_PANELS
from logitlab.report.figures import Panel, as_uri
from logitlab.report.formats import number
from logitlab.report.tables import TextTable
from logitlab.scoring.model import Model

MOST_WEIGHTS = 30  # the equation and coefficients.csv hold the rest
MOST_WORDS = 15  # a longer list would not be read at a glance
# The colours end at this quantile of the weights, so that one extreme pixel cannot pale the rest.
COLOUR_LIMIT_QUANTILE = 0.99
MAP_INCHES = (1.5, 1.5)


@dataclass(frozen=True)
class WordList:
    """The words that speak most strongly for a class, or against it, with their weights."""

    title: str
    words: list[tuple[str, float]]


def with_terms(model: Model, coefficients: pd.DataFrame) -> pd.DataFrame:
    """Return the coefficients without the intercepts, with each term's kind and first column."""
    terms = model.recipe.terms
    is_intercept = np.arange(len(coefficients)) % (1 + len(terms)) == 0
    logit_count = is_intercept.sum()
    kinds = [term.kind for term in terms]
    columns = [term.columns[0] for term in terms]
    return coefficients[~is_intercept].assign(
        kind=kinds * logit_count, column=columns * logit_count
    )


def strongest_weights(model: Model, table: pd.DataFrame) -> TextTable | None:
    """List the numbers and levels that move a logit most. A spline has no single weight."""
    spline_columns = table["column"][table["kind"] == "spline"]
    is_plain = table["kind"].isin(["number", "indicator"]) & ~table["column"].isin(spline_columns)
    plain = table[is_plain]
    if plain.empty:
        return None
    widths = {name: _usual_width(model, name) for name in plain["column"].unique()}
    steps = plain["column"].map(widths).where(plain["kind"] == "number", 1.0)
    strongest = plain.loc[(plain["estimate"] * steps).abs().nlargest(MOST_WEIGHTS).index]
    rows = []
    for label, term, weight in strongest[["class", "term", "estimate"]].to_numpy():
        name = term if len(model.data.classes) == 2 else f"{term}, for {label}"
        rows.append([name, number(weight, ".3g")])
    notes = ["A number is ranked by how far it moves the logit over its usual range."]
    if len(rows) < len(plain):
        notes.append(f"These are {len(rows)} of {len(plain):,}. All are in coefficients.csv.")
    return TextTable("The model's weights, the strongest first", ["Term", "Weight"], rows, notes)


def _usual_width(model: Model, column: str) -> float:
    """Return the distance between a number's outer deciles, or its range if they are equal."""
    spread = model.profiles[column].spread
    if spread is None:
        return 1.0
    return (spread.deciles[-1] - spread.deciles[0]) or (spread.high - spread.low)


def strongest_words(table: pd.DataFrame) -> Iterator[WordList]:
    """List the words for each class. With two classes, also list those against the event."""
    words = table[(table["kind"] == "word") & (table["estimate"] != 0)]
    has_one_logit = table["class"].nunique() == 1
    for label, class_words in words.groupby("class", sort=False):
        yield WordList(f"For {label}", _strongest(class_words[class_words["estimate"] > 0]))
        if has_one_logit:
            yield WordList(f"Against {label}", _strongest(class_words[class_words["estimate"] < 0]))


def _strongest(words: pd.DataFrame) -> list[tuple[str, float]]:
    strongest = words.loc[words["estimate"].abs().nlargest(MOST_WORDS).index]
    return [
        (row.term.removeprefix(f"{row.column}="), row.estimate) for row in strongest.itertuples()
    ]


def weight_maps(model: Model, table: pd.DataFrame) -> Iterator[Panel]:
    """Draw each class's pixel weights as an image, if the pixels form a grid."""
    names = [column.name for column in model.data.columns if column.kind == "pixel"]
    shape = pixel_grid(names)
    if shape is None:
        return
    grid_names = [f"pixel_{row}_{column}" for row, column in np.ndindex(shape)]
    if names[0] in grid_names:  # the names give the places, whatever the columns' order
        names = grid_names
    pixels = table[table["kind"] == "pixel"]
    limit = pixels["estimate"].abs().quantile(COLOUR_LIMIT_QUANTILE)
    for label, class_pixels in pixels.groupby("class", sort=False):
        # A pixel that was constant has no term, and so no weight.
        weights = class_pixels.set_index("term")["estimate"].reindex(names, fill_value=0.0)
        draw = partial(_draw_weight_map, weights.to_numpy().reshape(shape), limit)
        yield Panel(str(label), as_uri(draw, MAP_INCHES))


def _draw_weight_map(weights: Floats, limit: float, axes: Axes) -> None:
    axes.imshow(weights, cmap="RdBu_r", vmin=-limit, vmax=limit, interpolation="none")
    axes.set_axis_off()


def logits_in_view(assessment: Assessment, table: pd.DataFrame) -> tuple[list[str], str]:
    """Return the logits whose words or pixels there is room for, and a note if that is not all."""
    labels = list(table["class"].unique())
    if len(labels) <= MOST_PANELS:
        return labels, ""
    if assessment.model.strategy == "ovo":
        note = f"Only the first {MOST_PANELS} of {len(labels)} pairs of classes are shown."
        labels = labels[:MOST_PANELS]
    else:
        worst_first = [label for label in recall_by_class(assessment) if label in labels]
        labels = worst_first[:MOST_PANELS]
        note = f"Only the {len(labels)} classes with the lowest recall are shown."
    return labels, f"{note} All weights are in coefficients.csv."
