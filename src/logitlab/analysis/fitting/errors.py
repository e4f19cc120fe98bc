"""An error model says which rows are independent, and so how standard errors must be computed."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

from logitlab.analysis.fitting.dataset import Dataset
from logitlab.arrays import Ints
from logitlab.config import InferenceSettings
from logitlab.model.inference import Inference, NotValid, infer
from logitlab.model.inference.sandwich import Strata
from logitlab.model.objective import LogLoss
from logitlab.model.training import Fit


def survey_design(rows: pd.DataFrame) -> tuple[Ints, Strata]:
    """Number the sampling units of these rows from 0, and give the units' strata."""
    clusters, _ = pd.factorize(rows["sampling_unit"])
    units = rows.iloc[np.unique(clusters, return_index=True)[1]]
    return clusters, Strata(pd.factorize(units["stratum"])[0], units["stratum_units"].to_numpy())


@dataclass(frozen=True)
class ErrorModel:
    """This serves any objective whose rows are those of the table, in the table's order."""

    kind: Literal["model", "robust", "clustered"]
    sampling: bool = False  # whether the weights are sampling weights
    clusters: Ints | None = None  # each row's cluster, numbered from 0
    obstacle: str = ""  # the reason why no fit of these data has valid errors
    strata: Strata | None = None

    @classmethod
    def of(cls, dataset: Dataset, settings: InferenceSettings) -> Self:
        table = dataset.table
        sampling = table.schema.has_sampling_weights
        if table.schema.strata:
            clusters, strata = survey_design(table.rows)
            return cls("clustered", sampling, clusters, strata=strata)
        kind = settings.errors
        if kind == "auto":
            kind = "clustered" if table.schema.group else "model"
        if kind == "model" and sampling:
            kind = "robust"  # The likelihood of a weighted sample gives no valid errors.

        if kind != "model" and table.schema.trials and not table.schema.group:
            # The events and the other trials of one row of the file vary together.
            clusters = pd.factorize(table.rows.index)[0]
        elif kind == "clustered" or (kind == "robust" and table.schema.group):
            clusters = table.unit_numbers
        else:
            return cls(kind, sampling)
        if not dataset.allows_clustered_errors:
            return cls("clustered", sampling, obstacle="clustered errors need compute=memory")
        return cls("clustered", sampling, clusters)

    @property
    def trusts_likelihood(self) -> bool:
        """Say whether likelihood-ratio tests and profile intervals hold."""
        return self.kind == "model"

    @property
    def description(self) -> str:
        """Name the errors, in words that can start a sentence."""
        if self.strata:
            units, df = len(self.strata.stratum), self.strata.design_df
            return (
                f"Design-based standard errors ({units:,} sampling units in {units - df:,} strata, "
                f"so the design has {df:,} degrees of freedom)"
            )
        if self.sampling:
            name = "Design-based standard errors for sampling weights"
        elif self.kind == "model":
            name = "Model-based standard errors"
        else:
            name = f"{self.kind.capitalize()} standard errors"
        if self.clusters is None:
            return name
        return f"{name} ({np.max(self.clusters) + 1:,} clusters, with a small-sample correction)"

    def infer(
        self, objective: LogLoss, fit: Fit, profile: bool, statistics: bool = True
    ) -> Inference:
        """Test and bound every coefficient of the fit, or raise `NotValid`."""
        if self.obstacle:
            raise NotValid(self.obstacle)
        return infer(
            objective,
            fit,
            robust=self.kind == "robust",
            clusters=self.clusters,
            sampling=self.sampling,
            strata=self.strata,
            profile=profile,
            statistics=statistics,
        )
