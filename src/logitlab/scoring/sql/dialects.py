"""sqlglot spells most things for each database. These classes hold what it cannot translate."""

from collections.abc import Sequence

from sqlglot import exp

from logitlab.errors import UserError
from logitlab.scoring.sql.formula import Formula, any_of, call, case, joined, node_of, switch

PLAIN_NUMBER = "^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]{1,3})?$"
GROUPED_NUMBER = "^[+-]?[1-9][0-9]{0,2}(,[0-9]{3})+([.][0-9]*)?$"
ANY_TEXT = "(.|[[:space:]])*"  # In most databases, a dot does not match a line break.


class Dialect:
    """A query must run whatever types the columns have, so it asks for each cell's type."""

    name: str  # as sqlglot knows it
    title: str
    number_types: tuple[str, ...]  # as `type_of` names them
    boolean_type = "BOOLEAN"
    most_columns: int | None = None  # in one SELECT
    greatest_skips_nulls = False
    can_exclude_columns = True  # from `SELECT *`

    def name_key(self, name: str) -> str:
        """Give one key to the names that the database cannot tell apart."""
        return name.encode().lower().decode()  # Only the letters of ASCII lose their case.

    def type_of(self, cell: Formula) -> Formula:
        return call("TYPEOF", cell)

    def is_stored_number(self, cell: Formula) -> Formula:
        return self.type_of(cell).is_in(self.number_types)

    def stored_number(self, cell: Formula) -> Formula:
        """Read a cell that is stored as a number. The formula must be valid for any type."""
        return _try_double(cell.cast("TEXT"))

    def stored_digits(self, cell: Formula) -> Formula:
        """Spell a stored number without the zeros that its type adds, as in 1.50 and 7.0."""
        text = cell.cast("TEXT")
        has_decimals = self.matches(text, "*[.]*") & ~self.matches(text, "*[eE]*")
        shortened = text.trim("0", "TRAILING").trim(".", "TRAILING")
        return case((has_decimals, shortened), otherwise=text)

    def plain_number(self, text: Formula) -> Formula:
        """Read text such as -12.5 or 1e3. Any other text gives NULL."""
        return case((_matches_regex(text, PLAIN_NUMBER), self.stored_number(text)))

    def is_grouped(self, text: Formula) -> Formula:
        """Tell whether commas group the digits by threes, as in 1,234.5."""
        return _matches_regex(text, GROUPED_NUMBER)

    def matches_any(self, text: Formula, patterns: Sequence[str]) -> Formula:
        """Tell whether any of these patterns, in which [a-z] is a range, lies within the text."""
        return _matches_regex(text, f"^{ANY_TEXT}({'|'.join(patterns)}){ANY_TEXT}$")

    def matches(self, text: Formula, pattern: str) -> Formula:
        """Compare a whole text with a pattern, in which * is any text and [a-z] is a range."""
        return _matches_regex(text, f"^{pattern.replace('*', ANY_TEXT)}$")


class SQLite(Dialect):
    """SQLite has no regular expressions, and its CAST reads any text as a number, often as 0."""

    name = "sqlite"
    title = "SQLite"
    number_types = ("integer", "real")
    most_columns = 2000
    can_exclude_columns = False

    def stored_number(self, cell: Formula) -> Formula:
        return cell.cast("DOUBLE")

    def plain_number(self, text: Formula) -> Formula:
        """A comparison with a number converts a text only if the whole of it is a number."""
        number = text.cast("DOUBLE")
        is_number = text.equals(number) | self._is_long_integer(text)
        return case((is_number, number))

    def _is_long_integer(self, text: Formula) -> Formula:
        """Beyond 16 digits, an integer may differ from the nearest float."""
        return text.equals(text.cast("BIGINT"))

    def is_grouped(self, text: Formula) -> Formula:
        whole_part = text.replace(",", "").cast("BIGINT")
        pattern = call("PRINTF", "%,d.*", whole_part)
        starts_well = Formula(
            exp.Glob(this=exp.Paren(this=joined([text, "."]).node), expression=pattern.node)
        )
        return starts_well & ~self.matches(text, "*[.]*,*")

    def matches_any(self, text: Formula, patterns: Sequence[str]) -> Formula:
        return any_of([self.matches(text, f"*{pattern}*") for pattern in patterns])

    def matches(self, text: Formula, pattern: str) -> Formula:
        return Formula(exp.Glob(this=text.node, expression=node_of(pattern)))


