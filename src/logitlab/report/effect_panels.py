"""Each effect of an additive model is drawn, as a curve, a list of levels or a heat map."""

from functools import partial
from itertools import count

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from logitlab.analysis.fitting.effects import FittedEffect, amounts_of
from logitlab.arrays import Floats, Ints
from logitlab.data.dates import date_text
from logitlab.features.steps.effect import Axis, NumberAxis
from logitlab.report.figures import BLUE, GREY, Panel, as_uri, short
from logitlab.report.formats import number
from logitlab.scoring.model import Model

MOST_PANELS = 30  # each takes about a twentieth of a second
MOST_LEVELS = 16
MOST_CLASSES = 5  # more bands could not be told apart
INCHES = (4.4, 2.8)
TICKS = 4
# If the middle 80% of the rows take less of a number's range, its knots are spaced evenly.
LEAST_SHARE_OF_RANGE = 0.2
SPREAD_HEIGHT = 0.14  # of the tallest bar of rows, as a share of the picture
STEP_ASIDE = 0.2  # from a curve to its gaps or a special code, as a share of its width
LEAST_REACH = 0.25  # in log-odds; an axis that spanned less would make noise look like an effect

Lines = dict[int, str]  # the label of each logit that is drawn


def effect_panels(model: Model, effects: list[FittedEffect]) -> list[Panel]:
    labels = model.classifier.labels(model.data.classes)
    return [_panel(fitted, labels) for fitted in effects[:MOST_PANELS]]


def _panel(fitted: FittedEffect, labels: list[str]) -> Panel:
    axis, *partners = fitted.step.axes
    most = 1 if partners else MOST_CLASSES
    strongest = np.argsort(-fitted.importance_by_logit, kind="stable")[:most]
    lines = {k: labels[k] for k in sorted(strongest)}
    notes = [f"Mean size {number(fitted.importance, '.2f')}."]
    if len(lines) < len(labels):
        drawn = ", ".join(f"“{label}”" for label in lines.values())
        notes.append(f"Of the {len(labels)} classes, it is largest for {drawn}, as drawn here.")
    if partners:
        draw = partial(_draw_pair, fitted, strongest[0])
    elif isinstance(axis, NumberAxis) and not axis.is_stepped and axis.amounts > 2:
        is_skewed = _is_skewed(np.array(axis.knots), fitted.rows[: axis.amounts])
        if is_skewed:
            notes.append("The axis is stretched where the rows are.")
        draw = partial(_draw_curve, fitted, axis, is_skewed, lines)
    else:
        positions = np.flatnonzero(fitted.is_in_use(0))
        if len(positions) > MOST_LEVELS:
            notes.append(f"These are the {MOST_LEVELS} commonest of {len(positions):,} levels.")
            commonest = np.argsort(-fitted.rows[positions], kind="stable")[:MOST_LEVELS]
            positions = np.sort(positions[commonest])
        if not amounts_of(axis):
            positions = positions[np.argsort(-fitted.effect[strongest[0], positions])]
        draw = partial(_draw_levels, fitted, positions, lines)
    title = " with ".join(fitted.step.column_names)
    return Panel(title, as_uri(draw, INCHES), " ".join(notes))


def _is_skewed(knots: Floats, rows: Floats) -> bool:
    first, last = np.searchsorted(rows.cumsum(), np.array([0.1, 0.9]) * rows.sum())
    return bool(knots[last] - knots[first] < LEAST_SHARE_OF_RANGE * np.ptp(knots))


def _colour(k: int, lines: Lines) -> str:
    return BLUE if len(lines) == 1 else f"C{list(lines).index(k)}"


def _amounts(axis: NumberAxis, values: Floats) -> list[str]:
    """Write the values with as few digits as tell them apart."""
    if axis.kind == "date":
        return [date_text(day) for day in np.floor(values)]
    if (values == values.round()).all():
        return [number(value, ",.0f") for value in values]
    written = ([number(value, f",.{digits}g") for value in values] for digits in count(3))
    return next(texts for texts in written if len(set(texts)) == len(values))


def _position_labels(axis: Axis, positions: Ints, width: int) -> list[str]:
    labels = [short(axis.labels[i], width) for i in positions]
    if isinstance(axis, NumberAxis) and not axis.is_stepped:
        knots = np.take(axis.knots, positions[positions < axis.amounts])
        labels[: len(knots)] = _amounts(axis, knots)
    return labels


def _name_the_classes(lines: Lines, axes: Axes) -> None:
    if len(lines) > 1:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0)


