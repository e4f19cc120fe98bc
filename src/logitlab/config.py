"""This module gives the type and range of every setting. All values and defaults are in `conf/`."""

from collections.abc import Iterable
from functools import cache
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from logitlab.combinations import require_supported_combination
from logitlab.errors import UserError, suggestion

LARGEST_IMAGE_SIZE = 128  # pixels a side, which already gives 16,384 columns
FEWEST_KNOTS = 3  # with fewer, a restricted cubic spline is a straight line
MOST_KNOTS = 7  # the usual table of the knots' positions ends here
MOST_PAIRS = 50  # each adds up to a hundred terms
FEWEST_SAMPLE_ROWS = 100  # types and checks cannot be judged from a smaller sample
FEWEST_IMPUTATIONS = 2  # Rubin's rules need the variance between imputations
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "bar": "|", "space": " "}


def _as_text(value: object) -> object:
    """Restore a label such as 1 or true, which YAML and Hydra read as a number or a boolean."""
    return str(value).lower() if isinstance(value, bool | int | float) else value


def _as_list(value: object) -> object:
    """Let one value stand for a list of one, as in `data.exclude=id`."""
    return [value] if isinstance(value, str | int | float) else value


def _as_pairs(value: object) -> object:
    """Accept a list of "column=level", for a column whose name Hydra cannot take as a key."""
    if not isinstance(value, list | None):
        return value
    pairs = {}
    for pair in value or []:
        column, _, level = str(pair).partition("=")
        pairs[column] = level
    return pairs


def _as_lists_by_column(value: object) -> object:
    """Accept a list of "column=value", in which a column may come more than once."""
    if not isinstance(value, list | None):
        return value
    lists: dict[str, list[str]] = {}
    for pair in value or []:
        column, _, item = str(pair).partition("=")
        lists.setdefault(column, []).append(item)
    return lists


def _as_selection(value: object) -> object:
    if value is None or value == "auto" or (type(value) is int and value > 0):
        return value
    raise ValueError("it must be null, auto, or a whole number of columns from 1 up")


def _as_separator(value: object) -> object:
    """Accept a separator's name, since the character itself is awkward in a shell and in Hydra."""
    return SEPARATORS.get(str(value).lower(), value)


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[list[Text], BeforeValidator(_as_list)]
Pairs = Annotated[dict[Text, Text], BeforeValidator(_as_pairs)]
ListsByColumn = Annotated[dict[Text, Texts], BeforeValidator(_as_lists_by_column)]
Codes = Annotated[list[float], BeforeValidator(_as_list)]
Separator = Annotated[str, Field(min_length=1, max_length=1), BeforeValidator(_as_separator)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(gt=0, lt=1)]
Count = Annotated[int, Field(ge=1)]


class Section(BaseModel):
    """A section is a frozen set of settings that refuses any key that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Any) -> Self:
        """Check the values, and report every mistake in them at once."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise UserError("\n".join(map(_explain, error.errors()))) from None

    def only(self, keys: Iterable[str]) -> Self:
        """Make a copy with nothing but these dotted keys, so that reading any other one fails."""
        inner_keys_by_name: dict[str, list[str]] = {}
        for key in keys:
            name, _, inner_key = key.partition(".")
            inner_keys_by_name.setdefault(name, []).append(inner_key)
        values = {}
        for name, inner_keys in inner_keys_by_name.items():
            value = getattr(self, name)
            is_wanted_whole = "" in inner_keys
            values[name] = value if is_wanted_whole else value.only(inner_keys)
        return self.model_construct(**values)


class DataSettings(Section):
    """These settings say which file is read, and how its columns are used."""

    path: Text
    target: Text
    positive: Text | None
    order: Texts | None
    features: Texts | None
    exclude: Texts
    categorical: Texts
    numeric: Texts
    text: Texts
    pixels: bool | None
    reference: Pairs
    missing: Texts
    missing_in: ListsByColumn
    zero_in: ListsByColumn
    special: Annotated[dict[Text, Codes], BeforeValidator(_as_lists_by_column)]
    weight: Text | None
    weight_kind: Literal["counts", "sampling"] | None
    trials: Text | None
    offset: Text | None
    group: Text | None
    strata: Text | None
    time: Text | None
    matched: Text | None
    decimal: Literal["point", "comma"] | None
    dayfirst: bool | None
    encoding: Text | None
    separator: Separator | None
    header: bool
    sheet: Text | None
    image_size: Annotated[int, Field(ge=1, le=LARGEST_IMAGE_SIZE)]


class FileSettings(Section):
    """These `data` settings may follow the name of a file that is scored."""

    decimal: Literal["point", "comma"] | None = None
    encoding: Text | None = None
    separator: Separator | None = None
    header: bool = True
    sheet: Text | None = None


class FeatureSettings(Section):
    """These settings say how columns become the terms of the model."""

    form: Literal["linear", "additive", "scorecard"]
    missing: Literal["impute", "drop"]
    derived: Texts
    file: Text
    missing_indicators: Texts
    splines: Texts
    knots: Annotated[int, Field(ge=FEWEST_KNOTS, le=MOST_KNOTS)]
    interactions: Texts
    min_level_rows: Count
    max_words: Count
    pairs: Annotated[int, Field(ge=0, le=MOST_PAIRS)]
    monotone: Annotated[dict[Text, Literal["up", "down"]], BeforeValidator(_as_pairs)]
    select: Annotated[Literal["auto"] | int | None, BeforeValidator(_as_selection)]
    keep: Texts

    def as_linear(self) -> Self:
        """Return the settings of the linear model of all the columns, which the checks examine."""
        return self.model_copy(update={"form": "linear", "monotone": {}, "select": None})


