"""These checks say whether the rows can bear a recalibration, and whether it helped."""

from logitlab.analysis.recalibration.refit import Refit
from logitlab.checks.finding import Finding
from logitlab.data.table import Table
from logitlab.errors import UserError, counted, quoted

CHECK = "recalibration"
FEWEST_OF_A_CLASS = 5  # one for each of the usual folds
FEWEST_EVENTS = 10  # With fewer, the slope is noise, and its interval's approximation fails.
ADVISED_EVENTS = 100  # for estimating calibration (Vergouwe and others, 2005)


def require_enough_rows(table: Table) -> None:
    """Refuse rows from which some class's intercept, or the slope, cannot be learnt."""
    classes = table.schema.classes
    counts = table.class_counts.round()
    fewest = FEWEST_EVENTS if len(classes) == 2 else FEWEST_OF_A_CLASS
    if absent := [label for label, count in zip(classes, counts, strict=True) if count == 0]:
        problem = f'no row has {quoted(absent)} in "{table.schema.target}"'
    elif counts.min() < fewest:
        problem = _rarest_class(table)
    else:
        return
    raise UserError(
        f"{table.source}: {problem}. A recalibration needs at least {fewest} observations of each "
        f"class, and {ADVISED_EVENTS} are advised. Give a file with more rows."
    )


def findings_on(refit: Refit, table: Table) -> list[Finding]:
    """Warn of whatever makes the new model doubtful."""
    findings = []
    if table.class_counts.round().min() < ADVISED_EVENTS:
        message = f"The estimates are rough, because {_rarest_class(table)}."
        remedy = f"Recalibrate again when there are {ADVISED_EVENTS} of each class."
        findings.append(warning(message, remedy))
    if refit.holds_slope:
        message = (
            "The old model's scores do not overlap between the classes, so no slope fits best. "
            "The slope was held at 1 and only the intercept was refitted, with no interval."
        )
        findings.append(warning(message, "Recalibrate on more rows to estimate the slope."))
    elif refit.slope.low <= 0:
        message = "The slope's interval includes 0, so the model may be of no use on these rows."
        findings.append(warning(message, "Gather more rows, or train a new model."))
    if refit.log_loss_change.value >= 0:
        message = "Out of sample, the new model's log-loss is no lower than the old model's."
        findings.append(warning(message, "Keep the old model."))
    return findings


def warning(message: str, remedy: str = "") -> Finding:
    return Finding("warning", message, remedy, check=CHECK)


def _rarest_class(table: Table) -> str:
    rarest = table.class_counts.argmin()
    observations = counted(round(table.class_counts[rarest]), "observation")
    return f'the class "{table.schema.classes[rarest]}" has only {observations}'
