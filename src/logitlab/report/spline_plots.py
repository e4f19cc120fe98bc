"""A spline is shown as a curve of odds ratios with its band, and as a formula."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from logitlab.analysis.explanation.result import Explanation, SplineCurve, SplineEffect
from logitlab.features.recipe import Recipe
from logitlab.report.effects import LONGEST_AXIS_LABEL, MOST_PANELS, with_note_on_the_rest
from logitlab.report.figures import BLUE, GREY, Panel, as_uri, log_axis, short
from logitlab.report.formats import number
from logitlab.report.odds_ratios import describe_test, outcome_name
from logitlab.scoring.model import Model

FARTHEST_RATIO = 1000  # the axis ends here, so that a band in a thin tail cannot flatten the curve
KNOT_FORM = ".10g"


def spline_panels(explanation: Explanation, model: Model) -> list[Panel]:
    dates = {column.name for column in model.data.columns if column.kind == "date"}
    curves = [(spline, curve) for spline in explanation.splines for curve in spline.curves]
    if len(curves) > MOST_PANELS:  # every column's first curve then comes before any second one
        curves.sort(key=lambda pair: pair[0].curves.index(pair[1]))
    panels = []
    for spline, curve in curves[:MOST_PANELS]:
        is_date = spline.column in dates
        reference = number(spline.reference, ".6g")
        if is_date:
            reference = str(np.datetime64(int(spline.reference), "D"))
        sentences = [f"The odds ratios are against {reference}, with their 95% band."]
        if spline.given:
            sentences.append(f"They hold where {spline.given}.")
        sentences.append(describe_test("any association", spline.overall))
        sentences.append(describe_test("non-linearity", spline.non_linearity))
        uri = as_uri(partial(_draw, spline, curve, is_date))
        panels.append(Panel(_title(spline, curve, model), uri, " ".join(sentences)))
    undrawn = [_title(spline, curve, model) for spline, curve in curves[MOST_PANELS:]]
    return with_note_on_the_rest(panels, undrawn)


def _title(spline: SplineEffect, curve: SplineCurve, model: Model) -> str:
    return f"{spline.column} and {outcome_name(model, curve.label)}"


def _draw(spline: SplineEffect, curve: SplineCurve, is_date: bool, axes: Axes) -> None:
    values = np.array(spline.values)
    if is_date:
        values = values.astype(int).astype("datetime64[D]")
        axes.tick_params(axis="x", labelrotation=30)
    ratios = np.array([curve.odds_ratio, curve.low, curve.high], dtype=float)
    ratio, low, high = ratios.clip(1 / FARTHEST_RATIO**2, FARTHEST_RATIO**2)
    axes.fill_between(values, low, high, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(values, ratio, color=BLUE)
    axes.axhline(1, color=GREY, linestyle=":")
    axes.set(xlabel=short(spline.column, LONGEST_AXIS_LABEL), ylabel="Adjusted odds ratio")
    log_axis(axes.yaxis)
    bottom, top = axes.get_ylim()
    axes.set_ylim(max(bottom, 1 / FARTHEST_RATIO), min(top, FARTHEST_RATIO))


def spline_formulas(recipe: Recipe, column: str) -> list[str]:
    """Write out each of a spline's terms, as `features.splines.spline_basis` computes them."""
    knots = recipe.knots(column)
    *early_knots, before_last, last = knots
    names = [t.name for t in recipe.all_terms if t.kind == "spline" and t.columns == (column,)]
    scale = (last - knots[0]) ** 2

    def cube(knot: float) -> str:
        sign = "+" if knot < 0 else "\N{MINUS SIGN}"
        return f"max({column} {sign} {abs(knot):{KNOT_FORM}}, 0)³"

    formulas = []
    for name, knot in zip(names, early_knots, strict=True):
        before_last_factor = (last - knot) / (last - before_last)
        last_factor = (before_last - knot) / (last - before_last)
        formulas.append(
            f"{name} = ({cube(knot)} "
            f"\N{MINUS SIGN} {before_last_factor:{KNOT_FORM}} \N{MULTIPLICATION SIGN} "
            f"{cube(before_last)} "
            f"+ {last_factor:{KNOT_FORM}} \N{MULTIPLICATION SIGN} {cube(last)}) "
            f"/ {scale:{KNOT_FORM}}"
        )
    return formulas
