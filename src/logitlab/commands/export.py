"""`logitlab export` writes a model as one SQL query."""

from pathlib import Path

from logitlab.errors import UserError, quoted
from logitlab.files import fingerprint, write_text
from logitlab.pipeline.workspace.models import find_model_and_md5
from logitlab.pipeline.workspace.ownership import require_outside_project_data
from logitlab.pipeline.workspace.project import Project
from logitlab.scoring.reasons import Reasons, columns_with_rough_means
from logitlab.scoring.sql.dialects import dialect_named
from logitlab.scoring.sql.query import TABLE
from logitlab.scoring.sql.scores import scoring_query

SIGNATURE_START = "\n/* Written by logitlab export. Checksum: "


def export(
    project: Project,
    model_name: str | None,
    dialect_name: str,
    output: Path,
    reason_count: int | None,
) -> None:
    """Write the query to `output`, and say what it expects."""
    model, model_md5 = find_model_and_md5(project, model_name)
    reasons = None if reason_count is None else Reasons(model, reason_count)
    dialect = dialect_named(dialect_name)
    _require_safe(output)
    query = scoring_query(model, dialect, reasons)
    write_text(output, _signed(f"{query}\n/* The MD5 of its model.json is {model_md5}. */"))
    print(f"The query is for {dialect.title}, and scores the table or view `{TABLE}`.")
    plain_names = {column.name for column in model.data.plain_columns}
    derived = [column.name for column in model.data.columns if column.name not in plain_names]
    if derived:
        names = quoted(derived, most=len(derived))
        print(f"It does not compute derived columns, so `{TABLE}` must also have {names}.")
    if reasons and (rough := columns_with_rough_means(model)):
        print(f"Reasons are approximate for {quoted(rough)}. Train again to make them exact.")
    print(f"\nQuery: {output}")


def _signed(query: str) -> str:
    """End the query with a comment that shows who wrote it, and whether it was edited since."""
    return f"{query}{SIGNATURE_START}{fingerprint(query)} */\n"


def _require_safe(output: Path) -> None:
    """Refuse an output that would cost the user a file, or be read as data."""
    require_outside_project_data(output, "--output")
    if output.exists() and not output.is_file():
        raise UserError(f"{output} is not a file. Give the name of a file as --output.")
    if output.exists() and output.stat().st_size and not _is_as_exported(output):
        raise UserError(
            f"The query would replace {output}, which logitlab did not write, or which was edited "
            "since. Move it, or give another --output."
        )


def _is_as_exported(path: Path) -> bool:
    """Read the file with any line ends, since git may have changed them."""
    text = path.read_text(encoding="utf-8", errors="replace")
    query, _, _ = text.rpartition(SIGNATURE_START)
    return text == _signed(query)
