"""The page lists the columns among which `features.select` chose."""

from logitlab.analysis.evaluation.assessment import Assessment
from logitlab.report import formats
from logitlab.report.tables import MOST_LINES, TextTable


def selection_table(assessment: Assessment) -> TextTable | None:
    if not assessment.training or assessment.training.selection.empty:
        return None
    lines = assessment.training.selection
    folds = len(assessment.training.validation.columns)
    rows = [
        [
            line["column"],
            formats.number(line["information_value"], ".3f"),
            "yes" if line["kept"] else "no",
            f"{line['folds_kept']} of {folds}" if folds else "",
            line["reason"],
        ]
        for line in lines.head(MOST_LINES).to_dict("records")
    ]
    notes = []
    if folds:
        notes.append("Each fold chose its own columns, so the scores allow for the choice.")
    if len(lines) > MOST_LINES:
        notes.append(f"{len(lines) - MOST_LINES:,} more are in selection.csv.")
    header = ["Column", "Information value", "Kept", "Folds that kept it", "Reason"]
    return TextTable("The candidates", header, rows, notes)
