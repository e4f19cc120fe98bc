"""`report.html` is one offline page. Its template includes one file of `sections/` a section."""

import math
from dataclasses import dataclass
from functools import partial

from jinja2 import Environment, PackageLoader, StrictUndefined

from logitlab.evaluation.assessment import Assessment
from logitlab.evaluation.metrics import NAMES
from logitlab.evaluation.reference import SMALLEST_OBJECTIVE_GAP, SMALLEST_PROBABILITY_GAP
from logitlab.report import effects, plots
from logitlab.report.effect_plots import effect_plots
from logitlab.report.figures import as_uri
from logitlab.report.forest import forest
from logitlab.report.verdict import plain_words

SMALLEST_P_VALUE = 0.001  # journals print a smaller one as "<0.001"


@dataclass(frozen=True)
class Page:
    assessment: Assessment
    command: str  # reproduces the assessment

    def html(self) -> str:
        assessment = self.assessment
        model = assessment.model
        terms = effects.with_terms(model, assessment.coefficients)
        template = _environment().get_template("report.html")
        return template.render(
            assessment=assessment,
            command=self.command,
            model=model,
            facts=assessment.facts,
            scores=assessment.scores,
            baseline=assessment.baseline,
            classes=model.data.classes,
            is_binary=assessment.predictions.is_binary,
            verdict=plain_words(assessment),
            loss_plot=self._loss_plot(),
            performance_plots=self._performance_plots(),
            knots_by_column=self._knots_by_column(),
            forest=forest(model, terms),
            effect_plots=effect_plots(model),
            word_lists=list(effects.strongest_words(terms)),
            weight_maps=list(effects.weight_maps(model, terms)),
        )

    def _knots_by_column(self) -> dict[str, list[float]]:
        recipe = self.assessment.model.recipe
        columns = [term.columns[0] for term in recipe.terms if term.kind == "spline"]
        return {column: recipe.knots(column) for column in columns}

    def _loss_plot(self) -> str | None:
        if self.assessment.training is None:
            return None
        return as_uri(partial(plots.loss_curves, self.assessment.training.loss_curves))

    def _performance_plots(self) -> dict[str, str]:
        """Return each plot's image by its title."""
        assessment = self.assessment
        rankings = plots.rankings_to_draw(assessment)
        is_binary = assessment.predictions.is_binary
        drawings = {
            "ROC curve": partial(plots.roc, rankings),
            "Precision and recall": partial(plots.precision_recall, rankings),
            "Calibration": partial(plots.calibration, assessment.calibration_curve, is_binary),
        }
        if assessment.decision_curve:
            drawings["Decision curve"] = partial(plots.net_benefit, assessment.decision_curve)
        return {title: as_uri(draw) for title, draw in drawings.items()}


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("logitlab.report", "."),
        autoescape=True,  # names and levels come from the user's file
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(number=_number, amount=_amount, p_value=_p_value)
    environment.tests["known"] = _is_known
    environment.globals.update(
        METRIC_NAMES=NAMES,
        SMALLEST_P_VALUE=SMALLEST_P_VALUE,
        SMALLEST_OBJECTIVE_GAP=SMALLEST_OBJECTIVE_GAP,
        SMALLEST_PROBABILITY_GAP=SMALLEST_PROBABILITY_GAP,
    )
    return environment


def _is_known(value: float | None) -> bool:
    return value is not None and not math.isnan(value)


def _number(value: float | None, form: str = ".3f") -> str:
    """Format a number with a true minus sign. An unknown number is a dash."""
    if not _is_known(value):
        return "\N{EN DASH}"
    text = format(value, form)
    rounds_to_zero = not text.strip("-0.")
    if rounds_to_zero:
        return text.removeprefix("-")
    return text.replace("-", "\N{MINUS SIGN}")


def _amount(rows: float) -> str:
    """Format a number of rows. It has a decimal if it is a mean over repeats, or a weight."""
    return _number(rows, ",.0f" if rows == round(rows) else ",.1f")


def _p_value(p: float) -> str:
    if p < SMALLEST_P_VALUE:
        return f"<{SMALLEST_P_VALUE}"
    return _number(p)
