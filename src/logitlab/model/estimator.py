"""The estimator offers the trainer through scikit-learn's protocol, without importing it."""

import warnings
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from logitlab.arrays import Floats
from logitlab.errors import UserError, suggestion
from logitlab.model.fast.threads import one_blas_thread
from logitlab.model.firth import require_firth_to_apply
from logitlab.model.inference import Inference, infer
from logitlab.model.inputs import as_classes, as_matrix, as_weights, column_names, sklearn_class
from logitlab.model.losses import logits
from logitlab.model.objective import LogLoss
from logitlab.model.optimizers import Training, optimizer_for
from logitlab.model.penalties import Penalty
from logitlab.model.rows import Rows
from logitlab.model.scaling import NOT_FINITE, Moments, centring
from logitlab.model.strategies import strategy_for
from logitlab.model.training import Fit, Status, objective_for
from logitlab.model.tuning import (
    TUNING_FOLDS,
    FoldWeights,
    choose_strength,
    stratified_folds,
    train_with_patience,
)
from logitlab.progress import Progress


class NotFittedError(UserError, AttributeError):
    """The estimator was asked to predict before it was fitted."""


@dataclass(eq=False)
class LogisticRegression:
    """This is logistic regression for dense or sparse X. The parameters are those of `conf/`.

    `strength=None` is chosen by cross-validation. For `lr`, `epochs` and `schedule`, None is the
    optimiser's own default. After `fit`, `coef_` and `intercept_` are in X's units, and `status_`
    says how the fit ended.
    """

    penalty: str = "ridge"
    strength: float | None = 1e-4
    strategy: str = "softmax"
    optimizer: str = Training.optimizer
    standardize: bool = True
    l1_ratio: float = Penalty.l1_ratio
    lr: float | None = None
    epochs: int | None = None
    tolerance: float = Training.tolerance
    batch_size: int | None = Training.batch_size
    momentum: float = Training.momentum
    schedule: str | None = None
    patience: int | None = None
    seed: int = Training.seed
    verbose: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A fit that diverges raises an error, and one that falls short warns."""
        training = Training(**{field.name: getattr(self, field.name) for field in fields(Training)})
        penalty = Penalty(self.penalty or "none", self.strength or 0.0, self.l1_ratio)
        optimizer_for(self.optimizer, penalty.name)  # Refuse a bad pairing before any work.
        classes, rows = self._classes_and_rows(X, y, sample_weight)
        require_firth_to_apply(penalty, rows)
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
            category = sklearn_class("ConvergenceWarning", UserWarning)
            warnings.warn(fit.message, category, stacklevel=2)
        self.classes_ = classes
        self._store_fit(objective, rows, fit)
        self._store_names(column_names(X))
        return self

    def inference(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, **options: Any
    ) -> Inference:
        """Return standard errors, tests and intervals, given the data that was fitted.

        `groups` clusters the errors. The options are `robust`, `profile` and `level`.
        """
        self._logits(X)  # This refuses an unfitted model, and an X with other columns.
        _, rows = self._classes_and_rows(X, y, sample_weight)
        clusters = None
        if groups is not None:
            groups = np.asarray(groups)
            if sample_weight is not None:
                groups = groups[np.asarray(sample_weight) > 0]
            _, clusters = np.unique(groups, return_inverse=True)
        objective = objective_for(rows, self._penalty, self._scaling)
        return infer(objective, self._fit, clusters=clusters, **options)

    def predict_log_proba(self, X: Any) -> Floats:
        z = self._logits(X)
        return self._strategy.log_probabilities(z).T

    def predict_proba(self, X: Any) -> Floats:
        """Return the probabilities, (rows, classes), in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def decision_function(self, X: Any) -> Floats:
        """Return the logits. One-vs-one has none for a class, so it gives log-probabilities."""
        z = self._logits(X)
        if self._strategy.name == "ovo":
            return self._strategy.log_probabilities(z).T
        return z[0] if len(z) == 1 else z.T

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row."""
        most_probable = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[most_probable]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy, as scikit-learn expects. Log-loss is the better guide."""
        return float(np.average(self.predict(X) == np.ravel(y), weights=sample_weight))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **values: Any) -> Self:
        known = list(self.get_params())
        for name in values:
            if name not in known:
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

    def _classes_and_rows(self, X: Any, y: Any, weight: Any) -> tuple[np.ndarray, Rows]:
        """Check the data. Rows without weight are dropped, as is a class that has only those."""
        X = as_matrix(X)
        classes, y = as_classes(y, X.shape[0])
        weight = as_weights(weight, X.shape[0])
        if weight is not None and not weight.all():
            kept = weight > 0
            X = X[kept]
            weight = weight[kept]
            present, y = np.unique(y[kept], return_inverse=True)
            classes = classes[present]
        if len(classes) < 2:
            raise UserError(f"y holds only one class, {classes[0]}. A model needs two or more.")
        if self.strategy == "ordinal" and len(classes) > 2 and classes.dtype.kind not in "iuf":
            raise UserError("strategy=ordinal needs y as numbers, which give the classes' order.")
        return classes, Rows(X, y, weight, strategy_for(self.strategy, len(classes)))

    def _objective(self, rows: Rows, penalty: Penalty) -> LogLoss:
        if not self.standardize and self.optimizer == "auto":
            # This optimiser needs no exact means, which saves a pass over the rows.
            return objective_for(rows, penalty, centring(rows))
        # Without a penalty, the scale does not change its answer either.
        is_rough = penalty.is_none and self.optimizer == "auto"
        moments = Moments.roughly(rows) if is_rough else Moments.of(rows)
        scale = moments.standard_scale() if self.standardize else np.ones(rows.columns)
        return objective_for(rows, penalty, moments.scaling(scale))

    def _folds(self, rows: Rows) -> list[FoldWeights]:
        return stratified_folds(rows.y, rows.weight, TUNING_FOLDS, self.seed)

    def _store_fit(self, objective: LogLoss, rows: Rows, fit: Fit) -> None:
        beta = objective.coefficients(fit.theta)
        self.intercept_ = beta[:, 0]
        if objective.strategy.name == "softmax":  # Only differences matter.
            self.intercept_ = beta[:, 0] - beta[:, 0].mean()
        self.coef_ = beta[:, 1:]
        self.strength_ = objective.penalty.l1 + objective.penalty.l2
        self.status_ = fit.status.value
        self.history_ = fit.history / objective.strategy.models
        self.n_iter_ = fit.steps
        self.passes_ = rows.passes
        self.n_features_in_ = rows.columns
        # The objective itself is not kept, because it holds the user's rows.
        self._fit = fit
        self._strategy = objective.strategy
        self._scaling = objective.scaling
        self._penalty = objective.penalty

    def _store_names(self, names: np.ndarray | None) -> None:
        if names is None:
            vars(self).pop("feature_names_in_", None)  # An earlier fit may have left them.
        else:
            self.feature_names_in_ = names

    def _logits(self, X: Any) -> Floats:
        """Check that X is like the fitted data, and return its logits, (logits, rows)."""
        if "coef_" not in vars(self):
            raise sklearn_class("NotFittedError", NotFittedError)("Call fit before predicting.")
        names = column_names(X)
        fitted_names = getattr(self, "feature_names_in_", None)
        if names is not None and fitted_names is not None and list(names) != list(fitted_names):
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
