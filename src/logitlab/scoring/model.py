"""The fitted model holds everything that prediction needs, and is stored as `model.json`.

A file of an earlier format is rewritten in memory to the present one.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, ValidationError, model_validator
from pydantic_core import to_json

from logitlab.arrays import Floats, Matrix
from logitlab.data.schema import Record, Schema
from logitlab.data.table import Table
from logitlab.errors import UserError
from logitlab.features.flags import TrainingRange
from logitlab.features.recipe import Recipe
from logitlab.features.steps.imputation import Imputation
from logitlab.features.steps.offset import Offset
from logitlab.features.stored import are_distinct, require
from logitlab.files import fingerprint, read_json, write_text
from logitlab.model.losses import logits
from logitlab.model.offsets import null_intercept
from logitlab.model.strategies import Strategy, strategy_for
from logitlab.scoring.points import PointScale
from logitlab.scoring.profiles import Profile, ScoreProfile, check_profiles, learn_profiles

DEFAULT_THRESHOLD = 0.5  # the likelier class, until the decision settings are applied
# An absurd cell can make a logit infinite. Two logits within this limit have a finite difference.
LARGEST_LOGIT = 1e300
# Users may edit the threshold, so the checksum does not cover it.
OUTSIDE_CHECKSUM = ("threshold", "checksum")

OFFSET_DECIMALS = 9  # of the sums that are stored with an offset; processors differ in later ones

FORMAT_VERSION = 3
RECORDED_SCORES = ("roc_auc", "log_loss", "brier", "calibration_slope", "calibration_intercept")
RECORDED_DECIMALS = 4  # Later ones are far within a score's error.

NO_ABSOLUTE_RISK = (
    "This model was fitted with data.matched, so it compares people within a set and knows no "
    "absolute risk. It has no probabilities to predict, serve, export, evaluate, recalibrate or "
    "promote. Its results are in odds_ratios.csv and coefficients.csv."
)

Json = dict[str, Any]


class TrainingRecord(Record):
    """This is how the model did when it was trained. Later scores are set beside it."""

    scores: dict[str, float]  # with the ends of their intervals, by their keys in metrics.json
    in_sample: bool  # the run had no validation
    by: list[str]  # the columns of `evaluation.by`

    @classmethod
    def of(cls, metrics: dict[str, float], in_sample: bool, by: list[str]) -> Self:
        keys = [name + end for name in RECORDED_SCORES for end in ("", "_low", "_high")]
        scores = {
            key: round(float(metrics[key]), RECORDED_DECIMALS) + 0.0  # This turns -0.0 into 0.0.
            for key in keys
            if np.isfinite(metrics.get(key, np.nan))
        }
        return cls(scores=scores, in_sample=in_sample, by=by)


class Model(Record):
    """A frozen model: how to read the columns, how to make terms, and the terms' coefficients."""

    format_version: Annotated[int, Field(ge=FORMAT_VERSION, le=FORMAT_VERSION)]
    data: Schema
    recipe: Recipe
    strategy: str
    coefficients: list[list[float]]  # for each logit, the intercept and then the terms
    threshold: Annotated[float, Field(ge=0, le=1)]
    status: str  # how the fit ended
    class_counts: list[Annotated[float, Field(ge=0)]]  # in the training rows
    profiles: dict[str, Profile]  # by column; the model of a fold has none
    # These are the training means of the recipe's `all_terms`. Earlier files do not have them.
    term_means: list[float] | None = Field(default=None, exclude_if=lambda means: means is None)
    # With aliased terms, these coefficients of `all_terms` give the same scores, and fair reasons.
    shared_coefficients: list[list[float]] | None = Field(
        default=None, exclude_if=lambda coefficients: coefficients is None
    )
    # Drift in the score is measured against this. Earlier files do not have it.
    score_profile: ScoreProfile | None = Field(default=None, exclude_if=lambda given: given is None)
    scorecard: PointScale | None = Field(default=None, exclude_if=lambda scale: scale is None)
    # A recalibration keeps the record of the model that it was made from. Earlier files have none.
    training: TrainingRecord | None = Field(default=None, exclude_if=lambda given: given is None)
    # With this intercept, the offset alone is the baseline that the predictors have to beat.
    null_intercept: float | None = Field(default=None, exclude_if=lambda given: given is None)

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        classes = self.data.classes
        require(len(classes) >= 2 and are_distinct(classes), "it needs two classes or more")
        require(len(self.class_counts) == len(classes), "each class needs one count")
        require(sum(self.class_counts) > 0, "the class counts are all zero")
        names = [column.name for column in self.data.columns]
        require(are_distinct(names), "a column is listed twice")
        self.recipe.check(self.data)
        lengths = [len(logit) for logit in self.coefficients]
        expected_lengths = [1 + len(self.recipe.terms)] * self.classifier.logits
        require(lengths == expected_lengths, "the coefficients do not match the classes and terms")
        if self.term_means is not None:
            require(len(self.term_means) == len(self.recipe.all_terms), "each term needs one mean")
        if self.shared_coefficients is not None:
            lengths = [len(logit) for logit in self.shared_coefficients]
            expected_lengths = [len(self.recipe.all_terms)] * self.classifier.logits
            require(lengths == expected_lengths, "the shared coefficients do not match the terms")
        if self.score_profile:
            profile = self.score_profile.profile
            bins = profile.spread.bin_count if profile.spread else len(classes)
            require(len(profile.shares) == bins, "the score's profile needs one share for each bin")
        return self

    @classmethod
    def from_fit(
        cls,
        table: Table,
        recipe: Recipe,
        *,
        strategy: str,
        coefficients: Floats,
        status: str,
        class_counts: Floats,
        scorecard: PointScale | None = None,
        with_profiles: bool = True,
    ) -> Self:
        """Build the model of a fit to `table`. The coefficients are in the user's units.

        A fold's model is never saved, reported or tested for drift, so it can save time with
        `with_profiles=False`. It then also goes without the checks of a stored form.
        """
        make = cls if with_profiles else cls.model_construct
        return make(
            format_version=FORMAT_VERSION,
            data=_without_rare_values(table.schema, recipe),
            recipe=recipe,
            strategy=strategy,
            coefficients=coefficients.tolist(),
            threshold=DEFAULT_THRESHOLD,
            status=status,
            class_counts=class_counts.tolist(),
            profiles=learn_profiles(table, recipe) if with_profiles else {},
            scorecard=scorecard,
        )

    def with_offset(self, table: Table) -> Self:
        """Add the training table's offset, if it has one, as a last term with the coefficient 1."""
        if table.schema.offset is None or table.offset is None:
            return self
        name = table.schema.offset.name
        alone = table.schema.model_copy(update={"columns": [table.schema.offset]})
        profiles = learn_profiles(replace(table, schema=alone), self.recipe)
        spread = profiles[name].spread
        assert spread
        steps = [
            *self.recipe.steps,
            Imputation(column=name, fill=spread.median, regression=None),
            Offset(column=name, range=TrainingRange(low=spread.low, high=spread.high)),
        ]
        data = self.data.with_offset_as_column()
        changes: Json = {
            "data": data,
            "recipe": self.recipe.with_steps(steps, data),
            "coefficients": [[*logit, 1.0] for logit in self.coefficients],
            "profiles": self.profiles | profiles,
        }
        if self.term_means is not None:
            mean = round(float(np.average(table.offset, weights=table.weight)), OFFSET_DECIMALS)
            changes["term_means"] = [*self.term_means, mean + 0.0]
        if self.shared_coefficients:
            changes["shared_coefficients"] = [[*logit, 1.0] for logit in self.shared_coefficients]
        return self.model_copy(update=changes).with_baseline_of(table)

    def with_baseline_of(self, table: Table) -> Self:
        """Fit the baseline of an offset. If that is the only column, the classes' shares serve."""
        if table.offset is None or len(self.data.columns) == 1:
            return self
        intercept = null_intercept(table.y, table.weight, table.offset)
        return self.model_copy(update={"null_intercept": round(intercept, OFFSET_DECIMALS) + 0.0})

    @property
    def classifier(self) -> Strategy:
        """The strategy that turns this model's logits into probabilities."""
        return strategy_for(self.strategy, len(self.data.classes))

    def log_probabilities(self, features: pd.DataFrame) -> Floats:
        """Return the logarithm of each class's probability, shaped (classes, rows)."""
        with np.errstate(over="ignore", invalid="ignore"):
            return self.log_probabilities_of_matrix(self.recipe.matrix(features))

    def log_probabilities_of_matrix(self, X: Matrix) -> Floats:
        """Return the same for rows that this model's recipe has already encoded."""
        with np.errstate(over="ignore", invalid="ignore"):
            z = logits(X, np.array(self.coefficients))
        z = np.nan_to_num(z).clip(-LARGEST_LOGIT, LARGEST_LOGIT)
        return self.classifier.log_probabilities(z)

    def save(self, path: Path) -> None:
        content = self.model_dump()
        # With an indent, Python's own encoder is slow on a model of thousands of columns.
        text = to_json(content | {"checksum": checksum_of(content)}, indent=2).decode()
        write_text(path, f"{text}\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a model that is to score rows, which one of a matched study cannot."""
        model = cls.read(path)
        if model.data.matched:
            raise UserError(NO_ABSOLUTE_RISK)
        return model

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a model of this or an earlier format. A damaged file raises a UserError."""
        content, text = _read(path)
        try:
            model = cls.model_validate_json(text, strict=True)
            check_profiles(model.profiles, model.data, model.recipe)
        except ValidationError as error:
            raise _damaged(path, _first_problem(error)) from None
        except ValueError as error:
            raise _damaged(path, str(error)) from None
        _require_unchanged(path, content)
        return model


def _without_rare_values(schema: Schema, recipe: Recipe) -> Schema:
    """Return the schema with only the values that are levels, since a rare one may be private."""
    columns = []
    for column in schema.columns:
        if column.levels:
            kept = set(recipe.levels(column.name) or [])
            levels = [level for level in column.levels if level in kept]
            column = column.model_copy(update={"levels": levels})
        columns.append(column)
    return schema.model_copy(update={"columns": columns})


def checksum_of(content: Json) -> str:
    """Hash the values of a model. The file's layout does not count, and 1.0 is the same as 1."""
    covered = {key: value for key, value in content.items() if key not in OUTSIDE_CHECKSUM}
    return fingerprint(json.loads(json.dumps(covered), parse_int=float))


def _require_unchanged(path: Path, content: Json) -> None:
    """Refuse an edit that leaves a valid model, such as a changed number or a deleted key."""
    if content["format_version"] == 1:  # that format has no checksum
        return
    checksum = checksum_of(content)
    if content.get("checksum") != checksum:
        raise UserError(
            f"{path} is damaged or was edited: it does not match its checksum. Restore it, or "
            f'train again. If you meant the edit, set "checksum" in the file to "{checksum}".'
        )


def _read(path: Path) -> tuple[Json, str]:
    """Return the file's content as it is, and the model's JSON in the present format."""
    try:
        content = read_json(path)
        version = content["format_version"]
        if version <= FORMAT_VERSION:
            fields = {key: value for key, value in content.items() if key != "checksum"}
            return content, json.dumps(migrated(fields))
    except (ValueError, LookupError, TypeError, RecursionError):
        raise UserError(
            f"{path} is damaged, or is not a logitlab model. Restore it, or train again."
        ) from None
    raise UserError(
        f"{path} has format version {version}, and this logitlab reads up to "
        f"{FORMAT_VERSION}. Use a newer logitlab."
    )


def _first_problem(error: ValidationError) -> str:
    """Say where in the file the first problem is, and what it is."""
    problem = error.errors()[0]
    place = ".".join(str(key) for key in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message


def _damaged(path: Path, problem: str) -> UserError:
    return UserError(f"{path} is damaged ({problem}). Restore it, or train again.")


# A migration only moves values. The result is then checked like any other model, so a damaged
# file may raise a LookupError or a TypeError here, or fail that check.


def migrated(content: Json) -> Json:
    """Return the content of a model in the present format."""
    if content["format_version"] == 1:
        content = _from_version_1(content)
    if content["format_version"] == 2:
        # Version 3 only adds fields, and their defaults say what version 2 did.
        content = content | {"format_version": 3}
    return content


def _from_version_1(content: Json) -> Json:
    """Version 1 had one encoder for each column, which held its steps and its profile."""
    model = {**content}
    encoding = model.pop("encoding")
    encoders = encoding["encoders"]
    by_column = {
        encoder["column"]: encoder
        for encoder in encoders
        if encoder["kind"] in ("number", "category")
    }
    steps = [step for encoder in encoders for step in _steps_of(encoder)]
    for first, second in encoding["interactions"]:
        factors = {"first": _factor_of(by_column[first]), "second": _factor_of(by_column[second])}
        steps.append({"kind": "interaction", **factors})
    return model | {
        "format_version": 2,
        "data": _with_training_quantiles(model["data"], encoders),
        "recipe": {"steps": steps, "dropped": encoding["dropped"], "sparse_levels": False},
        "profiles": {name: _profile_of(encoder) for name, encoder in by_column.items()},
    }


def _with_training_quantiles(schema: Json, encoders: list[Json]) -> Json:
    """Version 1 stored no decimal mark, so the training values must show how to read 1,048."""
    quantiles = {}
    for encoder in encoders:
        if encoder["kind"] == "number":
            quantiles[encoder["column"]] = [encoder["low"], *encoder["edges"], encoder["high"]]
        elif encoder["kind"] == "pixels":  # They share one range, and have no deciles.
            low, high = encoder["low"], encoder["high"]
            quantiles |= {name: [low, low, high] for name in encoder["columns"]}
    columns = []
    for column in schema["columns"]:
        if column["kind"] in ("number", "pixel"):
            column = column | {"training_quantiles": quantiles[column["name"]]}
        columns.append(column)
    return schema | {"columns": columns}


def _steps_of(encoder: Json) -> list[Json]:
    if encoder["kind"] == "number":
        column = encoder["column"]
        steps = [
            {"kind": "imputation", "column": column, "fill": encoder["fill"], "regression": None},
            {"kind": "number", "column": column, "range": _range_of(encoder)},
        ]
        if encoder["knots"] != []:
            steps.append({"kind": "spline", "column": column, "knots": encoder["knots"]})
        return steps
    if encoder["kind"] == "category":
        # The last share was that of the rows in no level. Only the profile needs it.
        shares = encoder["shares"][:-1]
        return [encoder | {"shares": shares, "regression": None, "averaged_levels": None}]
    if encoder["kind"] == "pixels":
        pixels = {key: encoder[key] for key in ("kind", "columns", "fills")}
        return [pixels | {"range": _range_of(encoder)}]
    return [encoder]


def _range_of(encoder: Json) -> Json:
    return {"low": encoder["low"], "high": encoder["high"]}


def _factor_of(encoder: Json) -> Json:
    column = encoder["column"]
    if encoder["kind"] == "number":
        return {"column": column, "terms": [column], "centre": encoder["fill"]}
    terms = [f"{column}={level}" for level in encoder["levels"][1:]]
    return {"column": column, "terms": terms, "centre": 0.0}


def _profile_of(encoder: Json) -> Json:
    spread = None
    if encoder["kind"] == "number":
        spread = _range_of(encoder) | {"median": encoder["fill"], "deciles": encoder["edges"]}
    return {"shares": encoder["shares"], "spread": spread}
