"""What the model has learnt: odds ratios, bent effects, strongest words and weight maps."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from logitlab.arrays import Floats
from logitlab.features.encoders import CategoryEncoder, NumberEncoder, PixelEncoder
from logitlab.io.images import pixel_grid
from logitlab.report.figures import as_uri, short
from logitlab.scoring.model import Model

MOST_IN_FOREST, MOST_WORDS, MOST_PANELS, WIDEST = 120, 15, 12, np.log(100)


def with_terms(model: Model, coefficients: pd.DataFrame) -> pd.DataFrame:
    """The coefficients without intercepts, each with its term's kind and first column."""
    terms = model.recipe.terms
    table = coefficients[np.arange(len(coefficients)) % (1 + len(terms)) > 0]
    logits = len(table) // len(terms)
    kinds, columns = [term.kind for term in terms], [term.columns[0] for term in terms]
    return table.assign(kind=kinds * logits, column=columns * logits)


def forest(model: Model, table: pd.DataFrame) -> dict[str, Any]:
    """Rows with their place on a logarithmic axis, in percent."""
    encoders = model.recipe.by_column
    bent = set(table["column"][table["kind"] == "spline"])
    table = table[table["kind"].isin(["number", "indicator"]) & ~table["column"].isin(bent)]
    steps = np.array([_step(encoders[name]) for name in table["column"]])
    logs = table[["estimate", "ci_low", "ci_high"]].astype(float).mul(steps, axis=0)
    shown = logs["estimate"].abs().rank(ascending=False, method="first") <= MOST_IN_FOREST
    reach = np.clip(
        np.nanmax(logs[shown].abs().to_numpy(), initial=0.0) * 1.05, np.log(2.2), WIDEST
    )
    places, ratios = 50 + 50 * (logs / reach).clip(-1, 1), np.exp(logs.clip(-700, 700))
    rows = [
        {
            "group": row["class"],
            "term": row["term"],
            "step": _describe_step(encoders[row["column"]]),
            "p": row["p"],
            "ratio": ratios.loc[i].tolist(),
            "place": places.loc[i].tolist(),
        }
        for i, row in table[shown].iterrows()
    ]
    marks = [m for m in (0.02, 0.1, 0.5, 1, 2, 10, 50) if abs(np.log(m)) < 0.95 * reach]
    marks = [m for m in marks if reach < np.log(20) or m not in (0.5, 2)]
    ticks = {f"{m:g}": 50 + 50 * np.log(m) / reach for m in marks}
    return {"rows": rows, "ticks": ticks, "left_out": len(table) - len(rows)}


def _step(encoder: NumberEncoder | CategoryEncoder) -> float:
    """A round number near the column's usual spread, so that odds ratios can be compared."""
    if isinstance(encoder, CategoryEncoder):
        return 1.0
    spread = (encoder.edges[-1] - encoder.edges[0]) / (2 if len(encoder.edges) > 2 else 1)
    return float(f"{spread or encoder.high - encoder.low:.1g}")


def _describe_step(encoder: NumberEncoder | CategoryEncoder) -> str:
    if isinstance(encoder, CategoryEncoder):
        return f"against {encoder.levels[0]}"
    return f"per {_step(encoder):,g}"


def effect_plots(model: Model) -> list[dict[str, str]]:
    """For each spline and interaction, with every other column at its median or reference."""
    encoders = model.recipe.by_column
    pairs: list[tuple[str, ...]] = [(n,) for n, e in encoders.items() if getattr(e, "knots", None)]
    for pair in model.recipe.interactions:
        pairs.append(tuple(sorted(pair, key=lambda n: isinstance(encoders[n], CategoryEncoder))))
    return [
        {"title": " by ".join(names), "uri": as_uri(partial(_effect, model, names))}
        for names in pairs[:MOST_PANELS]
    ]


def _effect(model: Model, names: tuple[str, ...], axes: Axes) -> None:
    encoders, classes = model.recipe.by_column, model.data.classes
    x = _values(encoders[names[0]], 80)
    for value in _values(encoders[names[1]], 3) if len(set(names)) > 1 else [None]:
        given = ({} if value is None else {names[1]: value}) | {names[0]: x}
        p = np.exp(model.log_probabilities(_typical_rows(model, len(x), given)))
        for k in [len(classes) - 1] if len(classes) == 2 or value is not None else range(len(p)):
            label = classes[k] if value is None else f"{names[1]} = {value}"
            words = isinstance(x[0], str)
            axes.plot(
                list(map(short, x)) if words else x, p[k], marker="o" * words, label=short(label)
            )
    of = f" of {short(classes[-1])}" if len(classes) == 2 or len(names) > 1 else ""
    axes.set(xlabel=short(names[0], 50), ylabel=f"Probability{of}")
    if len(axes.lines) > 1:
        axes.legend()


def _values(encoder: NumberEncoder | CategoryEncoder, count: int) -> list[Any]:
    if isinstance(encoder, CategoryEncoder):
        return encoder.levels[:6]
    if count == 3:
        return sorted(
            {float(f"{v:.3g}") for v in (encoder.edges[0], encoder.fill, encoder.edges[-1])}
        )
    return np.linspace(encoder.low, encoder.high, count).tolist()


def _typical_rows(model: Model, count: int, given: dict[str, Any]) -> pd.DataFrame:
    typical = {c.name: "" if c.kind == "text" else np.nan for c in model.data.columns}
    levels = {n: e.levels[0] for n, e in model.recipe.by_column.items() if e.kind == "category"}
    frame = pd.DataFrame(typical | levels | given, range(count))
    return frame.astype(dict.fromkeys(levels, "category"))


def strongest_words(table: pd.DataFrame) -> Iterator[dict[str, Any]]:
    words = table[(table["kind"] == "word") & (table["estimate"] != 0)]
    binary = table["class"].nunique() == 1
    for label, own in list(words.groupby("class", sort=False))[:MOST_PANELS]:
        for sign, title in ((1, "For"), (-1, "Against"))[: 1 + binary]:
            top = own.loc[(sign * own["estimate"]).nlargest(MOST_WORDS).index]
            listed = [(r.term[len(r.column) + 1 :], r.estimate) for r in top.itertuples()]
            yield {"title": f"{title} {label}", "words": [w for w in listed if sign * w[1] > 0]}


def weight_maps(model: Model, table: pd.DataFrame) -> Iterator[dict[str, str]]:
    for encoder in model.recipe.encoders:
        if isinstance(encoder, PixelEncoder) and (shape := pixel_grid(encoder.columns)):
            pixels, names = table[table["kind"] == "pixel"], encoder.columns
            if names[0].count("_") == 2 and names[0].startswith("pixel_"):
                names = [f"pixel_{row}_{column}" for row, column in np.ndindex(shape)]
            limit = pixels["estimate"].abs().quantile(0.99)
            for label, own in list(pixels.groupby("class", sort=False))[:MOST_PANELS]:
                weights = own.set_index("term")["estimate"].reindex(names, fill_value=0.0)
                draw = partial(_weight_map, weights.to_numpy().reshape(shape), limit)
                yield {"title": str(label), "uri": as_uri(draw, (1.5, 1.5))}


def _weight_map(weights: Floats, limit: float, axes: Axes) -> None:
    axes.imshow(weights, cmap="RdBu_r", vmin=-limit, vmax=limit, interpolation="none")
    axes.set_axis_off()