class PostgreSQL(Dialect):
    name = "postgres"
    title = "PostgreSQL"
    number_types = ("smallint", "integer", "bigint", "real", "double precision", "numeric")
    boolean_type = "boolean"
    most_columns = 1664
    greatest_skips_nulls = True
    can_exclude_columns = False
    LONGEST_NAME = 63  # bytes

    def name_key(self, name: str) -> str:
        return name.encode()[: self.LONGEST_NAME].decode(errors="ignore")

    def type_of(self, cell: Formula) -> Formula:
        return call("PG_TYPEOF", cell).cast("TEXT")

    def stored_number(self, cell: Formula) -> Formula:
        """A cast of 1e999 to a float would stop the query, but a decimal holds any number."""
        return cell.cast("TEXT").cast("DECIMAL")


class DuckDB(Dialect):
    name = "duckdb"
    title = "DuckDB"
    number_types = (
        *("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT"),
        *("UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT", "UHUGEINT"),
        *("FLOAT", "DOUBLE", "DECIMAL"),
    )
    greatest_skips_nulls = True

    def type_of(self, cell: Formula) -> Formula:
        """Leave out the digits of a type such as DECIMAL(18,3)."""
        return call("SPLIT_PART", super().type_of(cell), "(", 1)

    def stored_number(self, cell: Formula) -> Formula:
        return _try_double(cell)

    def stored_digits(self, cell: Formula) -> Formula:
        """A DECIMAL(2,2) is spelt without its first zero, as in .50."""
        digits = super().stored_digits(cell)
        lacks_zero = self.matches(cell.cast("TEXT").trim("-", "LEADING"), "[.]*")
        mended = switch(digits, [("", "0")], otherwise=digits.replace(".", "0."))
        return case((lacks_zero, mended), otherwise=digits)


class BigQuery(Dialect):
    name = "bigquery"
    title = "BigQuery"
    number_types = ("INT64", "FLOAT64", "NUMERIC", "BIGNUMERIC")
    boolean_type = "BOOL"


class Snowflake(Dialect):
    """Only a variant can be asked for its type, and a float loses digits on its way to text."""

    name = "snowflake"
    title = "Snowflake"
    number_types = ("INTEGER", "DOUBLE", "DECIMAL")

    def name_key(self, name: str) -> str:
        return name

    def type_of(self, cell: Formula) -> Formula:
        return super().type_of(cell.cast("VARIANT"))

    def stored_number(self, cell: Formula) -> Formula:
        return cell.cast("VARIANT").cast("DOUBLE")

    def plain_number(self, text: Formula) -> Formula:
        return case((_matches_regex(text, PLAIN_NUMBER), _try_double(text)))


DIALECTS: dict[str, Dialect] = {
    "sqlite": SQLite(),
    "postgres": PostgreSQL(),
    "postgresql": PostgreSQL(),
    "duckdb": DuckDB(),
    "bigquery": BigQuery(),
    "snowflake": Snowflake(),
}


def dialect_named(name: str) -> Dialect:
    if name.lower() not in DIALECTS:
        choices = ", ".join(DIALECTS)
        raise UserError(f'--sql has no dialect "{name}". Give one of these: {choices}.')
    return DIALECTS[name.lower()]


def _matches_regex(text: Formula, pattern: str) -> Formula:
    return Formula(exp.RegexpLike(this=text.node, expression=exp.Literal.string(pattern)))


def _try_double(value: Formula) -> Formula:
    """Without `requires_string`, sqlglot gives Snowflake a plain CAST, which can stop the query."""
    double = exp.DataType.build("DOUBLE")
    return Formula(exp.TryCast(this=value.node, to=double, requires_string=True))
