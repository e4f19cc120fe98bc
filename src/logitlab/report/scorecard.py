"""A scorecard is shown as its card, and as a table of cut-offs."""

from logitlab.analysis.evaluation.assessment import Assessment
from logitlab.report.formats import UNKNOWN, amount, number, percent
from logitlab.report.tables import TextTable

LONGEST_BIN = 160  # in characters; a group may have thousands of levels


def card_tables(assessment: Assessment) -> list[TextTable]:
    """Return a table for each column, the most important first."""
    tables = []
    for column, bins in assessment.scorecard.groupby("column", sort=False):
        rows = [
            [
                _shortened(line["bin"]),
                number(line["points"], "d"),
                amount(line["rows"]),
                percent(line["events"] / line["rows"], 1) if line["rows"] else UNKNOWN,
                number(line["woe"], ".2f") if line["rows"] else UNKNOWN,
            ]
            for line in bins.to_dict("records")
        ]
        tables.append(TextTable(str(column), ["Bin", "Points", "Rows", "Events", "WoE"], rows, []))
    return tables


def _shortened(label: str) -> str:
    if len(label) <= LONGEST_BIN:
        return label
    return f"{label[:LONGEST_BIN].rsplit(', ', 1)[0]}, … (all are in scorecard.csv)"


def cut_off_table(assessment: Assessment) -> TextTable | None:
    if assessment.cut_offs is None:
        return None
    rows = [
        [number(cut_off, ".0f"), *(percent(share, 1) for share in shares)]
        for cut_off, *shares in assessment.cut_offs.to_numpy()
    ]
    header = ["Score of at least", "Accepted", "Event rate if accepted", "Event rate if declined"]
    note = f"These scores are {assessment.facts.validation}."
    return TextTable("Cut-offs", header, rows, [note])
