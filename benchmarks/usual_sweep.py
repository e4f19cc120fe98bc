"""Run a trial as it is usually written: Hydra, scikit-learn, and an MLflow call at each step.

It does less than a trial of logitlab. It has one holdout in place of ten folds, runs no checks
and logs no model.
"""

import hydra
import pandas as pd
from omegaconf import DictConfig
from scipy.special import softmax
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.multiclass import OneVsOneClassifier
from sklearn.preprocessing import scale

import logitlab.pipeline.tracking  # noqa: F401  (switches MLflow's telemetry off)
from logitlab.pipeline.workspace.project import SAMPLES

STEPS = 500  # as many as `optimizer=gd` takes at most


@hydra.main(version_base="1.3")
def trial(config: DictConfig) -> None:
    import mlflow

    frame = pd.read_csv(SAMPLES / "penguins.csv").dropna()
    y = frame.pop("species")
    X, X_test, y, y_test = train_test_split(scale(pd.get_dummies(frame)), y, random_state=0)
    # SGDClassifier has no softmax, so that trial is one-vs-rest too.
    model = SGDClassifier("log_loss", learning_rate="constant", eta0=config.lr)
    if config.strategy == "ovo":
        model = OneVsOneClassifier(model)
    parts = {"train_log_loss": (X, y), "val_log_loss": (X_test, y_test)}
    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    with mlflow.start_run():
        mlflow.log_params(dict(config))
        for step in range(STEPS):
            model.partial_fit(X, y, classes=sorted(set(y)))
            for key, (rows, truth) in parts.items():
                loss = log_loss(truth, softmax(model.decision_function(rows), axis=1))
                mlflow.log_metric(key, loss, step)


if __name__ == "__main__":
    trial()
