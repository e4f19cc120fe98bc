"""The report shows what the model has learnt, in the form that suits each kind of term.

It lists the strongest terms and words, and maps the pixels' weights. A spline or an interaction has
no single odds ratio, so its effect is drawn as curves.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from logitlab.analysis.evaluation.assessment import Assessment
from logitlab.arrays import Floats
from logitlab.data.formats.folders import pixel_grid
from logitlab.errors import listing
from logitlab.report.classes import note_on_classes, recall_by_class, worst_classes
from logitlab.report.figures import COLOURS_IN_CYCLE, Panel, as_uri, short
from logitlab.report.formats import number
from logitlab.report.tables import TextTable
from logitlab.scoring.model import Model

MOST_WEIGHTS = 30  # the equation and coefficients.csv hold the rest
MOST_WORDS = 15  # a longer list would not be read at a glance
# The colours end at this quantile of the weights, so that one extreme pixel cannot pale the rest.
COLOUR_LIMIT_QUANTILE = 0.99
MAP_INCHES = (1.5, 1.5)

MOST_PANELS = 12  # each picture adds to the page's size and to the time that it takes
MOST_LEVELS = 6  # more labels or lines could not be told apart in a small picture
CURVE_POINTS = 80  # these are enough for a curve to look smooth
LONGEST_AXIS_LABEL = 50  # in characters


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
    if model.classifier.name == "ordinal":  # Its cuts come first, and then its one set of slopes.
        is_intercept, logit_count = np.arange(len(coefficients)) < model.classifier.logits, 1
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


def effect_plots(assessment: Assessment, with_splines: bool) -> list[Panel]:
    """Draw the model's probabilities, with every other column at its median or reference."""
    model = assessment.model
    recipe = model.recipe
    subjects: list[tuple[str, ...]] = []
    if with_splines:
        subjects += [(column.name,) for column in model.data.columns if recipe.knots(column.name)]
    pairs = dict.fromkeys(term.columns for term in recipe.all_terms if term.kind == "interaction")
    for pair in pairs:
        # The first column goes on the axis, where a number is better than a category.
        subjects.append(tuple(sorted(pair, key=lambda name: recipe.levels(name) is not None)))
    labels = worst_classes(assessment, COLOURS_IN_CYCLE)
    panels = []
    for names in subjects[:MOST_PANELS]:
        uri = as_uri(partial(_draw_effect, model, names, labels))
        panels.append(Panel(" by ".join(names), uri, _what_is_left_out(assessment, names)))
    return with_note_on_the_rest(panels, [" by ".join(names) for names in subjects[MOST_PANELS:]])


def with_note_on_the_rest(panels: list[Panel], undrawn: list[str]) -> list[Panel]:
    """Name, below the last picture, those for which there was no room."""
    if not undrawn:
        return panels
    *earlier, last = panels
    note = f"{last.note} There is no room to draw {listing(undrawn)}."
    return [*earlier, replace(last, note=note.strip())]


def _what_is_left_out(assessment: Assessment, names: tuple[str, ...]) -> str:
    model = assessment.model
    classes = model.data.classes
    if len(set(names)) == 1:
        return note_on_classes(assessment, COLOURS_IN_CYCLE)
    notes = []
    if len(classes) > 2:
        notes.append(f"Of the {len(classes)} classes, only “{classes[-1]}” is drawn.")
    for name in names:
        level_count = len(model.recipe.levels(name) or [])
        if level_count > MOST_LEVELS:
            notes.append(
                f"Only the first {MOST_LEVELS} of {name}'s {level_count} levels are drawn."
            )
    return " ".join(notes)


def _draw_effect(
    model: Model, names: tuple[str, ...], classes_drawn: list[str], axes: Axes
) -> None:
    """Draw the probability along the first column, for some values of the second, if any."""
    column = names[0]
    partner = names[-1]
    values = _axis_values(model, column)
    if partner == column:
        curves = _curves_by_class(model, column, values, classes_drawn)
    else:
        curves = _curves_by_partner(model, column, values, partner)
    for label, probabilities in curves.items():
        if model.recipe.levels(column):
            labels = [short(level) for level in values]
            axes.plot(labels, probabilities, marker="o", label=short(label))
        else:
            axes.plot(values, probabilities, label=short(label))
    classes = model.data.classes
    axes.set_xlabel(short(column, LONGEST_AXIS_LABEL))
    if len(classes) == 2 or partner != column:
        axes.set_ylabel(f"Probability of {short(classes[-1])}")
    else:
        axes.set_ylabel("Probability")
    if len(curves) > 1:
        axes.legend()


def _curves_by_class(
    model: Model, column: str, values: list[Any], classes_drawn: list[str]
) -> dict[str, Floats]:
    """Return a curve for each class that is drawn, or only the event's if there are two."""
    classes = model.data.classes
    probabilities = _probabilities(model, {column: values}, len(values))
    if len(classes) == 2:
        return {classes[1]: probabilities[1]}
    return {label: probabilities[classes.index(label)] for label in classes_drawn}


def _curves_by_partner(
    model: Model, column: str, values: list[Any], partner: str
) -> dict[str, Floats]:
    """Return the last class's curve at each of a few values of the partner."""
    curves = {}
    for value in _few_values(model, partner):
        probabilities = _probabilities(model, {column: values, partner: value}, len(values))
        curves[f"{partner} = {value}"] = probabilities[-1]
    return curves


def _axis_values(model: Model, column: str) -> list[Any]:
    """Return points across a number's training range, or a category's first levels."""
    spread = model.profiles[column].spread
    if spread is None:
        return _few_values(model, column)
    return np.linspace(spread.low, spread.high, CURVE_POINTS).tolist()


def _few_values(model: Model, column: str) -> list[Any]:
    """Return a low, a middle and a high value of a number, or a category's first levels."""
    spread = model.profiles[column].spread
    if spread is None:
        return (model.recipe.levels(column) or [])[:MOST_LEVELS]
    values = spread.deciles[0], spread.median, spread.deciles[-1]
    return sorted({float(f"{value:.3g}") for value in values})


def _probabilities(model: Model, chosen: dict[str, Any], row_count: int) -> Floats:
    """Score rows that are typical in all but the chosen columns. The shape is (classes, rows)."""
    typical: dict[str, Any] = {}
    categories = []
    for column in model.data.columns:
        if levels := model.recipe.levels(column.name):
            typical[column.name] = levels[0]
            categories.append(column.name)
        elif column.kind == "text":
            typical[column.name] = ""
        elif (profile := model.profiles.get(column.name)) and profile.spread:
            typical[column.name] = profile.spread.median  # a gap may have a risk of its own
        else:
            typical[column.name] = np.nan
    rows = pd.DataFrame(typical | chosen, index=range(row_count))
    rows = rows.astype(dict.fromkeys(categories, "category"))
    return np.exp(model.log_probabilities(rows))
