"""A matched study is read as sets, of which only those with a case and a control say anything."""

from dataclasses import replace

import numpy as np
import pandas as pd

from logitlab.data.roles import subject_names
from logitlab.data.table import Table
from logitlab.errors import UserError, counted, quoted

NO_CONTRAST = "no case or no control in their set"


def in_matched_sets(table: Table, cells: pd.Series) -> Table:
    """Make each set a unit, and drop the sets without a contrast. The subjects are the sets."""
    _require_cases_and_controls(table)
    column = str(cells.name)
    has_no_set = subject_names(cells.loc[table.rows.index]).isna().to_numpy()
    table.read_log.drop(table.rows.index[has_no_set].tolist(), f'no "{column}"')
    table = table.weighted(table.weight * ~has_no_set)
    sets = table.rows["subject"].to_numpy()
    _require_counts_of_people(table, sets)
    cases, rows = np.bincount(sets, table.y), np.bincount(sets)
    has_contrast = (cases > 0) & (cases < rows)
    if not has_contrast.any():
        raise UserError(
            f'{table.source}: no set of "{column}" has both a case and a control without gaps. '
            "data.matched must name the column that a case shares with its controls."
        )
    log = table.read_log
    if gaps := log.dropped.get("a missing predictor"):
        message = (
            f"A matched model imputes nothing, so it leaves out {counted(gaps, 'row')} with a gap. "
            "That can bias it if the gaps depend on both the outcome and a predictor."
        )
        log.note("data_quality", [], message, remedy="A column in data.exclude costs no rows.")
    is_kept = has_contrast[sets]
    if not is_kept.all():
        log.drop(table.rows.index[~is_kept].tolist(), NO_CONTRAST)
        count = int((rows[~has_contrast] > 0).sum())
        message = (
            f'Left out for lack of a case or a control: {counted(count, "set")} of "{column}".'
        )
        log.note("independence", [column], message, sets_without_contrast=count)
    schema = table.schema.model_copy(update={"matched": column})
    table = replace(table, schema=schema, rows=table.rows.assign(unit=sets, whole=True))
    return table.weighted(table.weight * is_kept)


def _require_cases_and_controls(table: Table) -> None:
    schema = table.schema
    if len(schema.classes) != 2:
        raise UserError(
            f'data.matched needs cases and controls, but data.target "{schema.target}" has '
            f"{counted(len(schema.classes), 'value')}. Name the cases' value in data.positive."
        )
    if names := [column.name for column in schema.columns if column.kind in ("text", "pixel")]:
        raise UserError(
            f"data.matched cannot use words or pixels. Put {quoted(names)} in data.exclude."
        )


def _require_counts_of_people(table: Table, sets: np.ndarray) -> None:
    name = table.schema.weight
    if name is None:
        return
    if table.schema.has_sampling_weights or (table.weight % 1).any():
        raise UserError(
            f'data.matched needs data.weight to hold counts, and "{name}" holds sampling weights '
            "or fractions. Leave out one of the two settings."
        )
    if table.weight.max() > 1 and pd.Series(table.weight).groupby(sets).nunique().max() == 1:
        raise UserError(
            f'data.weight "{name}" is the same throughout each set of data.matched, so it may '
            "count people within a set, or whole sets. Write one row for each person, with a "
            "number of its own for each set, and leave out data.weight."
        )
