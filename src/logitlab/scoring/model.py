"""The fitted model: everything that prediction needs, stored as `model.json`."""

from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, ValidationError, model_validator

from logitlab.arrays import Floats, Ints
from logitlab.errors import UserError
from logitlab.features.recipe import Recipe
from logitlab.files import read_json, write_json
from logitlab.model.products import logits
from logitlab.model.strategies import Strategy, strategy_for
from logitlab.table.schema import Record, Schema
from logitlab.table.table import Table

FORMAT_VERSION = 2


class Model(Record):
    format_version: int = FORMAT_VERSION
    data: Schema
    recipe: Recipe
    strategy: str
    coefficients: list[list[float]]  # for each logit, the intercept and then the terms
    threshold: Annotated[float, Field(ge=0, le=1)] = 0.5
    status: str
    class_counts: list[float]  # in training

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        widths, known = set(map(len, self.coefficients)), {c.name for c in self.data.columns}
        terms = self.recipe.terms
        if len(self.coefficients) != self.classifier.logits or widths != {1 + len(terms)}:
            raise ValueError("the coefficients do not match the classes and terms")
        if not known.issuperset(name for term in terms for name in term.columns):
            raise ValueError("a term has no column")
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
        with_profiles: bool = True,
    ) -> Self:
        """Build the model of a fit to `table`. The coefficients are in the user's units.

        A fold's model is never tested for drift, so it saves time with `with_profiles=False`.
        """
        columns = []
        for column in table.schema.columns:
            kept = set(recipe.levels(column.name) or [])
            levels = [level for level in column.levels if level in kept]
            columns.append(column.model_copy(update={"levels": levels}))
        return cls(
            data=table.schema.model_copy(update={"columns": columns}),
            recipe=recipe,
            strategy=strategy,
            coefficients=coefficients.tolist(),
            status=status,
            class_counts=class_counts.tolist(),
        )

    @property
    def classifier(self) -> Strategy:
        return strategy_for(self.strategy, len(self.data.classes))

    def log_probabilities(self, features: pd.DataFrame) -> Floats:
        """(classes, rows)"""
        with np.errstate(over="ignore", invalid="ignore"):
            z = logits(self.recipe.matrix(features), np.array(self.coefficients))
        return self.classifier.log_probabilities(np.nan_to_num(z).clip(-1e300, 1e300))

    def save(self, path: Path) -> None:
        write_json(path, self.model_dump())

    @classmethod
    def load(cls, path: Path) -> "Model":
        try:
            content: Any = read_json(path)
            if (version := content["format_version"]) <= FORMAT_VERSION:
                if version == 1:
                    content["recipe"] = content.pop("encoding")
                return cls.model_validate(content)
        except ValidationError as error:
            first = error.errors()[0]
            reason = f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip()
            raise UserError(f"{path} is damaged ({reason}). Restore it, or train again.") from None
        except (ValueError, LookupError, TypeError):
            raise UserError(f"{path} is damaged, or is not a logitlab model.") from None
        raise UserError(
            f"{path} has format version {version}, and this logitlab reads up to "
            f"{FORMAT_VERSION}. Use a newer logitlab."
        )


def decide(probabilities: Floats, threshold: float | Floats) -> Ints:
    """The event from the threshold up; of several classes, the likeliest."""
    if len(probabilities) == 2:
        return (probabilities[1] >= threshold).astype(int)
    return probabilities.argmax(axis=0)
