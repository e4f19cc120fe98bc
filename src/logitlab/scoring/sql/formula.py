"""A formula is a SQL expression that is built with Python's operators.

Every name and every text becomes a node of sqlglot's tree, and sqlglot quotes it for the database.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np
from sqlglot import exp

# Databases limit the depth of an expression, so a long sum is bracketed in groups of this size.
LONGEST_CHAIN = 30
# A longer table of values is searched by halves, so that a row does not try every entry.
LONGEST_LOOKUP = 32

Operand: TypeAlias = "Formula | str | float"


@dataclass(frozen=True, eq=False)
class Formula:
    """One value of a row. Formulas share their nodes, so a node must not be changed."""

    node: Any

    def __add__(self, other: Operand) -> "Formula":
        return _binary(exp.Add, self, other)

    def __sub__(self, other: Operand) -> "Formula":
        return _binary(exp.Sub, self, other)

    def __mul__(self, other: Operand) -> "Formula":
        return _binary(exp.Mul, self, other)

    def __truediv__(self, other: Operand) -> "Formula":
        """Divide. One side must be a float, since some databases round a quotient of integers."""
        return _binary(exp.Div, self, other, typed=True)

    def __neg__(self) -> "Formula":
        return Formula(exp.Neg(this=exp.Paren(this=self.node)))

    def __lt__(self, other: Operand) -> "Formula":
        return _binary(exp.LT, self, other)

    def __le__(self, other: Operand) -> "Formula":
        return _binary(exp.LTE, self, other)

    def __gt__(self, other: Operand) -> "Formula":
        return _binary(exp.GT, self, other)

    def __ge__(self, other: Operand) -> "Formula":
        return _binary(exp.GTE, self, other)

    def __and__(self, other: "Formula") -> "Formula":
        return _binary(exp.And, self, other)

    def __or__(self, other: "Formula") -> "Formula":
        return _binary(exp.Or, self, other)

    def __invert__(self) -> "Formula":
        return Formula(exp.Not(this=_bracketed(self)))

    def equals(self, other: Operand) -> "Formula":
        return _binary(exp.EQ, self, other)

    def is_null(self) -> "Formula":
        return _binary(exp.Is, self, NULL)

    def is_in(self, choices: Iterable[Operand]) -> "Formula":
        nodes = [node_of(choice) for choice in choices]
        return Formula(exp.In(this=_bracketed(self), expressions=nodes)) if nodes else FALSE

    def is_between(self, low: Operand, high: Operand) -> "Formula":
        return Formula(
            exp.Between(this=_bracketed(self), low=_bracketed(low), high=_bracketed(high))
        )

    def clip(self, low: float | None, high: float | None) -> "Formula":
        """Keep the value within limits. It must not be NULL, on which databases disagree."""
        node = self.node
        if low is not None:
            node = exp.Greatest(this=node, expressions=[node_of(low)])
        if high is not None:
            node = exp.Least(this=node, expressions=[node_of(high)])
        return Formula(node)

    def apply(self, function: type[exp.Func]) -> "Formula":
        """Apply a function of one argument, such as `exp.Abs`."""
        return Formula(function(this=self.node))

    def cast(self, type_name: str) -> "Formula":
        return Formula(exp.Cast(this=self.node, to=exp.DataType(this=exp.DataType.Type[type_name])))

    def floor(self) -> "Formula":
        return self.apply(exp.Floor)

    def length(self) -> "Formula":
        return self.apply(exp.Length)

    def lower(self) -> "Formula":
        return self.apply(exp.Lower)

    def trim(self, characters: str, side: str | None = None) -> "Formula":
        """Remove these characters from both ends, or from the side "LEADING" or "TRAILING"."""
        trimmed = _bracketed(characters)
        return Formula(exp.Trim(this=self.node, expression=trimmed, position=side))

    def replace(self, old: str, new: str) -> "Formula":
        return Formula(
            exp.Replace(this=self.node, expression=node_of(old), replacement=node_of(new))
        )

    def position_of(self, part: str) -> "Formula":
        """Find where a part of the text starts, counting from 1. It is 0 if there is none."""
        return Formula(exp.StrPosition(this=self.node, substr=node_of(part)))

    def first(self, count: Operand) -> "Formula":
        """Take this many characters from the start. The count must not be negative."""
        return Formula(exp.Substring(this=self.node, start=node_of(1), length=node_of(count)))

    def after(self, count: Operand) -> "Formula":
        """Leave out this many characters at the start."""
        start = count + 1 if isinstance(count, int) else formula(count) + 1
        return Formula(exp.Substring(this=self.node, start=node_of(start)))

    def without_last(self, count: int) -> "Formula":
        return self.first((self.length() - count).clip(0, None))


NULL = Formula(exp.Null())
FALSE = Formula(exp.false())


def formula(value: Operand) -> Formula:
    return Formula(node_of(value))


def node_of(value: Operand) -> Any:
    if isinstance(value, Formula):
        return value.node
    if isinstance(value, str):
        return _text_node(value)
    digits = str(abs(value))
    if isinstance(value, float) and "e" not in digits:
        digits += "e0"  # Without an exponent, DuckDB computes in decimals of a fixed length.
    literal = exp.Literal(this=digits, is_string=False)
    return exp.Neg(this=literal) if value < 0 else literal


def _text_node(text: str) -> Any:
    """Write line ends, invisible characters and backslashes by their numbers.

    Editors change the first two, and the meaning of a backslash depends on a server's settings.
    """
    pieces = []
    for is_plain, run in groupby(text, lambda letter: letter.isprintable() and letter != "\\"):
        if is_plain:
            pieces.append(Formula(exp.Literal.string("".join(run))))
        else:
            pieces += [Formula(exp.Chr(expressions=[node_of(ord(letter))])) for letter in run]
    return joined(pieces).node if pieces else exp.Literal.string("")


def _bracketed(value: Operand) -> Any:
    node = node_of(value)
    is_operation = isinstance(node, exp.Binary | exp.Not | exp.In | exp.Between)
    return exp.Paren(this=node) if is_operation else node


def _binary(operator: type[exp.Binary], left: Operand, right: Operand, **options: bool) -> Formula:
    return Formula(operator(this=_bracketed(left), expression=_bracketed(right), **options))


def in_groups(parts: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [parts[start : start + size] for start in range(0, len(parts), size)]


def _chain(operator: Callable[..., Any], parts: Sequence[Operand]) -> Formula:
    if len(parts) > LONGEST_CHAIN:
        groups = in_groups(parts, LONGEST_CHAIN)
        return _chain(operator, [_chain(operator, group) for group in groups])
    if len(parts) == 1:
        return formula(parts[0])
    nodes = map(_bracketed, parts)
    return Formula(reduce(lambda left, right: operator(this=left, expression=right), nodes))


def total(parts: Sequence[Operand]) -> Formula:
    return _chain(exp.Add, parts or [0.0])


def joined(parts: Sequence[Operand]) -> Formula:
    return _chain(exp.DPipe, parts or [""])


def any_of(conditions: Sequence[Formula]) -> Formula:
    return _chain(exp.Or, conditions or [FALSE])


def greatest(values: Sequence[Formula]) -> Formula:
    """Find the largest of values that are not NULL. SQLite limits a function's arguments."""
    if len(values) > LONGEST_CHAIN:
        return greatest([greatest(group) for group in in_groups(values, LONGEST_CHAIN)])
    first, *others = (value.node for value in values)
    return Formula(exp.Greatest(this=first, expressions=others) if others else first)


