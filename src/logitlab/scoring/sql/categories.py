"""A query matches a cell with a category's labels, and looks up their effect by code.

The indicators are never made. The stored step is run on one row for each code, so pooling and
unseen levels follow its rules.

Cells are matched as in `data/labels.py`. Databases disagree about the case of letters outside
ASCII, and few can normalise Unicode. So the query replaces characters one by one, and only those
that can make a cell match a label. If a cell has a rarer form of them, its row gets no score.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby

import numpy as np
import pandas as pd

from logitlab.arrays import Floats, Matrix
from logitlab.data.formats.raw_table import MISSING_ANYWHERE, tidy
from logitlab.data.labels import FLAGS, find_label, label_key
from logitlab.data.schema import Column
from logitlab.features.step import Columns
from logitlab.features.steps.category import Category
from logitlab.scoring.sql.formula import Formula, any_of, case, coalesce, lookup, switch, total
from logitlab.scoring.sql.query import BEYOND_SQL, Query, flag

# DuckDB loads a column of these words as booleans.
WORDS_OF_BOOLEANS = {"true": ("yes", "y", "t"), "false": ("no", "n", "f")}
# Keyboards and word processors give these in place of plainer characters.
COMMON_VARIANTS = (
    "\N{MINUS SIGN}\N{RIGHT SINGLE QUOTATION MARK}\N{GREEK SMALL LETTER FINAL SIGMA}ßİ"
)
PLACEHOLDER = "\N{ZERO WIDTH SPACE}"  # No text has one once its invisible characters are gone.
LAST_COMMON_CHARACTER = 0xFFFF
LAST_CHARACTER_WITH_VARIANTS = 0x2FFFF


class CodedCategory:
    """This holds a category's code in the query, and one example row for each code."""

    def __init__(self, query: Query, column: Column, step: Category) -> None:
        self.step = step
        labels = list(dict.fromkeys([*column.levels, *step.levels, *(step.pooled or [])]))
        self.cells = _read_labels(query, column, labels)
        self.is_gap = self.cells.code.equals(len(labels) + 1)
        new_label = max(labels, key=len) + "+"  # It is longer than any label, and so none of them.
        examples = pd.Categorical([*labels, new_label, None], categories=[*labels, new_label])
        self.examples = Columns(pd.DataFrame({column.name: examples}), is_sparse=True)

    def look_up(self, by_example: np.ndarray) -> Formula:
        """Give each row the value of the example that has its code."""
        return lookup(self.cells.code, by_example)

    def flags(self) -> list[Formula]:
        flags = []
        for example_flag in self.step.flags(self.examples):
            applies = self.cells.code.is_in(np.flatnonzero(example_flag.rows).tolist())
            cell = None if example_flag.cells is None else self.cells.label
            flags.append(flag(applies, example_flag.problem, example_flag.column, cell))
        return flags

    @cached_property
    def _indicators(self) -> Matrix:
        """These are the examples' terms, with the average level in the gap."""
        return self.step.model_copy(update={"regression": None}).transform(self.examples)

    def weighted(self, coefficients: Floats, estimates: Sequence[Formula]) -> Formula:
        """Sum the indicators times their coefficients. `estimates` are a gap's chances, if any."""
        effect = self.look_up(self._indicators @ coefficients)
        if not estimates:
            return effect
        by_level = np.append(0.0, coefficients)  # The reference level has no term.
        positions, _ = self.step.average_level
        fixed_chances = self.step.fixed_chances
        estimated = zip(estimates, by_level[self.step.estimated_levels], strict=True)
        products = [chance * float(weight) for chance, weight in estimated if weight != 0]
        weighted_sum = total([float(fixed_chances @ by_level[positions]), *products])
        all_chances = total([float(fixed_chances.sum()), *estimates])
        is_estimated = self.is_gap & (all_chances > 0)
        return case((is_estimated, weighted_sum / all_chances), otherwise=effect)


@dataclass(frozen=True)
class Labels:
    """The code is a position among the labels. The next two stand for a new label and a gap."""

    code: Formula
    label: Formula  # the tidied cell
    flag: Formula


