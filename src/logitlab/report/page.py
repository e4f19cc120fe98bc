"""`report.html` is one offline page, with a template in `sections/` for each of its sections."""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from logitlab.analysis.evaluation.assessment import Assessment
from logitlab.analysis.evaluation.metrics import NAMES
from logitlab.analysis.evaluation.reference import SMALLEST_OBJECTIVE_GAP, SMALLEST_PROBABILITY_GAP
from logitlab.analysis.explanation.result import Explanation
from logitlab.report import effects, formats, plots
from logitlab.report.cautions import cautions, commonest_class
from logitlab.report.classes import commonest_confusions
from logitlab.report.effect_panels import effect_panels
from logitlab.report.effects import effect_plots
from logitlab.report.follow_up import follow_up
from logitlab.report.metric_tables import gains_table, metric_tables, subgroup_tables
from logitlab.report.odds_ratios import interaction_tables, odds_ratio_tables
from logitlab.report.scorecard import card_tables, cut_off_table
from logitlab.report.selection import selection_table
from logitlab.report.spline_plots import spline_formulas, spline_panels
from logitlab.report.summary import is_study, penalty_text
from logitlab.report.table_one import table_one_text
from logitlab.report.verdict import needs_attention, plain_words, study_verdict
from logitlab.scoring.model import Model

# These are the templates with their titles, in order. One that has nothing to show is left out.
SECTIONS = {
    "recalibration": "Recalibration",
    "scorecard": "The scorecard",
    "additive": "Effects",
    "rows": "Rows used and dropped",
    "table_one": "Table 1",
    "findings": "Findings",
    "selection": "Selection of columns",
    "training": "Training",
    "odds_ratios": "Odds ratios",
    "weights": "Weights",
    "effects": "Non-linear effects and interactions",
    "words": "Strongest words",
    "weight_maps": "Weight maps",
    "equation": "The equation",
    "performance": "Performance",
    "subgroups": "Subgroups",
    "thresholds": "Thresholds",
    "gains": "Gains and lift",
    "confusion": "Confusion matrix",
    "reference": "Comparison with scikit-learn",
    "reproduce": "To reproduce",
}
FIRST_IN_A_STUDY = ("odds_ratios", "weights", "effects")
INTERVAL = re.compile(r"(\([^\s()]{1,15} to [^\s()]{1,15}\))")


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    body: Markup


@dataclass(frozen=True)
class Page:
    assessment: Assessment
    command: str  # reproduces the assessment

    def html(self) -> str:
        environment = template_environment()
        values = self._values_of_scores() | self._values_of_effects()
        names = list(SECTIONS)
        if is_study(self.assessment.facts):
            names.sort(key=lambda name: name not in FIRST_IN_A_STUDY)
        sections = []
        for name in names:
            body = environment.get_template(f"sections/{name}.html").render(values).strip()
            if body:  # its template has escaped it already
                sections.append(Section(name, SECTIONS[name], Markup(body)))
        return environment.get_template("report.html").render(values, sections=sections)

    @property
    def _explanation(self) -> Explanation:
        return self.assessment.explanation or Explanation(pd.DataFrame(), method="")

    @property
    def _explained_model(self) -> Model:
        return self.assessment.model_of_candidates or self.assessment.model

    def _values_of_scores(self) -> dict[str, Any]:
        """Return what the templates need to say how good the model is."""
        assessment = self.assessment
        all_cautions = cautions(assessment)
        if is_study(assessment.facts):
            verdict = study_verdict(self._explanation, self._explained_model)
            # A study predicts nothing on its first screen, so other cautions stand by its scores.
            leading = [caution for caution in all_cautions if caution.is_about_subgroups]
        else:
            leading = all_cautions
            verdict = plain_words(assessment, all_cautions)
        _, commonest_share = commonest_class(assessment)
        return {
            "assessment": assessment,
            "command": self.command,
            "model": assessment.model,
            "facts": assessment.facts,
            "scores": assessment.scores,
            "baseline": assessment.baseline,
            "commonest_share": commonest_share,
            "classes": assessment.model.data.classes,
            "is_binary": assessment.predictions.is_binary,
            "is_study": is_study(assessment.facts),
            "verdict": verdict,
            "cautions": all_cautions,
            "attention": needs_attention(assessment, leading),
            "follow_up": follow_up(assessment),
            "metric_tables": metric_tables(assessment),
            "subgroup_tables": subgroup_tables(assessment),
            "gains_table": gains_table(assessment),
            "loss_plots": plots.loss_panels(assessment),
            "performance_plots": plots.performance_panels(assessment),
        }

    def _values_of_effects(self) -> dict[str, Any]:
        """Return what the templates need to say what the model has learnt."""
        assessment = self.assessment
        model = assessment.model
        explanation = self._explanation
        terms = effects.with_terms(model, assessment.coefficients)
        spline_columns = [term.columns[0] for term in model.recipe.terms if term.kind == "spline"]
        labels, note = effects.logits_in_view(assessment, terms)
        terms_in_view = terms[terms["class"].isin(labels)]
        return {
            "knots_by_column": {name: model.recipe.knots(name) for name in spline_columns},
            "formulas": {name: spline_formulas(model.recipe, name) for name in spline_columns},
            "selection_table": selection_table(assessment),
            "table_one": table_one_text(explanation.table_one),
            "odds_ratios": odds_ratio_tables(explanation, self._explained_model),
            "test_methods": sorted({test.method for test in explanation.column_tests.values()}),
            "interactions": interaction_tables(explanation, self._explained_model),
            "spline_panels": spline_panels(explanation, self._explained_model),
            "weights": effects.strongest_weights(model, terms),
            "effect_plots": effect_plots(assessment, with_splines=not explanation.splines),
            "effect_panels": effect_panels(model, assessment.effects),
            "card_tables": card_tables(assessment),
            "cut_off_table": cut_off_table(assessment),
            "word_lists": list(effects.strongest_words(terms_in_view)),
            "weight_maps": list(effects.weight_maps(model, terms_in_view)),
            "note_on_logits": note,
        }


def _with_whole_intervals(text: str) -> str:
    """Let a text wrap before an interval, and never within it. A study's cells have no markup."""
    return INTERVAL.sub(lambda found: found[0].replace(" ", "\N{NO-BREAK SPACE}"), text)


def template_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("logitlab.report", "."),
        autoescape=True,  # names and levels come from the user's file
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        number=formats.number,
        amount=formats.amount,
        percent=formats.percent,
        threshold=formats.threshold,
        upper_bound=formats.upper_bound,
        p_statement=formats.p_statement,
        penalty_text=penalty_text,
        with_whole_intervals=_with_whole_intervals,
    )
    environment.tests["known"] = formats.is_known
    environment.globals.update(
        interval=formats.interval,
        commonest_confusions=commonest_confusions,
        METRIC_NAMES=NAMES,
        SMALLEST_OBJECTIVE_GAP=SMALLEST_OBJECTIVE_GAP,
        SMALLEST_PROBABILITY_GAP=SMALLEST_PROBABILITY_GAP,
    )
    return environment
