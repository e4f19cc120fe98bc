"""Read the JSON forms of MLflow's scoring protocol as the cells of a table."""

import json
from collections import Counter
from typing import Any

from logitlab.data.formats.frames import listed_cells
from logitlab.data.formats.names import match_names
from logitlab.data.formats.raw_table import RawTable
from logitlab.data.schema import Schema
from logitlab.errors import UserError, counted, quoted

FORMS = ("dataframe_records", "dataframe_split", "instances", "inputs")


class JsonNumber(str):
    """A JSON number as it was written. In a column of codes, 250.10 is not the same as 250.1."""


def read_json_rows(body: bytes, schema: Schema) -> RawTable:
    """Return the request's cells in the columns that the model needs."""
    records = _read_records(body)
    names = dict.fromkeys(name for record in records for name in record)
    given_names = match_names((column.name for column in schema.inputs), names)
    columns = {}
    for column in schema.inputs:
        if name := given_names.get(column.name):
            values = [record.get(name) for record in records]
            if column.kind in ("number", "pixel"):
                values = [float(v) if isinstance(v, JsonNumber) else v for v in values]
            columns[name] = values
    return listed_cells(columns, len(records))


def _read_records(body: bytes) -> list[dict[str, Any]]:
    try:
        request = json.loads(body, parse_int=JsonNumber, parse_float=JsonNumber)
        json.dumps(request, ensure_ascii=False).encode()  # half of a surrogate pair is not text
    except (ValueError, RecursionError) as error:
        raise UserError(f"The request is not valid JSON: {error}") from None
    forms = [form for form in FORMS if isinstance(request, dict) and form in request]
    if len(forms) != 1:
        raise UserError(f"Send a JSON object with exactly one of the keys {quoted(FORMS)}.")
    (form,) = forms
    records = _records(form, request[form])
    if not records:
        raise UserError(f'The request has no rows in "{form}".')
    return records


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
