"""Decide each column's type from its cells, and write down every decision."""

import re
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from logitlab.config import DataSettings
from logitlab.errors import UserError, counted, listing, quoted, suggestion
from logitlab.io.blanks import MISSING_AMONG_NUMBERS, MISSING_ANYWHERE
from logitlab.io.names import tidy
from logitlab.io.raw_table import Decimal, RawTable
from logitlab.table import identifiers
from logitlab.table.date_formats import infer_date_format
from logitlab.table.dates import look_like_dates
from logitlab.table.labels import (
    as_text,
    by_label,
    in_order,
    label_key,
    spellings,
)
from logitlab.table.number_formats import file_decimal, infer_number_format
from logitlab.table.numbers import NumberFormat, Numbers, parse_numbers
from logitlab.table.read_log import ReadLog
from logitlab.table.roles import read_weights
from logitlab.table.schema import Column, Schema

MOST_LEVELS = 1000
LOOK = 5000  # rows, spread over the file, on which words are told from dates and prose
_PIXEL = re.compile(r"(pixel|pix|px)[ _]?\d+(_\d+)?|\d+x\d+", re.IGNORECASE)


def infer_schema(cells: RawTable, data: DataSettings, read_log: ReadLog) -> Schema:
    """Decide each column's type and format, and note every decision in `read_log`."""
    return _Guesser(cells, data, read_log).schema()


