"""`fit_model` is the whole recipe, from a table to a model."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from support import defaults, patients, table_of

from logitlab.analysis.fitting.dataset import MemoryDataset
from logitlab.analysis.fitting.fit import fit_model
from logitlab.model.penalties import Penalty


def dataset_of(frame):
    return MemoryDataset(table_of(frame, "ill"), defaults().features)


def test_ample_data_get_the_maximum_likelihood_estimate():
    frame = patients(600)[["age", "dose", "ill"]]
    model = fit_model(dataset_of(frame), defaults()).model()
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
    peer.fit(frame[["age", "dose"]], frame.ill)
    assert model.coefficients[0] == pytest.approx([*peer.intercept_, *peer.coef_[0]], rel=1e-5)


def test_a_penalty_is_chosen_only_if_none_is_given():
    frame = patients(600)
    separated = dataset_of(frame.assign(ill=np.where(frame.age > frame.age.median(), "yes", "no")))
    chosen = fit_model(separated, defaults())
    assert (chosen.objective.penalty.name, chosen.fit.status) == ("ridge", "converged")
    assert fit_model(separated, defaults(), Penalty()).fit.status == "separated"


def test_held_out_rows_change_the_curve_and_not_the_fit():
    dataset = dataset_of(patients(600))
    new_rows = table_of(patients(200, seed=1), "ill")
    plain = fit_model(dataset, defaults())
    watched = fit_model(dataset, defaults(), held_out=dataset.design.rows("softmax", new_rows))
    assert watched.model().coefficients == plain.model().coefficients
    log_p = plain.model().log_probabilities(new_rows.features)
    assert watched.curve.losses()[-1] == pytest.approx(-log_p[new_rows.y, np.arange(200)].mean())
