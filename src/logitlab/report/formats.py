"""Numbers are written here as journals print them, and printed results as lines with a label."""

import math
import textwrap
from decimal import ROUND_CEILING, Context

from logitlab.errors import counted, quoted

SMALLEST_P_VALUE = 0.001  # journals print a smaller one as "<0.001"
# Between these ratios two decimals are the custom. Outside, they would show too few digits or too
# many.
SMALL_RATIO = 0.1
LARGE_RATIO = 100
HUGE_RATIO = 1e9  # from here on, an exponent is easier to read than all the digits
MOST_DECIMALS = 6
LONGEST_WHOLE_NUMBER = 1e15  # a float has no more digits than this to write out
ROUNDING = 1e-9  # two shares that are closer than this differ only by rounding
UNKNOWN = "\N{EN DASH}"

LABEL_WIDTH = 10
LINE_WIDTH = 100
# More notes or classes than these would push the scores off the screen.
MOST_NOTES = 8
MOST_CLASSES = 10

Lines = list[tuple[str, str]]


def is_known(value: float | None) -> bool:
    return value is not None and not math.isnan(value)


def number(value: float | None, form: str = ".3f") -> str:
    """Format a number with a true minus sign. An unknown number is a dash."""
    if not is_known(value):
        return UNKNOWN
    text = format(value, form)
    if "e+" in text and abs(float(text)) < LONGEST_WHOLE_NUMBER:
        text = f"{float(text):,.0f}"  # 2,580 is easier to read than 2.58e+03
    rounds_to_zero = not text.strip("-0.")
    if rounds_to_zero:
        return text.removeprefix("-")
    return text.replace("-", "\N{MINUS SIGN}")


def interval(low: float, high: float, form: str = ".3f") -> str:
    if not (is_known(low) or is_known(high)):
        return UNKNOWN
    return f"{number(low, form)} to {number(high, form)}"


def estimate(value: float, low: float, high: float) -> str:
    """Write a score with its interval, as "0.71 (0.65 to 0.77)"."""
    if not is_known(value):
        return "undefined"
    return f"{number(value, '.2f')} ({interval(low, high, '.2f')})"


def score_cell(value: float, low: float, high: float) -> str:
    """Write a score above its interval, if it has one."""
    if not is_known(low):
        return number(value)
    return f"{number(value)}\n({interval(low, high)})"


def percent(share: float, decimals: int = 0) -> str:
    """Write a share as a percentage, which reads 0% or 100% only if it is none or all."""
    least = 0.01 / 10**decimals
    form = f".{decimals}%"
    if ROUNDING < share <= least / 2:
        return f"<{least:{form}}"
    if ROUNDING < 1 - share <= least / 2:
        return f">{1 - least:{form}}"
    return number(share, form)


def threshold(probability: float) -> str:
    """Write a threshold to three digits, or to more if it would otherwise read as 1."""
    text = f"{probability:.3g}"
    return f"{probability:.10g}" if text == "1" else text


def upper_bound(value: float) -> str:
    """Write a bound to one digit. It is rounded up, so that it still holds."""
    rounded_up = Context(prec=1, rounding=ROUND_CEILING).create_decimal(str(value))
    return f"{float(rounded_up):.1g}"


def amount(rows: float) -> str:
    """Format a number of rows. It has a decimal if it is a mean over repeats, or a weight."""
    return number(rows, ",.0f" if rows == round(rows) else ",.1f")


def p_value(p: float | None) -> str:
    if p is not None and p < SMALLEST_P_VALUE:
        return f"<{SMALLEST_P_VALUE}"
    return number(p)


def p_statement(p: float) -> str:
    """Write a p-value for a sentence, as "p = 0.005" or "p < 0.001"."""
    if p < SMALLEST_P_VALUE:
        return f"p < {SMALLEST_P_VALUE}"
    return f"p = {number(p)}"


def step(per: float) -> str:
    return f"per {per:,.10g}"


def odds_ratio(value: float | None, low: float | None, high: float | None) -> str:
    """Write an odds ratio with its interval, as "1.59 (1.02 to 2.48)"."""
    decimals = 2
    if not is_known(value) or not (is_known(low) or is_known(high)):
        return _ratio(value, decimals)
    # A narrow interval gets more decimals, so that it never reads "1.00 to 1.00".
    while decimals < MOST_DECIMALS and _ratio(low, decimals) == _ratio(high, decimals):
        decimals += 1
    return f"{_ratio(value, decimals)} ({_ratio(low, decimals)} to {_ratio(high, decimals)})"


def percentage_points(value: float, low: float, high: float) -> str:
    """Write a difference of probabilities with its interval, as "4.2 (1.0 to 7.4)"."""
    form = ".1f"
    if 100 * (high - low) < 1:  # one decimal would hide most of so narrow an interval
        form = ".3f"
    text = number(100 * value, form)
    if is_known(low):
        text += f" ({number(100 * low, form)} to {number(100 * high, form)})"
    return text


def _ratio(value: float | None, decimals: int) -> str:
    if value is None or math.isnan(value):
        return number(value)
    if math.isinf(value):
        return "\N{INFINITY}"
    if value < SMALL_RATIO or value >= HUGE_RATIO:
        return f"{value:.{decimals}g}"
    if value >= LARGE_RATIO:
        return f"{value:,.0f}"
    return f"{value:.{decimals}f}"


def data_lines(source: str, rows: int, target: str, classes: list[str]) -> Lines:
    is_binary = len(classes) == 2
    outcome = f'the event is "{classes[1]}"' if is_binary else quoted(classes, MOST_CLASSES)
    return [("Data", f"{source}, {counted(rows, 'row')}"), ("Target", f"{target}: {outcome}")]


def note_lines(notes: list[str]) -> Lines:
    lines = [("Note", note) for note in notes[:MOST_NOTES]]
    if len(notes) > MOST_NOTES:
        lines.append(("Note", f"{len(notes) - MOST_NOTES} more are in the report."))
    return lines


def labelled(lines: Lines) -> str:
    """Lay the lines out in two columns. A line with no text is left out."""
    return "\n".join(_laid_out(label, text) for label, text in lines if text)


def _laid_out(label: str, text: str) -> str:
    indent = " " * LABEL_WIDTH
    if not label:
        return indent + text  # it is not wrapped, because it may hold a setting to paste
    return textwrap.fill(
        text,
        LINE_WIDTH,
        initial_indent=label.ljust(LABEL_WIDTH),
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
