"""What a run prints when it ends."""

from pathlib import Path

from logitlab.errors import counted, quoted
from logitlab.files import read_json

HEADLINES = {"log_loss": "log-loss", "roc_auc": "ROC AUC", "brier": "Brier", "accuracy": "accuracy"}


def summary(folder: Path) -> str:
    about, metrics = read_json(folder / "run.json"), read_json(folder / "metrics.json")
    classes, penalty, reference = about["classes"], about["penalty"], about["reference"]
    outcome = f'the event is "{classes[1]}"' if len(classes) == 2 else quoted(classes, 10)
    strength = f" at {penalty['strength']:.3g}" if penalty["strength"] else ""
    prefix, scope = ("", "out of sample") if "log_loss" in metrics else ("train_", "in sample only")
    scores = ", ".join(f"{label} {metrics[prefix + key]:.4f}" for key, label in HEADLINES.items())
    subsample = f", on a subsample of {reference['rows']:,} rows" if reference["subsample"] else ""
    lines = [
        ("Data", f"{about['source']}, {counted(about['rows'], 'row')}"),
        ("Target", f"{about['target']}: {outcome}"),
        ("Penalty", f"{penalty['name']}{strength} ({penalty['reason']})"),
        ("Fit", about["message"]),
        ("Scores", f"{scores} ({scope})"),
        (
            "Reference",
            f"{reference['verdict']}: probabilities are within "
            f"{max(reference['probability_gap'], 1e-7):.1g} of scikit-learn's{subsample}",
        ),
    ]
    for finding in read_json(folder / "checks.json")["findings"]:
        if finding["severity"] != "ok":
            lines += [("Warning", finding["message"]), ("", finding["remedy"])]
    return "\n".join(f"{label:<10}{text}" for label, text in lines if text)
