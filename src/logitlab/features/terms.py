"""A term is one column of the design matrix, and has one coefficient in each logit."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Term:
    """A term's name, the table's columns from which it is made, and its kind.

    The step that makes a term names its kind: "number", "spline", "indicator", "interaction",
    "pixel" or "word". An interaction has two columns, and the other kinds have one.
    """

    name: str
    columns: tuple[str, ...]
    kind: str
