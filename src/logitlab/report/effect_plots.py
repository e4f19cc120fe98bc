"""A spline or an interaction has no single odds ratio, so its effect is drawn as curves."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from logitlab.analysis.evaluation.assessment import Assessment
from logitlab.arrays import Floats
from logitlab.errors import listing
from logitlab.report.classes import note_on_classes, worst_classes
from logitlab.report.figures import COLOURS_IN_CYCLE, Panel, as_uri, short
from logitlab.scoring.model import Model

MOST_PANELS = 12  # each picture adds to the page's size and to the time that it takes
MOST_LEVELS = 6  # more labels or lines could not be told apart in a small picture
CURVE_POINTS = 80  # these are enough for a curve to look smooth
LONGEST_AXIS_LABEL = 50  # in characters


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
