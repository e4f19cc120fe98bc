"""This is the script that logitlab replaces: Polars and a scikit-learn pipeline.

python usual_job.py train FILE SOLVER [--tune]
python usual_job.py predict FILE

It makes five folds and a final fit. It has no checks, intervals, report or tracking.
"""

import sys
import warnings

import joblib
import numpy as np
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

MODEL_FILE = "model.joblib"


def train(file: str, solver: str, is_tuned: bool) -> None:
    frame = pl.read_csv(file).drop("loan_id", strict=False)
    y = frame.drop_in_place("y").to_numpy()
    numbers = [name for name, kind in frame.schema.items() if kind.is_numeric()]
    categories = [name for name in frame.columns if name not in {*numbers, "message"}]
    parts = [
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numbers),
        (OneHotEncoder(drop="first", handle_unknown="ignore"), categories),
    ]
    if "message" in frame.columns:
        parts.append((TfidfVectorizer(min_df=2, sublinear_tf=True), "message"))
    if is_tuned:
        classifier = LogisticRegressionCV(solver=solver, scoring="neg_log_loss", max_iter=1000)
    else:
        classifier = LogisticRegression(C=np.inf, solver=solver, max_iter=1000)
    pipeline = make_pipeline(make_column_transformer(*parts), classifier)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    print(-cross_val_score(pipeline, frame, y, cv=folds, scoring="neg_log_loss").mean())
    joblib.dump(pipeline.fit(frame, y), MODEL_FILE)


def predict(file: str) -> None:
    frame = pl.read_csv(file)
    probability = joblib.load(MODEL_FILE).predict_proba(frame)[:, 1]
    frame.with_columns(probability=probability, prediction=probability >= 0.5).write_csv("out.csv")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1] == "train":
        train(sys.argv[2], sys.argv[3], is_tuned="--tune" in sys.argv)
    else:
        predict(sys.argv[2])
