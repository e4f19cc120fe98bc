"""These tables hold the numbers behind the report's curves, as the result files have them."""

import pandas as pd

from logitlab.analysis.evaluation.assessment import Assessment
from logitlab.analysis.evaluation.subgroups import subgroup_table
from logitlab.files import round_for_hashing

DIGITS = 8  # as in metrics.json
# The ends of a smooth curve are so loosely fitted that later digits differ between processors.
CALIBRATION_DIGITS = 5


def score_tables(assessment: Assessment) -> dict[str, pd.DataFrame]:
    """Return each table by its file's name. One that does not apply has only its header."""
    subgroups = subgroup_table(assessment.subgroups, in_sample=assessment.out_of_sample is None)
    return {
        "subgroups.csv": _rounded(subgroups, DIGITS),
        "gains.csv": _rounded(assessment.gains, DIGITS),
        "calibration.csv": _rounded(_calibration_table(assessment), CALIBRATION_DIGITS),
        "decision_curve.csv": _rounded(_decision_table(assessment), DIGITS),
    }


def _calibration_table(assessment: Assessment) -> pd.DataFrame:
    curves = {"group": assessment.calibration_curve, "smooth": assessment.smooth_calibration}
    tables = [
        pd.DataFrame({"kind": kind, **vars(curve)}) for kind, curve in curves.items() if curve
    ]
    return pd.concat(tables, ignore_index=True)


def _decision_table(assessment: Assessment) -> pd.DataFrame:
    names = ["threshold", "net_benefit", "net_benefit_of_all"]
    curve = assessment.decision_curve
    if curve is None:
        return pd.DataFrame(columns=names)
    columns = [curve.thresholds, curve.of_model, curve.of_acting_on_all]
    return pd.DataFrame(dict(zip(names, columns, strict=True)))


def _rounded(table: pd.DataFrame, digits: int) -> pd.DataFrame:
    rounded = table.copy()
    for name in table.select_dtypes(float):
        rounded[name] = pd.Series(round_for_hashing(table[name].tolist(), digits), dtype=float)
    return rounded
