"""These functions draw the trials of a sweep side by side, each on the axes that it is given."""

import pandas as pd
from matplotlib.axes import Axes

from logitlab.report.figures import BLUE, COLOURS_IN_CYCLE, GREY, log_axis, short

LEGEND_WIDTH = 60  # in characters, so that two columns of trials fit under the plot
WIDEST_LINEAR_RATIO = 20  # settings that span more than this factor bunch up on a linear axis


def overlaid_curves(curves: dict[str, pd.DataFrame], axes: Axes) -> None:
    """Draw each trial's validation loss. The trials come best first, and the best are named."""
    # The final fit may take more steps than any fit of the validation did.
    losses = {name: curve["val_log_loss"].dropna() for name, curve in curves.items()}
    for rank, (name, loss) in enumerate(losses.items()):
        steps = loss.index + 1  # a logarithmic axis has no step 0
        if rank < COLOURS_IN_CYCLE:
            axes.plot(steps, loss, linewidth=1.2, label=short(name, LEGEND_WIDTH))
        else:
            axes.plot(steps, loss, linewidth=1.2, color=GREY, alpha=0.4, zorder=1)
    axes.set(xlabel="Step + 1", ylabel="Validation log-loss")
    # A trial that diverges may leave the plot, so that it does not flatten the others.
    highest_start = pd.Series([loss.iloc[0] for loss in losses.values()]).max()
    lowest_end = pd.Series([loss.iloc[-1] for loss in losses.values()]).min()
    axes.set_ylim(0.8 * lowest_end + 1e-9, 2 * highest_start)
    log_axis(axes.xaxis)
    log_axis(axes.yaxis)
    axes.figure.legend(loc="outside lower center", ncols=2)


def against_key(leaderboard: pd.DataFrame, key: str, axes: Axes) -> None:
    """Draw each trial's log-loss against one setting, with a line through the best of a number."""
    trials = leaderboard.dropna(subset="log_loss")
    numbers = pd.to_numeric(trials[key], errors="coerce")
    if numbers.notna().all():
        axes.plot(numbers, trials["log_loss"], "o", color=BLUE, alpha=0.6)
        axes.plot(trials["log_loss"].groupby(numbers).min(), color=BLUE, linewidth=1)
        if numbers.min() > 0 and numbers.max() > WIDEST_LINEAR_RATIO * numbers.min():
            log_axis(axes.xaxis)
    else:
        labels = trials[key].fillna("").astype(str).map(short)
        axes.plot(labels, trials["log_loss"], "o", color=BLUE, alpha=0.6)
    axes.set(xlabel=key, ylabel="Log-loss, out of sample")