def _draw_curve(
    fitted: FittedEffect, axis: NumberAxis, is_skewed: bool, lines: Lines, axes: Axes
) -> None:
    """The knots run from 0 to 1, and the special codes and the gaps stand to their right."""
    knots = np.array(axis.knots)
    if is_skewed:
        x = np.linspace(0, 1, len(knots))
        ticks = knots[np.unique(np.linspace(0, len(knots) - 1, TICKS + 1).round().astype(int))]
    else:
        x = (knots - knots[0]) / np.ptp(knots)
        ticks = np.array(MaxNLocator(TICKS + 1).tick_values(knots[0], knots[-1]))
        ticks = ticks[(knots[0] <= ticks) & (ticks <= knots[-1])]
    apart = np.flatnonzero(fitted.is_in_use(0))[len(knots) :]
    aside = 1 + STEP_ASIDE * np.arange(1, len(apart) + 1)
    for k, label in lines.items():
        colour = _colour(k, lines)
        effect, low, high = fitted.effect[k], fitted.low[k], fitted.high[k]
        axes.fill_between(x, low[: len(x)], high[: len(x)], color=colour, alpha=0.15, linewidth=0)
        axes.plot(x, effect[: len(x)], color=colour, label=short(label))
        if len(apart):
            axes.vlines(aside, low[apart], high[apart], color=colour)
            axes.plot(aside, effect[apart], "o", color=colour, markersize=4)
    rows = np.append(fitted.rows[: len(x)], fitted.rows[apart])
    bottom, top = axes.get_ylim()
    bottom, top = min(bottom, -LEAST_REACH), max(top, LEAST_REACH)
    room = SPREAD_HEIGHT * (top - bottom)
    floor = bottom - room
    axes.vlines([*x, *aside], floor, floor + room * rows / rows.max(), color=GREY, linewidth=2)
    axes.axhline(0, color=GREY, linestyle=":")
    names = _amounts(axis, ticks) + _position_labels(axis, apart, 12)
    axes.set_xticks([*np.interp(ticks, knots, x), *aside], names)
    if sum(map(len, names)) > 36:  # They would run into each other.
        axes.tick_params(axis="x", labelrotation=30)
    axes.set(ylim=(floor, top), ylabel="Log-odds")
    _name_the_classes(lines, axes)


def _draw_levels(fitted: FittedEffect, positions: Ints, lines: Lines, axes: Axes) -> None:
    y = np.arange(len(positions))
    shifts = (np.arange(len(lines)) - (len(lines) - 1) / 2) * 0.6 / len(lines)
    for shift, (k, label) in zip(shifts, lines.items(), strict=True):
        colour = _colour(k, lines)
        axes.hlines(y + shift, fitted.low[k, positions], fitted.high[k, positions], color=colour)
        effect = fitted.effect[k, positions]
        axes.plot(effect, y + shift, "o", color=colour, markersize=4, label=short(label))
    left, right = axes.get_xlim()
    left, right = min(left, -LEAST_REACH), max(right, LEAST_REACH)
    room = SPREAD_HEIGHT * (right - left)
    rows, wall = fitted.rows[positions], left - room
    axes.hlines(y, wall, wall + room * rows / (rows.max() or 1.0), color=GREY, linewidth=4)
    axes.axvline(0, color=GREY, linestyle=":")
    axes.set_yticks(y, _position_labels(fitted.step.axes[0], positions, 24))
    axes.set(xlim=(wall, right), ylim=(len(y) - 0.5, -0.5), xlabel="Log-odds")
    _name_the_classes(lines, axes)


def _draw_pair(fitted: FittedEffect, k: int, axes: Axes) -> None:
    """A cell that no row is near is left blank."""
    first, second = fitted.step.axes
    across, up = (np.flatnonzero(fitted.is_in_use(side)) for side in (0, 1))
    grid = np.where(fitted.rows > 0, fitted.effect[k], np.nan).reshape(first.width, second.width)
    grid = grid[np.ix_(across, up)].T
    limit = max(LEAST_REACH, np.nanmax(np.abs(grid)))
    mesh = axes.pcolormesh(grid, cmap="RdBu_r", vmin=-limit, vmax=limit)
    axes.figure.colorbar(mesh, label="Log-odds", ticks=MaxNLocator(TICKS, symmetric=True))
    names = _position_labels(first, across, 14)
    axes.set_xticks(np.arange(len(across)) + 0.5, names, rotation=35, ha="right")
    axes.set_yticks(np.arange(len(up)) + 0.5, _position_labels(second, up, 14))
    axes.set(xlabel=short(first.column), ylabel=short(second.column))
