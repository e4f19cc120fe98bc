"""A query computes named values in stages, and flags its rows as `predict` does.

Each stage is a SELECT from the stage before it, so that a value is computed once for a row. A stage
hands on only what a later one needs, because databases limit the number of columns.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlglot import exp
from sqlglot.errors import ErrorLevel

from logitlab.data.formats.raw_table import MISSING_AMONG_NUMBERS
from logitlab.data.labels import label_key
from logitlab.data.schema import Column
from logitlab.errors import UserError
from logitlab.features.flags import UNREADABLE, flag_text
from logitlab.scoring.prediction import FLAG_SEPARATOR
from logitlab.scoring.sql.dialects import Dialect, SQLite
from logitlab.scoring.sql.formula import LONGEST_CHAIN, Formula, call, case, in_groups, joined

TABLE = "input"
SCORES = "scores"
LINE_WIDTH = 200
# SQLite's parser has room for only about 25 calls within one another.
MOST_NESTED_CALLS = 12

BEYOND_SQL = "not readable in SQL"
SPACES = " \t\r\n\N{NO-BREAK SPACE}"
HAS_DIGIT_OR_RARE_CHARACTER = "*[^ -/:-~]*"
HAS_LETTER_OF_NO_NUMBER = "*[a-df-zA-DF-Z]*"  # An "e" may start an exponent.


@dataclass
class _Value:
    node: Any
    stage: int
    last_use: int  # the last stage that reads it


class Query:
    """This collects the named values of one SELECT from the table `input`."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._values: dict[str, _Value] = {}

    def cell(self, column: str) -> Formula:
        """Read a column of the table. Without the table's name, SQLite takes a typo for text."""
        return Formula(exp.column(exp.to_identifier(column, quoted=True), TABLE))

    def let(self, role: str, value: Formula) -> Formula:
        """Compute a value in the earliest possible stage, and return its name as a formula."""
        needed = self._needed_by([value])
        stage = 1 + max((earlier.stage for earlier in needed), default=0)
        for earlier in needed:
            earlier.last_use = max(earlier.last_use, stage)
        name = f"logitlab_{role}_{len(self._values) + 1}"
        self._values[name] = _Value(value.node, stage, last_use=stage)
        return Formula(exp.column(name))

    def let_joined(self, role: str, texts: Sequence[Formula]) -> Formula:
        """Join many texts in groups, so that what each of them reads can be dropped early."""
        groups = [self.let(role, joined(group)) for group in in_groups(texts, LONGEST_CHAIN)]
        return groups[0] if len(groups) == 1 else self.let(role, joined(groups))

    def let_replaced(self, role: str, text: Formula, changes: Sequence[tuple[str, str]]) -> Formula:
        """Replace each old text by its new one, in order."""
        for group in in_groups(changes, MOST_NESTED_CALLS):
            for old, new in group:
                text = text.replace(old, new)
            text = self.let(role, text)
        return text

    def sql(self, outputs: Mapping[str, Formula]) -> str:
        """Write the query that gives the table's columns, and then these."""
        last_stage = max(value.stage for value in self._values.values())
        for value in self._needed_by(outputs.values()):
            value.last_use = last_stage + 1
        stages = range(1, last_stage + 1)
        if self.dialect.can_exclude_columns:
            select = self._through_stages(stages, outputs)
        elif isinstance(self.dialect, SQLite):
            select = self._beside_json(stages, outputs)
        else:
            select = self._beside_lateral(stages, outputs)
        return select.sql(
            self.dialect.name,
            pretty=True,
            max_text_width=LINE_WIDTH,
            unsupported_level=ErrorLevel.RAISE,
        )

    def _needed_by(self, formulas: Iterable[Formula]) -> list[_Value]:
        """Find the named values that these formulas read, and fit their extremes to the dialect."""
        needed = []
        for formula in formulas:
            for node in formula.node.walk():
                if isinstance(node, exp.Column) and not node.table:
                    needed.append(self._values[node.name])
                elif isinstance(node, exp.Greatest | exp.Least):
                    # No argument is NULL, so sqlglot need not imitate another database's rule.
                    node.set("ignore_nulls", self.dialect.greatest_skips_nulls)
        return needed

    def _new_in(self, stage: int) -> list[Any]:
        return [
            exp.Alias(this=value.node, alias=exp.to_identifier(name))
            for name, value in self._values.items()
            if value.stage == stage and value.last_use > stage
        ]

    def _through_stages(self, stages: range, outputs: Mapping[str, Formula]) -> exp.Select:
        """Pass the table's columns through every stage, and drop each value after its last use."""

        def select(stage: int, new_columns: list[Any]) -> exp.Select:
            spent = [
                exp.column(name)
                for name, value in self._values.items()
                if value.stage < value.last_use == stage
            ]
            source = exp.table_(_stage_name(stage - 1), alias=TABLE) if stage > 1 else TABLE
            columns = [exp.Star(except_=spent), *new_columns]
            return exp.Select(expressions=columns).from_(source, copy=False)

        selects = [select(stage, self._new_in(stage)) for stage in stages]
        return _with_stages(select(stages.stop, _named(outputs)), selects)

    def _for_one_row(self, stages: range, columns: list[Any]) -> exp.Select:
        """Build a subquery that reads the cells of the outer query's current row."""
        selects = []
        for stage in stages:
            kept = [
                exp.column(name)
                for name, value in self._values.items()
                if value.stage < stage < value.last_use
            ]
            select = exp.Select(expressions=[*kept, *self._new_in(stage)])
            self._require_room(len(select.expressions))
            if stage > 1:
                select.from_(_stage_name(stage - 1), copy=False)
            # Without an offset, the planner would paste each formula into every use of its name.
            selects.append(select.offset(0, copy=False))
        last = exp.Select(expressions=columns).from_(_stage_name(stages[-1]), copy=False)
        return _with_stages(last, selects)

    def _beside_lateral(self, stages: range, outputs: Mapping[str, Formula]) -> exp.Select:
        subquery = exp.Subquery(this=self._for_one_row(stages, _named(outputs)))
        scores = exp.Lateral(this=subquery, alias=exp.TableAlias(this=exp.to_identifier(SCORES)))
        return _beside_table([_all_columns_of(SCORES)], scores)

    def _beside_json(self, stages: range, outputs: Mapping[str, Formula]) -> exp.Select:
        """SQLite has no LATERAL, but JSON_EACH can bring one row's outputs out of a subquery."""
        groups = in_groups(list(outputs.values()), LONGEST_CHAIN)
        packed = call("JSON_ARRAY", *(call("JSON_ARRAY", *group) for group in groups))
        one_row = self._for_one_row(stages, [call("JSON_ARRAY", packed).node])
        rows = call("JSON_EACH", Formula(exp.Subquery(this=one_row)))
        scores = exp.Table(this=rows.node, alias=exp.TableAlias(this=exp.to_identifier(SCORES)))
        unpacked = {}
        for position, name in enumerate(outputs):
            group, place = divmod(position, LONGEST_CHAIN)
            array = Formula(exp.column("value", SCORES))
            unpacked[name] = call("JSON_EXTRACT", array, f"$[{group}][{place}]")
        return _beside_table(_named(unpacked), scores)

    def _require_room(self, columns: int) -> None:
        most = self.dialect.most_columns
        if most and columns > most:
            raise UserError(
                f"This model needs {columns:,} values of a row at once, and {self.dialect.title} "
                f"allows {most:,}. Use --sql duckdb, or train with fewer columns."
            )


def _stage_name(stage: int) -> str:
    return f"stage_{stage}"


def _named(outputs: Mapping[str, Formula]) -> list[Any]:
    return [
        exp.Alias(this=value.node, alias=exp.to_identifier(name, quoted=True))
        for name, value in outputs.items()
    ]


def _with_stages(last: exp.Select, selects: list[exp.Select]) -> exp.Select:
    for stage, select in enumerate(selects, 1):
        last.with_(_stage_name(stage), as_=select, copy=False)
    return last


def _all_columns_of(table: str) -> exp.Column:
    return exp.Column(this=exp.Star(), table=exp.to_identifier(table))


def _beside_table(columns: list[Any], scores: Any) -> exp.Select:
    select = exp.Select(expressions=[_all_columns_of(TABLE), *columns]).from_(TABLE, copy=False)
    return select.join(exp.Join(this=scores, kind="CROSS"), copy=False)


# Each flag is a text, which is empty if it does not apply. `predict` reads more spellings than a
# query can. A row that may have one gets no score, and a flag that `predict` never gives.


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
