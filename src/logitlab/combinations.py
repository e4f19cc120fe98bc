"""Each kind of model rules out some settings. They are refused, so that none is ever ignored."""

from typing import Any

from logitlab.errors import UserError

Allowed = dict[str, list[Any]]  # the values that each key may have

UNSET: list[Any] = [None, [], {}]
LINEAR = {"features.form": ["linear"]}
IN_MEMORY = {"compute": ["memory"]}
ALL_COLUMNS = {"features.select": UNSET}

# These models learn their own strengths, and give every number and every gap an effect of its own.
OF_CURVES_AND_BINS = {
    "penalty": ["auto"],
    "penalty.strength": UNSET,
    "optimizer": ["auto"],
    "optimizer.patience": UNSET,
    "strategy": ["softmax"],
    "features.splines": UNSET,
    "features.missing_indicators": UNSET,
    "report.purpose": ["predict"],
}
# A matched model knows no absolute risk, and its sets are its only design.
OF_MATCHED_SETS = {
    "features.missing_indicators": UNSET,
    **{f"data.{key}": UNSET for key in ("group", "time", "trials", "offset", "strata", "order")},
    "data.weight_kind": [None, "counts"],
    "strategy": ["softmax"],
    "penalty": ["auto", "none", "ridge", "lasso", "elasticnet"],
    "optimizer": ["auto", "newton", "lbfgs", "gd"],
    "optimizer.patience": UNSET,
    "validation": ["cv", "holdout", "none"],
    "inference.errors": ["auto", "model"],
    "inference.imputations": UNSET,
    "evaluation.by": UNSET,
    "decision.threshold": [0.5],
    **{f"decision.{key}": UNSET for key in ("costs", "recall", "precision")},
}
OF_STRATA: Allowed = {
    "inference.errors": ["auto", "robust", "clustered"],
    "data.weight_kind": [None, "sampling"],
}
OF_AN_ORDER = {"penalty": ["auto", "none", "ridge", "lasso", "elasticnet"], "data.offset": UNSET}

# With each setting, other keys may have only these values. A key alone stands for any value of it.
ALLOWED_WITH: dict[str, Allowed] = {
    "data.matched": LINEAR | ALL_COLUMNS | IN_MEMORY | OF_MATCHED_SETS,
    "data.offset": LINEAR | ALL_COLUMNS | IN_MEMORY,
    "data.strata": IN_MEMORY | OF_STRATA,
    "data.order": {"data.positive": UNSET, "data.trials": UNSET},  # Each makes two classes itself.
    "strategy=ordinal": ALL_COLUMNS | IN_MEMORY | OF_AN_ORDER,
    "preset=additive": OF_CURVES_AND_BINS,
    "preset=scorecard": OF_CURVES_AND_BINS | {"features.interactions": UNSET},
}


def require_supported_combination(values: dict[str, Any]) -> None:
    """Refuse the first two settings that do not go together. `values` are by dotted key."""
    if values["features.monotone"] and values["features.form"] == "linear":
        raise UserError(
            "features.monotone needs preset=additive or preset=scorecard. "
            "A linear model's effects already go one way, which the data choose."
        )
    chosen = {key for key, value in values.items() if value}
    chosen |= {_as_written(key, value) for key, value in values.items()}
    for setting, allowed in ALLOWED_WITH.items():
        for key in allowed if setting in chosen else ():
            if values[key] not in allowed[key]:
                raise UserError(
                    f"{setting} cannot be used with {_as_written(key, values[key])}. "
                    "Leave out one of the two."
                )


def _as_written(key: str, value: Any) -> str:
    """Users choose a form by its preset."""
    return f"preset={value}" if key == "features.form" else f"{key}={value}"