def _read_labels(query: Query, column: Column, labels: list[str]) -> Labels:
    """Match a column's cells with these labels, which include the column's levels."""
    cell = query.cell(column.name)
    text = cell.cast("TEXT")
    code_of = {label: code for code, label in enumerate(labels)}
    new_code = len(labels)
    gap_code = len(labels) + 1

    # Most cells are exactly a level. They are NULL from here on, which costs next to nothing.
    unmatched = case((~text.is_in(column.levels), _as_in_the_file(query, column, cell)))
    tidied = _tidied(query, query.let("unmatched", unmatched), labels)
    key = _key(query, tidied, [*labels, *column.missing])

    missing_keys = MISSING_ANYWHERE | {"na"} | set(map(label_key, column.missing))
    other_labels = [(label, code_of[label]) for label in labels[len(column.levels) :]]
    without_level = case(
        (key.is_in(sorted(missing_keys)), gap_code),
        otherwise=switch(tidied, other_labels, otherwise=new_code),
    )
    levels = [(level, code_of[level]) for level in column.levels]
    if column.exact:
        respelt = switch(tidied, levels, otherwise=without_level)
    else:
        keys = [(key, code_of[level]) for key, level in _levels_by_key(column.levels).items()]
        respelt = switch(key, keys, otherwise=without_level)
    exact = switch(text, levels, otherwise=gap_code)
    code = query.let("code", case((tidied.is_null(), exact), otherwise=respelt))

    patterns = _patterns_of_rare_forms([*labels, *column.missing], [*missing_keys, *FLAGS])
    has_rare_form = any_of([query.dialect.matches(tidied, pattern) for pattern in patterns])
    is_doubtful = code.equals(new_code) & has_rare_form
    return Labels(code, coalesce(tidied, text), flag(is_doubtful, BEYOND_SQL, column.name, tidied))


def _levels_by_key(levels: list[str]) -> dict[str, str]:
    """Index the levels by their keys, and by the other spellings that `predict` accepts."""
    by_key = {label_key(level): level for level in levels}
    without_zeros = {key.lstrip("0") or "0" for key in by_key if key.isdigit()}
    for spelling in sorted((FLAGS | without_zeros) - by_key.keys()):
        if level := find_label(spelling, levels):
            by_key[spelling] = level
    return by_key


def _as_in_the_file(query: Query, column: Column, cell: Formula) -> Formula:
    """Undo what typing did to a cell: 1.50 became 1.5, 7 became 7.00, and yes became true."""
    dialect = query.dialect
    text = cell.cast("TEXT")
    digits = dialect.stored_digits(cell)
    number = switch(dialect.stored_number(cell), _levels_by_value(column.levels), otherwise=digits)
    branches = [(dialect.is_stored_number(cell), number)]
    words = [
        (boolean, level)
        for boolean, spellings in WORDS_OF_BOOLEANS.items()
        for level in column.levels
        if level.lower() in spellings
    ]
    if words:
        is_boolean = dialect.type_of(cell).equals(dialect.boolean_type)
        branches.append((is_boolean, switch(text, words, otherwise=text)))
    return case(*branches, otherwise=text)


def _levels_by_value(levels: list[str]) -> list[tuple[float, str]]:
    """List the levels such as 1.50, which are the only unusual spelling of their number."""
    spellings = defaultdict(list)
    values = pd.to_numeric(pd.Series(levels, dtype=object), errors="coerce").astype(float)
    for value, level in zip(values.tolist(), levels, strict=True):
        if abs(value) < 2**53:  # A float holds every whole number up to here. NaN fails too.
            spellings[value].append(level)
    return [
        (value, level)
        for value, (level, *others) in spellings.items()
        if not others and level != str(value).removesuffix(".0")
    ]


