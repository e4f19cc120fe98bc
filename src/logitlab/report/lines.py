"""Commands print their results as lines, each with a label on the left and a text."""

import textwrap

from logitlab.errors import counted, quoted

LABEL_WIDTH = 10
LINE_WIDTH = 100
# More notes or classes than these would push the scores off the screen.
MOST_NOTES = 8
MOST_CLASSES = 10

Lines = list[tuple[str, str]]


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
