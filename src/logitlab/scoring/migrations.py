"""A `model.json` of an earlier format is rewritten in memory to the present one.

A migration only moves values. The result is then checked like any other model, so a damaged
file may raise a LookupError or a TypeError here, or fail that check.
"""

from typing import Any

FORMAT_VERSION = 3

Json = dict[str, Any]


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