def coalesce(*values: Operand) -> Formula:
    """Take the first of these values that is not NULL."""
    first, *others = map(node_of, values)
    return Formula(exp.Coalesce(this=first, expressions=others) if others else first)


def call(name: str, *arguments: Operand) -> Formula:
    """Call a function that only one database has."""
    return Formula(exp.Anonymous(this=name, expressions=[node_of(value) for value in arguments]))


def case(*branches: tuple[Formula, Operand], otherwise: Operand = NULL) -> Formula:
    """Take the value that goes with the first true condition."""
    return _case(None, branches, otherwise)


def switch(
    subject: Formula, branches: Iterable[tuple[Operand, Operand]], otherwise: Operand = NULL
) -> Formula:
    """Take the value that goes with the first key that equals the subject."""
    return _case(subject.node, branches, otherwise)


def _case(subject: Any, branches: Iterable[tuple[Operand, Operand]], otherwise: Operand) -> Formula:
    tests = [exp.If(this=node_of(test), true=node_of(value)) for test, value in branches]
    if not tests:
        return formula(otherwise)
    default = None if otherwise is NULL else node_of(otherwise)
    return Formula(exp.Case(this=subject, ifs=tests, default=default))


def lookup(code: Formula, values: np.ndarray) -> Formula:
    """Take the value at the position `code`."""
    return _search(code, [(key, value) for key, value in enumerate(values.tolist()) if value != 0])


def _search(code: Formula, entries: list[tuple[int, float]]) -> Formula:
    if len(entries) <= LONGEST_LOOKUP:
        # One typed branch makes PostgreSQL convert all of them once, and not in every row.
        return switch(code, entries, otherwise=formula(0).cast("DOUBLE"))
    middle = len(entries) // 2
    is_early = code < entries[middle][0]
    early = _search(code, entries[:middle])
    return case((is_early, early), otherwise=_search(code, entries[middle:]))