def _tidied(query: Query, text: Formula, labels: list[str]) -> Formula:
    """Do what `tidy` does: join letters with their accents, and remove needless spaces."""
    decomposed = {unicodedata.normalize("NFD", letter): letter for letter in _letters_of(labels)}
    accents = [(parts, letter) for parts, letter in decomposed.items() if len(parts) > 1]
    accents.sort(key=lambda change: -len(change[0]))
    single_spaces = [(" ", f" {PLACEHOLDER}"), (f"{PLACEHOLDER} ", ""), (PLACEHOLDER, "")]
    changes = [*_spaces_and_invisibles(), *accents, *single_spaces]
    return query.let("label", query.let_replaced("label", text, changes).trim(" "))


@cache
def _spaces_and_invisibles() -> list[tuple[str, str]]:
    """Ask `tidy` which characters it removes, and which it turns into a space."""
    changes = []
    for character in map(chr, range(LAST_COMMON_CHARACTER + 1)):
        if character.isspace() or unicodedata.category(character) == "Cf":
            tidied = tidy(f"a{character}a")[1:-1]
            if tidied != character:
                changes.append((character, tidied))
    return changes


def _key(query: Query, tidied: Formula, labels: list[str]) -> Formula:
    """Do what `label_key` does, as far as it matters for these labels."""
    dialect = query.dialect
    folded = {letter: label_key(letter) for letter in [*_letters_of(labels), *COMMON_VARIANTS]}
    changes = [(old, new) for old, new in folded.items() if old != new]
    key = query.let("key", query.let_replaced("key", tidied, changes).lower())

    before_zeros = key.trim("0", "TRAILING")
    whole_part = before_zeros.without_last(1)
    is_whole_number = (
        dialect.matches(before_zeros, "*[0-9][.,]")
        & ~dialect.matches(whole_part.trim("-", "LEADING"), "*[^0-9]*")
        & ~(key.length() - before_zeros.length()).is_in([0, len("000")])
    )
    has_full_stop = dialect.matches(key, "*[0-9a-z_][.]") | dialect.matches(key, "*[^ -~][.]")
    shortened = case(
        (is_whole_number, whole_part), (has_full_stop, key.without_last(1)), otherwise=key
    )
    return query.let("key", shortened)


def _patterns_of_rare_forms(labels: list[str], other_keys: list[str]) -> list[str]:
    """Describe the cells that may spell a label in a way that the query does not undo.

    Such a cell has a character that is made only of parts which the labels have too, as the
    ligature of f and i is. Or it has two accents together, which `predict` would put in order.
    """
    keys = "".join([*map(label_key, labels), *other_keys, "0123456789.,-"])
    parts = set(unicodedata.normalize("NFD", keys))
    suspects = {part for part in parts if not part.isascii()}
    suspects.update(variant for variant, its_parts in _variants() if its_parts <= parts)
    suspects -= {*_letters_of(labels), *COMMON_VARIANTS}
    patterns = [f"*{_one_of(suspects)}*"]
    if accents := {letter for letter in _letters_of(labels) if unicodedata.combining(letter)}:
        patterns.append(f"*{_one_of(accents) * 2}*")
    return patterns


@cache
def _variants() -> list[tuple[str, set[str]]]:
    """List the characters outside ASCII that a key spells in another way, each with its parts."""
    variants = []
    for character in map(chr, range(128, LAST_CHARACTER_WITH_VARIANTS + 1)):
        if unicodedata.normalize("NFKD", character).casefold() != character and tidy(character):
            variants.append((character, set(unicodedata.normalize("NFD", label_key(character)))))
    return variants


def _one_of(characters: set[str]) -> str:
    """Write a pattern such as [a-dx] for characters outside ASCII, which need no escaping."""
    ranges = []
    for _, pairs in groupby(enumerate(sorted(characters)), lambda pair: ord(pair[1]) - pair[0]):
        first, *later = (character for _, character in pairs)
        ranges.append(f"{first}-{later[-1]}" if later else first)
    return f"[{''.join(ranges)}]"


def _letters_of(labels: Iterable[str]) -> list[str]:
    """List the labels' characters outside ASCII, in upper and in lower case."""
    text = "".join(labels)
    letters = {*text, *text.upper(), *text.lower(), *label_key(text)}
    return sorted(letter for letter in letters if not letter.isascii())
