"""Fill the template."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from logitlab.evaluation.metrics import NAMES, Scores
from logitlab.evaluation.predictions import Predictions
from logitlab.report import effects
from logitlab.report.figures import as_uri
from logitlab.report.plots import Plots, loss_curves
from logitlab.report.verdict import plain_words
from logitlab.scoring.model import Model
from logitlab.table.read_log import ReadLog

MOST_IN_EQUATION, MOST_IN_CONFUSION = 1000, 20
THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


@dataclass(frozen=True)
class Page:
    model: Model
    coefficients: pd.DataFrame
    predictions: Predictions
    scores: Scores
    baseline: Scores
    read_log: ReadLog
    findings: list[dict[str, Any]]
    about: dict[str, Any]  # as in run.json
    command: str
    statistics: dict[str, float] = field(default_factory=dict)
    curves: pd.DataFrame | None = None

    def html(self) -> str:
        environment = Environment(
            loader=PackageLoader("logitlab.report", "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["number"] = _number
        model, classes = self.model, self.model.data.classes
        plots = Plots(self.predictions, classes)
        terms = effects.with_terms(model, self.coefficients)
        return environment.get_template("report.html").render(
            vars(self),
            classes=classes,
            names=NAMES,
            score=self.scores.table.to_dict("index"),
            base=self.baseline.table["value"].to_dict(),
            verdict=plain_words(self.scores, self.baseline, model),
            plots=self._plots(plots),
            thresholds=self._thresholds(plots) if len(classes) == 2 else [],
            confusion=self.scores.confusion if len(classes) <= MOST_IN_CONFUSION else [],
            forest=effects.forest(model, terms),
            effects=effects.effect_plots(model),
            words=list(effects.strongest_words(terms)),
            maps=list(effects.weight_maps(model, terms)),
            equation=self._equation(),
            losses=self.curves is not None and as_uri(partial(loss_curves, self.curves)),
        )

    def _plots(self, plots: Plots) -> dict[str, str]:
        drawings = {
            "ROC curve": plots.roc,
            "Precision and recall": plots.precision_recall,
            "Calibration": plots.calibration,
        }
        if plots.binary:
            drawings["Decision curve"] = plots.decision
        return {title: as_uri(draw) for title, draw in drawings.items()}

    def _thresholds(self, plots: Plots) -> list[dict[str, float]]:
        thresholds = np.unique([*THRESHOLDS, self.model.threshold])
        hits, alarms = plots.at_thresholds(thresholds)
        events, others = plots.rankings[1].hits[-1], plots.rankings[1].alarms[-1]
        with np.errstate(invalid="ignore"):
            columns = {
                "threshold": thresholds,
                "flagged": (hits + alarms) / (events + others),
                "recall": hits / events,
                "precision": hits / (hits + alarms),
                "specificity": 1 - alarms / others,
            }
        return pd.DataFrame(columns).to_dict("records")

    def _equation(self) -> list[dict[str, Any]]:
        fits = len(self.coefficients) <= MOST_IN_EQUATION
        return self.coefficients.to_dict("records") if fits else []


def _number(value: float | None, form: str = ".3f") -> str:
    if value is None or np.isnan(value):
        return "\N{EN DASH}"
    text = format(value, form)
    return text.replace("-", "\N{MINUS SIGN}" if text.strip("-0.") else "")