class ScorecardSettings(Section):
    """These settings turn the log-odds of a scorecard into points."""

    base_score: float
    base_odds: Positive
    pdo: Positive


class OptimizerSettings(Section):
    """These settings say how the loss is minimised, and when to stop."""

    name: str
    lr: Positive | None
    epochs: Count
    tolerance: Share
    batch_size: Count | None
    momentum: Annotated[float, Field(ge=0, lt=1)]
    schedule: Literal["constant", "linear", "cosine", "exponential"]
    patience: Count | None


class PenaltySettings(Section):
    """These settings say how the coefficients are held back."""

    name: Literal["auto", "none", "ridge", "lasso", "elasticnet", "firth"]
    strength: Annotated[float, Field(ge=0)] | None
    l1_ratio: Annotated[float, Field(ge=0, le=1)]


class StrategySettings(Section):
    """These settings say how more than two classes are fitted."""

    name: Literal["softmax", "ovr", "ovo", "ordinal"]


class ValidationSettings(Section):
    """These settings say how out-of-sample scores are obtained."""

    name: Literal["cv", "holdout", "bootstrap", "none"]
    folds: Annotated[int, Field(ge=2)]
    repeats: Count | None
    share: Share
    resamples: Count
    after: Text | None


class InferenceSettings(Section):
    """These settings say how standard errors and intervals are computed."""

    errors: Literal["auto", "model", "robust", "clustered"]
    intervals: Literal["auto", "profile", "wald"]
    imputations: Annotated[int, Field(ge=FEWEST_IMPUTATIONS)] | None


class DecisionSettings(Section):
    """These settings say how a probability becomes a predicted class."""

    threshold: Share
    costs: Annotated[list[Positive], Field(min_length=2, max_length=2)] | None
    recall: Annotated[float, Field(gt=0, le=1)] | None
    precision: Annotated[float, Field(gt=0, le=1)] | None


class EvaluationSettings(Section):
    """These settings ask for further scores. They never change the model."""

    by: Texts


class CheckSettings(Section):
    """These settings steer the checks that run before training."""

    accept: Texts
    r2: Share | None


class ComputeSettings(Section):
    """These settings say whether the rows are held in memory or on a Dask cluster."""

    name: Literal["memory", "dask"]
    address: str | None
    workers: Count | None
    memory_limit: Text | None
    sample_rows: Annotated[int, Field(ge=FEWEST_SAMPLE_ROWS)]
    seed: Annotated[int, Field(ge=0)]


class ReportSettings(Section):
    """These settings say how the results are presented. `purpose` also guides `penalty=auto`."""

    per: Annotated[dict[Text, Positive], BeforeValidator(_as_pairs)]
    purpose: Literal["predict", "explain"]
    table_one_by: Text | None


class SearchSettings(Section):
    """These settings steer a sweep that has an `interval(...)`."""

    trials: Count


class TrackingSettings(Section):
    """These settings say whether and where runs are logged to MLflow."""

    enabled: bool
    experiment: Annotated[Text, Field(min_length=1)]


class Settings(Section):
    """These settings are all that a run depends on, apart from the data and the code."""

    data: DataSettings
    features: FeatureSettings
    scorecard: ScorecardSettings
    optimizer: OptimizerSettings
    penalty: PenaltySettings
    strategy: StrategySettings
    validation: ValidationSettings
    compute: ComputeSettings
    inference: InferenceSettings
    decision: DecisionSettings
    evaluation: EvaluationSettings
    checks: CheckSettings
    report: ReportSettings
    search: SearchSettings
    tracking: TrackingSettings
    seed: Annotated[int, Field(ge=0)]

    @classmethod
    def parse(cls, values: Any) -> Self:
        settings = super().parse(values)
        require_supported_combination(settings.flat())
        return settings

    def flat(self) -> dict[str, Any]:
        """Give the values by their keys in an override: `optimizer`, `optimizer.lr`, `seed`."""
        flat: dict[str, Any] = {}
        for name, value in self:
            if isinstance(value, Section):
                flat |= {_dotted_key(name, key): inner_value for key, inner_value in value}
            else:
                flat[name] = value
        return flat


def _explain(problem: Any) -> str:
    """Put one of Pydantic's errors into a sentence that names the setting."""
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return no_such_setting(key)
    if problem["type"] == "missing" or problem["input"] is None:
        return f"The setting {key} needs a value. Give it one in conf/ or as {key}=VALUE."
    return f"The setting {key} cannot be {problem['input']!r}. {problem['msg']}."


def no_such_setting(key: str) -> str:
    return f"There is no setting {key}. {suggestion(key, setting_keys())}"


def setting_keys() -> list[str]:
    """List every key that an override can set."""
    keys = []
    for name, field in Settings.model_fields.items():
        section = field.annotation
        if isinstance(section, type) and issubclass(section, Section):
            keys += [_dotted_key(name, key) for key in section.model_fields]
        else:
            keys.append(name)
    return keys


@cache
def text_keys() -> frozenset[str]:
    """List the keys whose values are names or labels of the user's, or lists of them."""
    sections: dict[str, type[Section]] = {
        "data": DataSettings,
        "features": FeatureSettings,
        "evaluation": EvaluationSettings,
        "tracking": TrackingSettings,
    }
    keys = frozenset(
        f"{name}.{key}"
        for name, section in sections.items()
        for key, field in section.model_fields.items()
        if _holds_text(field.annotation)
    )
    return keys | {"report.table_one_by"}  # report.per holds numbers, so its section is not listed


def _holds_text(annotation: Any) -> bool:
    return annotation is str or any(map(_holds_text, get_args(annotation)))


def _dotted_key(section: str, key: str) -> str:
    """Spell a key as an override does. A group's `name` is set as `optimizer=gd`."""
    return section if key == "name" else f"{section}.{key}"
