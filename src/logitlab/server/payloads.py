"""Read the JSON forms of MLflow's scoring protocol as a table of text."""

import json
from collections import Counter
from typing import Any

import pandas as pd

from logitlab.errors import UserError, counted, quoted

FORMS = ("dataframe_records", "dataframe_split", "instances", "inputs")
CONSTANTS = {"NaN": "", "Infinity": "inf", "-Infinity": "-inf"}  # Python's JSON writes these


def read_json_rows(body: bytes) -> pd.DataFrame:
    """Return the request's rows. Each cell keeps its spelling, as it would in a CSV file."""
    try:
        request = json.loads(body, parse_int=str, parse_float=str, parse_constant=CONSTANTS.get)
    except (ValueError, RecursionError) as error:
        raise UserError(f"The request is not valid JSON: {error}") from None
    forms = [form for form in FORMS if isinstance(request, dict) and form in request]
    if len(forms) != 1:
        raise UserError(f"Send a JSON object with exactly one of the keys {quoted(FORMS)}.")
    (form,) = forms
    records = _records(form, request[form])
    if not records:
        raise UserError(f'The request has no rows in "{form}".')
    names = dict.fromkeys(name for record in records for name in record)
    columns = {name: [_as_text(name, record.get(name)) for record in records] for name in names}
    return pd.DataFrame(columns, index=range(len(records)), dtype="str")


def _records(form: str, content: Any) -> list[dict[str, Any]]:
    if form == "dataframe_split":
        return _records_of_split(content)
    if isinstance(content, dict):
        return _records_of_columns(content)
    if _is_list_of(dict, content):
        return content
    raise UserError(f'"{form}" must name its columns, as in [{{"age": 61, "ward": "east"}}].')


def _records_of_split(content: Any) -> list[dict[str, Any]]:
    has_names = isinstance(content, dict) and _is_list_of(str, content.get("columns"))
    if not has_names or not _is_list_of(list, content.get("data")):
        raise UserError('"dataframe_split" needs "columns", a list of names, and "data", the rows.')
    names = content["columns"]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"The request has more than one column {quoted(repeated)}. Rename one.")
    for number, row in enumerate(content["data"], 1):
        if len(row) != len(names):
            raise UserError(
                f"Row {number} of the request has {counted(len(row), 'cell')}, "
                f'but "columns" has {len(names)}.'
            )
    return [dict(zip(names, row, strict=True)) for row in content["data"]]


def _records_of_columns(columns: dict[str, Any]) -> list[dict[str, Any]]:
    """Turn a list for each column into records. With no lists, the object is one record."""
    lengths = [len(cells) for cells in columns.values() if isinstance(cells, list)]
    if not lengths:
        return [columns]
    rows = max(lengths)
    for name, cells in columns.items():
        if not isinstance(cells, list) or len(cells) != rows:
            raise UserError(
                f'Column "{name}" of the request must be a list of {counted(rows, "value")}, '
                "like the longest column."
            )
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _is_list_of(kind: type, content: Any) -> bool:
    return isinstance(content, list) and all(isinstance(item, kind) for item in content)


def _as_text(column: str, cell: Any) -> str:
    if isinstance(cell, list | dict):
        raise UserError(
            f'Column "{column}" of the request holds a list or an object. Give one value a cell.'
        )
    return "" if cell is None else str(cell)