@dataclass
class _Guesser:
    cells: RawTable
    data: DataSettings  # with names spelt as in the file
    read_log: ReadLog

    @cached_property
    def candidates(self) -> list[str]:
        data = self.data
        roles = {data.target, data.weight, data.group, *data.exclude}
        if not data.features:
            roles.add(data.time)
        return [name for name in data.features or self.cells.frame if name not in roles]

    @cached_property
    def pixels(self) -> bool:
        named = sum(bool(_PIXEL.fullmatch(name)) for name in self.candidates)
        return named >= 16 if self.data.pixels is None else self.data.pixels

    @cached_property
    def decimal(self) -> Decimal | None:
        return file_decimal(self.cells)

    @property
    def alone(self) -> bool:
        """The only candidate gets the benefit of the doubt."""
        return len(self.candidates) == 1

    def schema(self) -> Schema:
        data = self.data
        guesses = {name: self._column(name) for name in self.candidates}
        columns = [
            guess.model_copy(update={"missing": data.missing_in.get(name, [])})
            for name, guess in guesses.items()
            if isinstance(guess, Column)
        ]
        self.read_log.set_aside = {n: why for n, why in guesses.items() if isinstance(why, str)}
        self._report(columns)
        if not columns:
            why = listing(f'"{name}" is {why}' for name, why in self.read_log.set_aside.items())
            raise UserError(f"{self.cells.source} has no column to predict from. {why}")
        classes, others = self._classes()
        return Schema(
            target=data.target,
            classes=classes,
            others=others,
            columns=columns,
            missing=data.missing,
            weight=data.weight,
            group=data.group,
            target_missing=data.missing_in.get(data.target, []),
        )

    def _column(self, name: str) -> Column | str:
        """The column's type, or what it is instead of a predictor."""
        cells, data = self.cells.frame[name], self.data
        if name in data.text:
            return Column(name=name, kind="text")
        if name in data.categorical or name in data.reference:
            return self._category(name)
        asked = name in (data.features or []) or name in data.numeric
        some = as_text(cells.iloc[:: max(1, len(cells) // LOOK)]).str.strip()
        some = some[~some.str.lower().isin(MISSING_AMONG_NUMBERS)]
        if name in data.numeric or not len(some) or some.str.contains(r"\d").mean() >= 0.5:
            written = infer_number_format(cells, self.decimal, bool(self.cells.decimal))
            numbers = parse_numbers(cells, written, [*data.missing, *data.missing_in.get(name, [])])
            padded = not self.pixels and some.str.fullmatch(r"0\d+").any()
            if name in data.numeric or (not padded and self._mostly_numbers(cells, numbers)):
                return self._number(name, numbers, written, asked)
        if len(some) and look_like_dates(some).mean() >= 0.9:
            if not asked:
                return "a date"
            return Column(name=name, kind="date", **asdict(infer_date_format(cells, data.dayfirst)))
        words, varied = some.str.count(r"\S+").mean(), some.nunique() > min(len(some) / 2, 50)
        if varied and words >= (1.5 if self.alone else 5) and not identifiers.is_personal(name):
            return Column(name=name, kind="text")
        if not asked and identifiers.is_identifier(name, self.cells.frame, data.target):
            return identifiers.IDENTIFIER
        return self._category(name)

    @staticmethod
    def _mostly_numbers(cells: pd.Series, numbers: Numbers) -> bool:
        """A few words among many different numbers do not make a category; 0, 1, 2, "3+" do."""
        count, strays = np.isfinite(numbers.values).sum(), numbers.stray.sum()
        if count >= 19 * strays:
            return bool(count) or not cells.astype(str).str.contains("[A-Za-z]").any()
        varied = pd.Series(numbers.values).nunique() > 10
        return bool(count >= strays and varied and cells[numbers.stray].nunique() <= 10)

    def _number(
        self, name: str, numbers: Numbers, written: NumberFormat, asked: bool
    ) -> Column | str:
        values = numbers.values[np.isfinite(numbers.values)]
        if not len(values):
            return "empty"
        if self.pixels:
            return Column(name=name, kind="pixel", **asdict(written))
        if values.min() == values.max() and not numbers.stray.any():
            # A tick box: one value, or nothing.
            return "constant" if len(values) >= 0.95 * len(numbers.values) else self._category(name)
        if not asked and (values == values.round()).all():
            if identifiers.counts_rows(name, values) and not self.alone:
                return identifiers.ROW_NUMBER
            if identifiers.is_code(name, values):
                is_id = identifiers.is_identifier(name, self.cells.frame, self.data.target)
                return identifiers.IDENTIFIER if is_id else self._category(name)
        written = replace(written, is_flag=bool(np.isin(values, (0, 1)).all()))
        how = [
            self._example(name, numbers, written),
            f'"{written.unit}" is taken for a unit' if written.unit else "",
        ]
        if any(how):
            message = f'In column "{name}", {" and ".join(filter(None, how))}.'
            self.read_log.note("data_quality", [name], message)
        return Column(name=name, kind="number", **asdict(written))

    def _example(self, name: str, numbers: Numbers, written: NumberFormat) -> str:
        """Show how one cell was read, if the column's marks took a decision."""
        cells = self.cells.frame[name][:LOOK]
        if cells.dtype != "str":
            return ""
        has_mark = cells.str.contains("[.,]" if written.decimal == "comma" else ",").to_numpy()
        for row in np.flatnonzero(has_mark & np.isfinite(numbers.values[:LOOK]))[:1]:
            return f"{cells.iloc[row].strip()} is read as {numbers.values[row]:.15g}"
        return ""

    def _category(self, name: str) -> Column | str:
        if (distinct := self.cells.frame[name].nunique()) > MOST_LEVELS:
            raise UserError(
                f'{self.cells.source}: column "{name}" has {distinct:,} levels, and the limit is '
                f"{MOST_LEVELS:,}. Add it to data.exclude, data.text or data.group."
            )
        counts = self._labels(name, "data_quality")
        if not counts or (len(counts) == 1 and sum(counts.values()) == len(self.cells.frame)):
            return "constant" if counts else "empty"
        reference = self.data.reference.get(name)
        if reference is not None:
            reference = self._spelt_as_in(counts, reference, f'Column "{name}" has no level')
        return Column(name=name, kind="category", levels=list(counts), reference=reference)

    def _labels(self, name: str, check: str) -> dict[str, int]:
        """The rows of each label, in order, under its commonest spelling."""
        found = by_label(spellings(self.cells.frame[name]))
        absent = MISSING_ANYWHERE | set(
            map(label_key, [*self.data.missing, *self.data.missing_in.get(name, [])])
        )
        if "na" in found and self._na_means_missing(set(found) - absent - {"na"}, check):
            absent = absent | {"na"}
        elif "na" in found and "na" not in absent:
            message = f'In column "{name}", NA is a level. If it means missing, add it to '
            self.read_log.note(check, [name], message + "data.missing.")
        counts = {}
        for key, written in found.items():
            label = tidy(next(iter(written)))
            label = label_key(label) if re.fullmatch(r"-?\d+", label_key(label)) else label
            if key not in absent:
                counts[label] = sum(written.values())
            if key not in absent and len(written) > 1:
                merged = listing(f'"{text}" ({count})' for text, count in written.items())
                message = f'In column "{name}", {merged} are merged as "{label}".'
                self.read_log.note(check, [name], message, spellings=written)
        return {label: counts[label] for label in in_order(counts)}

    def _na_means_missing(self, others: set[str], check: str) -> bool:
        """Beside EU and APAC it is a region. In a file that R wrote, it is a gap."""
        paired = {"yes", "no", "true", "false", "male", "female"}
        if others and all(re.fullmatch("[a-z]{2,5}", key) and key not in paired for key in others):
            spelt = self.cells.frame.select_dtypes("str").head(LOOK).stack()
            if all(key.upper() in set(spelt) for key in others):
                return False
        text = (cells for _, cells in self.cells.frame.select_dtypes("str").items())
        among_numbers = any(
            (cells == "NA").any() and cells[:LOOK].str.fullmatch(r"[-\d.,e]+|NA").all()
            for cells in text
        )
        return among_numbers or len(others) <= 2 or check == "target"

    def _classes(self) -> tuple[list[str], list[str]]:
        counts, event = self._labels(self.data.target, "target"), self.data.positive
        if event is not None:
            event = self._spelt_as_in(counts, event, f'Column "{self.data.target}" has no class')
        elif len(counts) == 2:
            usual = [label for label in counts if label_key(label) in ("1", "true", "yes")]
            event = usual[0] if usual else min(reversed(counts), key=self._weight_of)
        rest = [label for label in counts if label != event]
        if event is None:
            return rest, []
        return ([f"not {event}", event], rest) if len(rest) > 1 else ([*rest, event], [])

    def _weight_of(self, label: str) -> float:
        frame, weight = self.cells.frame, self.data.weight
        written = by_label(spellings(frame[self.data.target]))[label_key(label)]
        if not weight:
            return sum(written.values())
        has_label = as_text(frame[self.data.target]).isin(written).to_numpy()
        return float(read_weights(self.cells, weight)[has_label].sum())

    def _spelt_as_in(self, labels: dict[str, int], label: str, complaint: str) -> str:
        by_key = {label_key(known): known for known in labels}
        if label_key(label) not in by_key:
            hint = suggestion(label, list(labels))
            raise UserError(f'{self.cells.source}: {complaint} "{label}". {hint}')
        return by_key[label_key(label)]

    def _report(self, columns: list[Column]) -> None:
        aside = self.read_log.set_aside
        for why in dict.fromkeys(aside.values()):
            names = [name for name in aside if aside[name] == why]
            self.read_log.note("data_quality", names, f"Set aside as {why}: {quoted(names)}.")
        given = {*self.data.categorical, *self.data.text}
        for kind, words in ("category", "categories"), ("text", "free text"):
            if names := [c.name for c in columns if c.kind == kind and c.name not in given]:
                self.read_log.note("data_quality", names, f"Taken for {words}: {quoted(names)}.")
        if self.pixels and self.data.pixels is None:
            pixels = counted(sum(column.kind == "pixel" for column in columns), "column")
            self.read_log.note("data_quality", [], f"Taken for pixels, on one scale: {pixels}.")
