"""The type and range of every setting. The values, defaults included, are all in `conf/`."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from logitlab.errors import UserError, suggestion


def _as_text(value: object) -> object:
    """YAML and Hydra turn a label such as 1 or true into a number or a boolean."""
    return str(value).lower() if isinstance(value, bool | int | float) else value


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str | int | float) else value


def _as_pairs(value: object) -> object:
    """A list of "column=level" serves for a name that Hydra cannot take as a key."""
    if isinstance(value, list | None):
        return dict(str(pair).partition("=")[::2] for pair in value or [])
    return value


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[list[Text], BeforeValidator(_as_list)]
Pairs = Annotated[dict[Text, Text], BeforeValidator(_as_pairs)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(gt=0, lt=1)]
Count = Annotated[int, Field(ge=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Any) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise UserError("\n".join(map(_explain, error.errors()))) from None

    def only(self, keys: Iterable[str]) -> Self:
        """A copy with nothing but these dotted keys, so that reading any other one fails."""
        wanted: dict[str, list[str]] = {}
        for key in keys:
            head, _, rest = key.partition(".")
            wanted.setdefault(head, []).append(rest)
        values = {
            head: getattr(self, head) if "" in rests else getattr(self, head).only(rests)
            for head, rests in wanted.items()
        }
        return self.model_construct(**values)


class DataSettings(Section):
    path: Text
    target: Text
    positive: Text | None
    features: Texts | None
    exclude: Texts
    categorical: Texts
    numeric: Texts
    text: Texts
    pixels: bool | None
    reference: Pairs
    missing: Texts
    weight: Text | None
    group: Text | None
    time: Text | None
    decimal: Literal["point", "comma"] | None
    dayfirst: bool | None
    encoding: Text | None
    sheet: Text | None
    image_size: Annotated[int, Field(ge=1, le=128)]


class FeatureSettings(Section):
    missing: Literal["impute", "drop"]
    splines: Texts
    knots: Annotated[int, Field(ge=3, le=7)]
    interactions: Texts
    min_level_rows: Count
    max_words: Count


class OptimizerSettings(Section):
    name: str
    lr: Positive | None
    epochs: Count
    tolerance: Share
    batch_size: Count | None
    momentum: Annotated[float, Field(ge=0, lt=1)]
    schedule: Literal["constant", "linear", "cosine", "exponential"]
    patience: Count | None


class PenaltySettings(Section):
    name: Literal["auto", "none", "ridge", "lasso", "elasticnet", "firth"]
    strength: Annotated[float, Field(ge=0)] | None
    l1_ratio: Annotated[float, Field(ge=0, le=1)]


class StrategySettings(Section):
    name: Literal["softmax", "ovr", "ovo"]


class ValidationSettings(Section):
    name: Literal["cv", "holdout", "bootstrap", "none"]
    folds: Annotated[int, Field(ge=2)]
    repeats: Count | None
    share: Share
    resamples: Count


class InferenceSettings(Section):
    errors: Literal["auto", "model", "robust", "clustered"]
    intervals: Literal["auto", "profile", "wald"]


class DecisionSettings(Section):
    threshold: Share
    costs: Annotated[list[Positive], Field(min_length=2, max_length=2)] | None
    recall: Annotated[float, Field(gt=0, le=1)] | None
    precision: Annotated[float, Field(gt=0, le=1)] | None


class CheckSettings(Section):
    accept: Texts
    r2: Share | None


class ComputeSettings(Section):
    name: Literal["memory", "dask"]
    address: str | None
    workers: Count | None
    memory_limit: Text | None
    sample_rows: Annotated[int, Field(ge=100)]
    seed: Annotated[int, Field(ge=0)]


class TrackingSettings(Section):
    enabled: bool
    experiment: Annotated[Text, Field(min_length=1)]


class Settings(Section):
    data: DataSettings
    features: FeatureSettings
    optimizer: OptimizerSettings
    penalty: PenaltySettings
    strategy: StrategySettings
    validation: ValidationSettings
    compute: ComputeSettings
    inference: InferenceSettings
    decision: DecisionSettings
    checks: CheckSettings
    tracking: TrackingSettings
    seed: Annotated[int, Field(ge=0)]

    def flat(self) -> dict[str, Any]:
        """Dotted keys, spelt as in an override: `optimizer`, `optimizer.lr`, `seed`."""
        flat = {}
        for head, section in self:
            for key, value in section if isinstance(section, Section) else [("name", section)]:
                flat[head if key == "name" else f"{head}.{key}"] = value
        return flat


def _explain(problem: Any) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return no_such_setting(key)
    if problem["type"] == "missing" or problem["input"] is None:
        return f"The setting {key} needs a value. Give it one in conf/ or as {key}=VALUE."
    return f"The setting {key} cannot be {problem['input']!r}. {problem['msg']}."


def no_such_setting(key: str) -> str:
    return f"There is no setting {key}. {suggestion(key, setting_keys())}"


def setting_keys() -> list[str]:
    keys = []
    for head, field in Settings.model_fields.items():
        inner = getattr(field.annotation, "model_fields", ["name"])
        keys += [head if key == "name" else f"{head}.{key}" for key in inner]
    return keys
