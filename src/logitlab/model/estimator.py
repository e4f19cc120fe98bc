"""The trainer behind scikit-learn's estimator protocol, without importing scikit-learn."""

import warnings
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from logitlab.arrays import Floats
from logitlab.errors import UserError, suggestion
from logitlab.model.firth import objective_for
from logitlab.model.folds import FoldWeights, stratified_folds
from logitlab.model.inference import Inference, infer
from logitlab.model.inputs import as_classes, as_matrix, as_weights, conventional
from logitlab.model.objective import Objective
from logitlab.model.optimizers import Training, optimizer_for
from logitlab.model.penalties import Penalty
from logitlab.model.products import logits
from logitlab.model.rows import Rows, one_blas_thread
from logitlab.model.scaling import NOT_FINITE, Moments, centring
from logitlab.model.strategies import strategy_for
from logitlab.model.training import Status
from logitlab.model.tuning import TUNING_FOLDS, choose_strength, train_with_patience
from logitlab.progress import Progress


class NotFittedError(UserError, AttributeError):
    pass


@dataclass(eq=False)
class LogisticRegression:
    """Logistic regression for dense or sparse X. The parameters are those of `conf/`.

    `strength=None` is chosen by cross-validation. After `fit`, `coef_` and `intercept_` are in
    X's units, and `status_` says how the fit ended. One that diverged raises an error, and one
    that is separated or out of steps warns.
    """

    penalty: str = "ridge"
    strength: float | None = 1e-4
    strategy: str = "softmax"
    optimizer: str = "auto"
    standardize: bool = True
    l1_ratio: float = 0.5
    lr: float | None = None
    epochs: int = 5000
    tolerance: float = 1e-10
    batch_size: int | None = 64
    momentum: float = 0.9
    schedule: str = "constant"
    patience: int | None = None
    seed: int = 0
    verbose: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        training = Training(**{field.name: getattr(self, field.name) for field in fields(Training)})
        penalty = Penalty(self.penalty or "none", self.strength or 0.0, self.l1_ratio)
        optimizer_for(self.optimizer, penalty.name)
        classes, rows = self._rows(X, y, sample_weight)
        with one_blas_thread(), Progress("Fitting", self.verbose) as progress:
            objective = self._objective(rows, penalty)
            if self.strength is None and penalty.has_strength:
                strength = choose_strength(objective, self._folds(rows))
                objective = objective.on(rows, replace(penalty, strength=strength))
            fit = train_with_patience(
                objective, training, self.patience, lambda: self._folds(rows)[0], progress.tick
            )
        if fit.status == Status.DIVERGED:
            raise UserError(fit.message)
        if fit.status != Status.CONVERGED and not fit.stopped_early:
            warnings.warn(
                fit.message, conventional("ConvergenceWarning", UserWarning), stacklevel=2
            )
        beta = objective.scaling.to_units(fit.theta)
        if rows.strategy.joint:
            beta[:, 0] -= beta[:, 0].mean()
        self.classes_, self.intercept_, self.coef_ = classes, beta[:, 0], beta[:, 1:]
        self.status_, self.n_iter_, self.passes_ = fit.status.value, fit.steps, rows.passes
        self.strength_ = objective.penalty.l1 + objective.penalty.l2
        self.history_, self.n_features_in_ = fit.history.mean(axis=1), rows.columns
        self._fit, self._strategy, self._scaling = fit, rows.strategy, objective.scaling
        self._penalty = objective.penalty
        vars(self).pop("feature_names_in_", None)
        if (names := _names(X)) is not None:
            self.feature_names_in_ = names
        return self

    def inference(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, **options: Any
    ) -> Inference:
        """Standard errors, tests and intervals, given the data that was fitted.

        `groups` clusters the errors. The options are `robust`, `profile` and `level`.
        """
        self._logits(X)
        _, rows = self._rows(X, y, sample_weight)
        if groups is not None:
            kept = slice(None) if sample_weight is None else np.asarray(sample_weight) > 0
            groups = np.unique(np.asarray(groups)[kept], return_inverse=True)[1]
        objective = objective_for(rows, self._penalty, self._scaling)
        return infer(objective, self._fit, clusters=groups, **options)

    def predict_log_proba(self, X: Any) -> Floats:
        z = self._logits(X)
        return self._strategy.log_probabilities(z).T

    def predict_proba(self, X: Any) -> Floats:
        return np.exp(self.predict_log_proba(X))

    def decision_function(self, X: Any) -> Floats:
        """The logits. One-vs-one has one for each pair, and gives log-probabilities instead."""
        z = self._logits(X)
        if self._strategy.name == "ovo":
            return self._strategy.log_probabilities(z).T
        return z[0] if len(z) == 1 else z.T

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, as scikit-learn expects. Log-loss is the better guide."""
        return float(np.average(self.predict(X) == np.ravel(y), weights=sample_weight))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **values: Any) -> Self:
        known = list(self.get_params())
        for name in values.keys() - known:
            raise UserError(f'There is no parameter "{name}". {suggestion(name, known)}')
        vars(self).update(values)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(multi_class=self.penalty != "firth"),
            input_tags=InputTags(sparse=True),
        )

    def _rows(self, X: Any, y: Any, weight: Any) -> tuple[np.ndarray, Rows]:
        X = as_matrix(X)
        (classes, y), weight = as_classes(y, X.shape[0]), as_weights(weight, X.shape[0])
        if weight is not None and not weight.all():
            X, (present, y) = X[weight > 0], np.unique(y[weight > 0], return_inverse=True)
            classes, weight = classes[present], weight[weight > 0]
        if len(classes) < 2:
            raise UserError(f"y holds only one class, {classes[0]}. A model needs two or more.")
        return classes, Rows(X, y, weight, strategy_for(self.strategy, len(classes)))

    def _objective(self, rows: Rows, penalty: Penalty) -> Objective:
        if not self.standardize and self.optimizer == "auto":
            return objective_for(rows, penalty, centring(rows))
        moments = Moments.of(rows)
        scale = moments.standard_scale() if self.standardize else np.ones(rows.columns)
        return objective_for(rows, penalty, moments.scaling(scale))

    def _folds(self, rows: Rows) -> list[FoldWeights]:
        return stratified_folds(rows.y, rows.weight, TUNING_FOLDS, self.seed)

    def _logits(self, X: Any) -> Floats:
        if "coef_" not in vars(self):
            raise conventional("NotFittedError", NotFittedError)("Call fit before predicting.")
        names, known = _names(X), getattr(self, "feature_names_in_", None)
        if names is not None and known is not None and list(names) != list(known):
            raise UserError("The feature names should match those that were passed during fit.")
        X = as_matrix(X)
        if X.shape[1] != self.n_features_in_:
            raise UserError(
                f"X has {X.shape[1]} features, but LogisticRegression is expecting "
                f"{self.n_features_in_} features as input."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            z = logits(X, np.c_[self.intercept_, self.coef_])
        if not np.isfinite(z).all():
            raise UserError(NOT_FINITE)
        return z


def _names(X: Any) -> np.ndarray | None:
    names = np.asarray(getattr(X, "columns", [None]), dtype=object)
    return names if all(isinstance(name, str) for name in names) else None
