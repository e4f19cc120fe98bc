"""`report.html` is one offline page. Its template includes one file of `sections/` a section."""

from dataclasses import dataclass
from functools import partial

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from logitlab.evaluation.assessment import Assessment
from logitlab.evaluation.metrics import NAMES
from logitlab.evaluation.reference import SMALLEST_OBJECTIVE_GAP, SMALLEST_PROBABILITY_GAP
from logitlab.explanation.result import Explanation
from logitlab.report import effects, formats, plots
from logitlab.report.effect_plots import effect_plots
from logitlab.report.figures import as_uri
from logitlab.report.odds_ratios import interaction_tables, odds_ratio_tables
from logitlab.report.spline_plots import spline_formulas, spline_panels
from logitlab.report.summary import is_study
from logitlab.report.table_one import table_one_text
from logitlab.report.verdict import plain_words, study_verdict


@dataclass(frozen=True)
class Page:
    assessment: Assessment
    command: str  # reproduces the assessment

    def html(self) -> str:
        assessment = self.assessment
        model = assessment.model
        terms = effects.with_terms(model, assessment.coefficients)
        explanation = assessment.explanation or Explanation(pd.DataFrame(), method="")
        knots_by_column = self._knots_by_column()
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
            is_study=is_study(assessment.facts),
            study_verdict=study_verdict(explanation, model),
            knots_by_column=knots_by_column,
            formulas={name: spline_formulas(model.recipe, name) for name in knots_by_column},
            table_one=table_one_text(explanation.table_one),
            odds_ratios=odds_ratio_tables(explanation, model),
            test_methods=sorted({test.method for test in explanation.column_tests.values()}),
            interactions=interaction_tables(explanation, model),
            spline_panels=spline_panels(explanation, model),
            weights=effects.strongest_weights(model, terms),
            effect_plots=effect_plots(model, with_splines=not explanation.splines),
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
    environment.filters.update(
        number=formats.number, amount=formats.amount, p_statement=formats.p_statement
    )
    environment.tests["known"] = formats.is_known
    environment.globals.update(
        METRIC_NAMES=NAMES,
        SMALLEST_OBJECTIVE_GAP=SMALLEST_OBJECTIVE_GAP,
        SMALLEST_PROBABILITY_GAP=SMALLEST_PROBABILITY_GAP,
    )
    return environment
