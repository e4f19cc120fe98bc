"""The plots of a model's performance. Each draws on the axes that it is given."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from logitlab.arrays import Floats
from logitlab.evaluation.calibration import reliability
from logitlab.evaluation.estimates import Z
from logitlab.evaluation.predictions import Predictions
from logitlab.evaluation.ranking import Ranking
from logitlab.report.figures import BLUE, GREY, ORANGE, log_axis, short

MOST_CLASSES, MOST_POINTS = 10, 400


class Plots:
    """Of the event or, with several classes, of each against the rest."""

    def __init__(self, predictions: Predictions, classes: list[str]) -> None:
        self.predictions, self.binary = predictions, len(classes) == 2
        shown = [1] if self.binary else range(min(len(classes), MOST_CLASSES))
        self.labels = {k: short(classes[k], 18) for k in shown}
        self.rankings = {
            k: Ranking(np.exp(predictions.log_p[k]), predictions.y == k, predictions.weight)
            for k in shown
        }

    def roc(self, axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], ":", color=GREY)
        for k, ranking in self.rankings.items():
            self._line(
                axes, k, np.append(0, ranking.false_alarm_rate), np.append(0, ranking.recall)
            )
        self._finish(axes, "False alarm rate (1 - specificity)", "Recall")

    def precision_recall(self, axes: Axes) -> None:
        for k, ranking in self.rankings.items():
            self._line(axes, k, ranking.recall, ranking.precision, drawstyle="steps-pre")
        if self.binary:
            axes.axhline(self.rankings[1].precision[-1], linestyle=":", color=GREY)
        self._finish(axes, "Recall", "Precision")

    def calibration(self, axes: Axes) -> None:
        """With several classes, how often the likeliest is right."""
        p, y = np.exp(self.predictions.log_p), self.predictions.y
        claimed = p[1] if self.binary else p.max(axis=0)
        came_true = y == (1 if self.binary else p.argmax(axis=0))
        predicted, observed, sizes = reliability(claimed, came_true, self.predictions.weight)
        sizes = sizes / self.predictions.rows["repeat"].nunique()  # repeats add no rows
        centre = (sizes * observed + Z**2 / 2) / (sizes + Z**2)  # Wilson's interval
        spread = Z * np.sqrt(np.abs(sizes * observed * (1 - observed)) + Z**2 / 4) / (sizes + Z**2)
        axes.plot([0, 1], [0, 1], ":", color=GREY)
        axes.vlines(predicted, centre - spread, centre + spread, color=BLUE, alpha=0.4)
        axes.plot(predicted, observed, "o-", color=BLUE, markersize=4, linewidth=1)
        what = "Predicted probability" + " of the likeliest class" * (not self.binary)
        top = min(1.0, 1.1 * max(predicted.max(), (centre + spread).max()))
        limits = (-0.02 * top, 1.02 * top)
        axes.set(xlabel=what, ylabel="Observed rate", xlim=limits, ylim=limits)

    def decision(self, axes: Axes) -> None:
        """Net benefit (Vickers and Elkin, 2006): hits, less false alarms times the odds."""
        thresholds = np.linspace(0.01, 0.95, 95)
        hits, alarms = self.at_thresholds(thresholds)
        ranking, odds = self.rankings[1], thresholds / (1 - thresholds)
        total, rate = ranking.hits[-1] + ranking.alarms[-1], ranking.precision[-1]
        axes.plot(thresholds, (hits - alarms * odds) / total, color=BLUE, label="Use the model")
        axes.plot(thresholds, rate - (1 - rate) * odds, color=ORANGE, label="Act on all")
        axes.axhline(0, color=GREY, linestyle=":", label="Act on none")
        axes.set(
            xlabel="Threshold", ylabel="Net benefit", ylim=(-0.1 * rate - 1e-3, 1.1 * rate + 1e-3)
        )
        axes.legend()

    def at_thresholds(self, thresholds: Floats) -> tuple[Floats, Floats]:
        """Hits and false alarms."""
        ranking = self.rankings[1]
        called = np.searchsorted(-ranking.scores, -thresholds, side="right")
        return np.append(0, ranking.hits)[called], np.append(0, ranking.alarms)[called]

    def _line(self, axes: Axes, k: int, x: Floats, y: Floats, drawstyle: str = "default") -> None:
        travelled = np.append(0, np.hypot(np.diff(x), np.diff(y)).cumsum())
        some = np.unique(np.round(travelled * MOST_POINTS), return_index=True)[1]
        colour = BLUE if self.binary else None
        axes.plot(x[some], y[some], label=self.labels[k], color=colour, drawstyle=drawstyle)

    def _finish(self, axes: Axes, x: str, y: str) -> None:
        axes.set(xlabel=x, ylabel=y, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        if not self.binary:
            axes.legend(loc="lower center", ncols=2)


def loss_curves(curves: pd.DataFrame, axes: Axes) -> None:
    styles = {"train_log_loss": ("Training", BLUE), "val_log_loss": ("Validation", ORANGE)}
    for key, (label, colour) in styles.items():
        if curves[key].notna().any():
            axes.plot(curves[key], label=label, color=colour, marker="." * (len(curves) < 30))
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.set(xlabel="Step", ylabel="Log-loss")
    axes.legend()


def overlaid_curves(curves: dict[str, pd.DataFrame], axes: Axes) -> None:
    """A sweep's trials, best first. The first ten are named."""
    for i, (name, own) in enumerate(curves.items()):
        style = {"label": short(name, 60)} if i < 10 else {"color": GREY, "alpha": 0.4, "zorder": 1}
        axes.plot(own.index + 1, own["val_log_loss"], linewidth=1.2, **style)
    starts, ends = np.array([own["val_log_loss"].iloc[[0, -1]] for own in curves.values()]).T
    axes.set(xlabel="Step + 1", ylabel="Validation log-loss")
    axes.set_ylim(0.8 * ends.min() + 1e-9, 2 * starts.max())
    log_axis(axes.xaxis)
    log_axis(axes.yaxis)
    axes.figure.legend(loc="outside lower center", ncols=2)


def against_key(board: pd.DataFrame, key: str, axes: Axes) -> None:
    """Each trial's log-loss, with a line through the best at each value."""
    board = board.dropna(subset="log_loss")
    numbers = pd.to_numeric(board[key], errors="coerce")
    x = numbers if numbers.notna().all() else board[key].fillna("").astype(str).map(short)
    axes.plot(x, board["log_loss"], "o", color=BLUE, alpha=0.6)
    if numbers.notna().all():
        axes.plot(board["log_loss"].groupby(x).min(), color=BLUE, linewidth=1)
        if numbers.min() > 0 and numbers.max() > 20 * numbers.min():
            log_axis(axes.xaxis)
    axes.set(xlabel=key, ylabel="Log-loss, out of sample")
