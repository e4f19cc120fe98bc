"""These functions draw a model's performance, each on the axes that it is given."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from logitlab.analysis.evaluation.assessment import Assessment
from logitlab.analysis.evaluation.ranking import Ranking
from logitlab.analysis.evaluation.thresholds import DecisionCurve
from logitlab.arrays import Floats
from logitlab.report.classes import note_on_classes, worst_classes
from logitlab.report.figures import BLUE, COLOURS_IN_CYCLE, GREY, ORANGE, Panel, as_uri, short

POINTS_PER_UNIT = 400  # closer points would not be seen, and would only make the page larger
MOST_MARKED_STEPS = 30  # the markers of a longer curve would run together
LEGEND_WIDTH = 16  # in characters, so that the legend leaves room for the plot
THRESHOLD_MARGIN = 0.05  # shows the decision curve a little beyond its last change
MARGIN = 0.02  # keeps a line at 0 or 1 clear of the axes


def performance_panels(assessment: Assessment) -> list[Panel]:
    rankings = _rankings_to_draw(assessment)
    left_out = note_on_classes(assessment, COLOURS_IN_CYCLE)
    panels = [
        Panel("ROC curve", as_uri(partial(roc, rankings)), left_out),
        Panel("Precision and recall", as_uri(partial(precision_recall, rankings)), left_out),
        Panel("Calibration, with 95% intervals", as_uri(partial(calibration, assessment))),
    ]
    if assessment.decision_curve:
        uri = as_uri(partial(net_benefit, assessment.decision_curve))
        panels.append(Panel("Decision curve", uri))
    return panels


def loss_panels(assessment: Assessment) -> list[Panel]:
    """Draw the course of training, of which a frozen model has none."""
    if assessment.training is None:
        return []
    uri = as_uri(partial(loss_curves, assessment.training.loss_curves))
    return [Panel("Log-loss at each step", uri)]


def _rankings_to_draw(assessment: Assessment) -> dict[str, Ranking]:
    """Return by its label the event's ranking, or that of each class that gets a colour."""
    classes = assessment.model.data.classes
    if assessment.predictions.is_binary:
        return {classes[1]: assessment.event_ranking}
    labels = worst_classes(assessment, COLOURS_IN_CYCLE)
    return {label: assessment.ranking(classes.index(label)) for label in labels}


def roc(rankings: dict[str, Ranking], axes: Axes) -> None:
    _draw_diagonal(axes)
    for label, ranking in rankings.items():
        x, y = _thinned(np.append(0, ranking.false_alarm_rate), np.append(0, ranking.recall))
        axes.plot(x, y, label=short(label, LEGEND_WIDTH), color=_colour(rankings))
    axes.set(xlabel="1 - specificity (false alarm rate)", ylabel="Sensitivity (recall)")
    _finish_unit_square(rankings, axes)


def precision_recall(rankings: dict[str, Ranking], axes: Axes) -> None:
    for label, ranking in rankings.items():
        x, y = _thinned(ranking.recall, ranking.precision)
        axes.step(x, y, label=short(label, LEGEND_WIDTH), color=_colour(rankings))
        if len(rankings) == 1:  # guessing has the event rate as its precision
            axes.axhline(ranking.event_rate, linestyle=":", color=GREY)
    axes.set(xlabel="Sensitivity (recall)", ylabel="Precision (PPV)")
    _finish_unit_square(rankings, axes)


def calibration(assessment: Assessment, axes: Axes) -> None:
    curve = assessment.calibration_curve
    smooth = assessment.smooth_calibration
    _draw_diagonal(axes)
    axes.vlines(curve.predicted, curve.low, curve.high, color=BLUE, alpha=0.4)
    axes.plot(
        curve.predicted, curve.observed, "o", color=BLUE, markersize=4, label="Groups by risk"
    )
    highest = max(curve.predicted.max(), curve.high.max())
    if smooth:
        axes.fill_between(smooth.predicted, smooth.low, smooth.high, color=ORANGE, alpha=0.15, lw=0)
        axes.plot(smooth.predicted, smooth.observed, color=ORANGE, label="Smooth curve")
        highest = max(highest, smooth.predicted.max(), smooth.observed.max())
    axes.legend(loc="upper left")
    x_label = "Predicted probability"
    if not assessment.predictions.is_binary:
        x_label += " of the likeliest class"
    # With a rare event, axes that went up to 1 would squeeze every point into one corner.
    top = min(1.0, 1.1 * highest)
    limits = (-MARGIN * top, (1 + MARGIN) * top)
    axes.set(xlabel=x_label, ylabel="Observed rate", xlim=limits, ylim=limits)


def net_benefit(curve: DecisionCurve, axes: Axes) -> None:
    axes.plot(curve.thresholds, curve.of_model, color=BLUE, label="Use the model")
    axes.plot(curve.thresholds, curve.of_acting_on_all, color=ORANGE, label="Act on all")
    axes.axhline(0, color=GREY, linestyle=":", label="Act on none")
    # Only benefits from 0 to the event rate matter. The constant keeps a range if that rate is 0.
    margin = 0.1 * curve.event_rate + 1e-3
    axes.set(xlabel="Threshold", ylabel="Net benefit", ylim=(-margin, curve.event_rate + margin))
    # Beyond the highest probability, the model flags nothing and every line is flat.
    in_use = curve.thresholds[curve.of_model != 0]
    axes.set_xlim(0, min(1.0, in_use.max(initial=0.0) + THRESHOLD_MARGIN))
    axes.legend()


def loss_curves(curves: pd.DataFrame, axes: Axes) -> None:
    marker = "." if len(curves) < MOST_MARKED_STEPS else ""
    axes.plot(curves["train_log_loss"], label="Training", color=BLUE, marker=marker)
    if curves["val_log_loss"].notna().any():
        axes.plot(curves["val_log_loss"], label="Validation", color=ORANGE, marker=marker)
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    axes.set(xlabel="Step", ylabel="Log-loss")
    axes.legend()


def _thinned(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Keep one point for each short stretch of a curve, which may have a point for every row."""
    segment_lengths = np.hypot(np.diff(x), np.diff(y))
    distance = np.append(0, segment_lengths.cumsum())
    _, first_of_stretch = np.unique(np.round(distance * POINTS_PER_UNIT), return_index=True)
    return x[first_of_stretch], y[first_of_stretch]


def _colour(rankings: dict[str, Ranking]) -> str | None:
    """A single curve is blue. Several take their colours from Matplotlib's cycle."""
    return BLUE if len(rankings) == 1 else None


def _draw_diagonal(axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], ":", color=GREY)


def _finish_unit_square(rankings: dict[str, Ranking], axes: Axes) -> None:
    limits = (-MARGIN, 1 + MARGIN)
    axes.set(xlim=limits, ylim=limits)
    if len(rankings) > 1:
        # Inside the square, a legend would cover the curves of the worst classes.
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), handlelength=1, borderaxespad=0)
