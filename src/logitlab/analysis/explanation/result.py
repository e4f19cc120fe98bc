"""The result of the explain stage: what the data say about each column."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import pandas as pd

from logitlab.data.schema import Record
from logitlab.files import read_json, write_json

# These are the columns of odds_ratios.csv, in their order.
CSV_COLUMNS = [
    "class",
    "term",
    "per",
    "odds_ratio",
    "low",
    "high",
    "p",
    "crude_odds_ratio",
    "crude_low",
    "crude_high",
    "crude_p",
    "risk_difference",
    "risk_difference_low",
    "risk_difference_high",
    "risk_ratio",
    "risk_ratio_low",
    "risk_ratio_high",
    "missing_information",
]
# `estimate` and `crude_estimate` are log odds ratios for one unit, whatever `per` is.
DETAIL_COLUMNS = [
    "column",  # the term's column, or "a:b" for a product
    "kind",  # the term's kind
    "note",  # why the row has no overall odds ratio, or how to read it; otherwise empty
    "estimate",
    "se",
    "crude_estimate",
    "crude_se",
    "risk_difference_se",
    "complete_odds_ratio",  # from the rows without a gap, if gaps were imputed
    "complete_low",
    "complete_high",
]
TEST_COLUMNS = ["test", "column", "method", "chi2", "df", "p"]
WITHIN_COLUMNS = ["class", "column", "term", "per", "given", "odds_ratio", "low", "high", "p"]
# These digits are more than the numbers can claim, and are the same on every processor.
DIGITS = 7


def portable(value: float) -> float | None:
    """Cut a number to the digits that are stored. NaN and infinity become None."""
    return float(f"{value:.{DIGITS}g}") if math.isfinite(value) else None


class JointTest(Record):
    """A joint test asks whether some terms are all zero, in every class."""

    method: str  # "likelihood ratio", "Wald" or "pooled Wald"
    chi2: float  # of an F test, F times `df`
    df: int
    p: float


class ConditionalOddsRatio(Record):
    """This is a column's odds ratio where its partner has one level or value."""

    label: str  # the class
    column: str
    term: str  # such as "male" or "race=white"
    per: float
    given: str  # such as "third=1". It also names any other value that is held fixed.
    odds_ratio: float | None  # A number is None if it is not valid, or too large for a float.
    low: float | None
    high: float | None
    p: float | None

    @property
    def upper_limit(self) -> float | None:
        """Return `high`, or infinity if it was too large to be stored."""
        return math.inf if self.high is None and self.low is not None else self.high


class InteractionEffect(Record):
    """An interaction has each column's odds ratios within the other, and a test of its products."""

    columns: list[str]
    odds_ratios: list[ConditionalOddsRatio]
    test: JointTest | None


class SplineCurve(Record):
    """A curve has one class's odds ratios against the reference value, with their 95% band."""

    label: str  # the class
    odds_ratio: list[float | None]
    low: list[float | None]
    high: list[float | None]


class SplineEffect(Record):
    """A spline has a curve for each class but the first, and two tests."""

    column: str
    knots: list[float]
    reference: float
    given: str  # the values at which the column's partners in interactions are held, or empty
    values: list[float]  # where the curves are given; a date is a number of days
    curves: list[SplineCurve]
    overall: JointTest | None
    non_linearity: JointTest | None


class ExplanationRecord(Record):
    """These are the parts of an explanation that are not tables."""

    estimator: str
    method: str
    notes: list[str]
    column_tests: dict[str, JointTest]
    interactions: list[InteractionEffect]
    splines: list[SplineEffect]
    complete_rows: int = 0


def no_effects() -> pd.DataFrame:
    return pd.DataFrame(columns=[*CSV_COLUMNS, *DETAIL_COLUMNS])


@dataclass(frozen=True)
class Explanation:
    """An explanation never comes from a shrunken fit. Without any fit, `effects` is empty."""

    table_one: pd.DataFrame
    method: str  # sentences on how the odds ratios were made, or why there are none
    estimator: str = ""  # "maximum likelihood" or "Firth"
    effects: pd.DataFrame = field(default_factory=no_effects)  # a row for each class and term
    notes: list[str] = field(default_factory=list)  # what is approximate or withheld, and why
    column_tests: dict[str, JointTest] = field(default_factory=dict)  # of all a column's terms
    interactions: list[InteractionEffect] = field(default_factory=list)
    splines: list[SplineEffect] = field(default_factory=list)
    complete_rows: int = 0  # the rows without a gap, if gaps were imputed

    @property
    def odds_ratios(self) -> pd.DataFrame:
        """Return the content of `odds_ratios.csv`."""
        return self.effects[CSV_COLUMNS]

    @property
    def tests(self) -> pd.DataFrame:
        """Return the content of `tests.csv`. A test that is not valid has empty cells."""
        named: list[tuple[str, str, JointTest | None]] = [
            *(("joint", column, test) for column, test in self.column_tests.items()),
            *(("non-linearity", spline.column, spline.non_linearity) for spline in self.splines),
            *(("interaction", ":".join(pair.columns), pair.test) for pair in self.interactions),
        ]
        lines = [
            {"test": kind, "column": column, "method": ""} | (test.model_dump() if test else {})
            for kind, column, test in named
        ]
        frame = pd.DataFrame(lines, columns=TEST_COLUMNS)
        return frame.astype({"chi2": float, "df": "Int64", "p": float})

    @property
    def odds_ratios_within(self) -> pd.DataFrame:
        """Return the content of `odds_ratios_within.csv`."""
        lines = [
            ratio.model_dump() | {"class": ratio.label, "high": ratio.upper_limit}
            for interaction in self.interactions
            for ratio in interaction.odds_ratios
        ]
        frame = pd.DataFrame(lines, columns=WITHIN_COLUMNS)
        return frame.astype(dict.fromkeys(["odds_ratio", "low", "high", "p"], float))

    def save(self, folder: Path) -> None:
        self.effects.to_parquet(folder / "effects.parquet")
        self.table_one.to_parquet(folder / "table_one.parquet")
        summary = ExplanationRecord(
            **{name: getattr(self, name) for name in ExplanationRecord.model_fields}
        )
        write_json(folder / "explanation.json", summary.model_dump())

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(
            effects=pd.read_parquet(folder / "effects.parquet"),
            table_one=pd.read_parquet(folder / "table_one.parquet"),
            **dict(ExplanationRecord(**read_json(folder / "explanation.json"))),
        )
