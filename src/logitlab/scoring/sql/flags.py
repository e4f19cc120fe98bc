"""A query flags a row as `predict` does. Each flag is a text, which is empty if it does not apply.

`predict` reads more spellings than a query can. If a cell may be one of those, any score might be
wrong. The row then has no score, and a flag that `predict` never gives.
"""

from logitlab.data.formats.blanks import MISSING_AMONG_NUMBERS
from logitlab.data.labels import label_key
from logitlab.data.schema import Column
from logitlab.features.flags import UNREADABLE, flag_text
from logitlab.scoring.prediction import FLAG_SEPARATOR
from logitlab.scoring.sql.dialects import Dialect
from logitlab.scoring.sql.formula import Formula, case, joined

BEYOND_SQL = "not readable in SQL"
SPACES = " \t\r\n\N{NO-BREAK SPACE}"
HAS_DIGIT_OR_RARE_CHARACTER = "*[^ -/:-~]*"
HAS_LETTER_OF_NO_NUMBER = "*[a-df-zA-DF-Z]*"  # An "e" may start an exponent.


def trimmed_text(cell: Formula) -> Formula:
    return cell.cast("TEXT").trim(SPACES)


def flag(condition: Formula, problem: str, column: str, cell: Formula | None = None) -> Formula:
    """Flag the rows in which the condition holds. The text starts with a separator."""
    return case((condition, _text(problem, column, cell)), otherwise="")


def unreadable_flag(dialect: Dialect, column: Column, cell: Formula, is_read: Formula) -> Formula:
    """Flag a cell among numbers or dates that was not read, unless it means missing."""
    text = trimmed_text(cell)
    codes = set(MISSING_AMONG_NUMBERS)
    for code in column.missing:
        # SQLite changes the case of ASCII letters only.
        codes |= {code.lower(), label_key(code), code.encode().lower().decode()}
    is_sound = is_read | cell.is_null() | text.lower().is_in(sorted(codes))
    may_have_value = dialect.matches(text, HAS_DIGIT_OR_RARE_CHARACTER)
    if column.kind != "date" and not column.unit:
        may_have_value &= ~dialect.matches(text, HAS_LETTER_OF_NO_NUMBER)
    return case(
        (is_sound, ""),
        (may_have_value, _text(BEYOND_SQL, column.name, text)),
        otherwise=_text(UNREADABLE, column.name, text),
    )


def has_score(cell_flags: Formula) -> Formula:
    """Tell from the flags of a row's cells whether the query has read them as `predict` would."""
    return cell_flags.position_of(FLAG_SEPARATOR + flag_text(BEYOND_SQL, "")).equals(0)


def without_first_separator(flags: Formula) -> Formula:
    return flags.after(len(FLAG_SEPARATOR))


def _text(problem: str, column: str, cell: Formula | None) -> Formula:
    start = FLAG_SEPARATOR + flag_text(problem, column)
    return joined([start] if cell is None else [f"{start}=", cell])
