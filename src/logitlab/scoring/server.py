"""Answer MLflow's scoring protocol for one model.

MLflow's own server reads CSV with pandas' defaults, which turn the level "NA" into a gap and the
code "038.9" into a number. This one reads a request as `logitlab predict` reads a file.
"""

import json
from collections import Counter
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from logitlab.data.formats.cells import listed_cells
from logitlab.data.formats.raw_table import RawTable, ReadOptions, match_names
from logitlab.data.formats.reading import stream_cells
from logitlab.data.schema import Schema
from logitlab.errors import UserError, counted, listing, quoted
from logitlab.ports import LOOPBACK
from logitlab.scoring.model import Model
from logitlab.scoring.prediction import reading_for, score, typed_for, typed_pieces, with_nulls
from logitlab.scoring.reasons import NO_REASONS, Reasons

JSON = "application/json"
FILE_NAMES = {"text/csv": "request.csv", "application/vnd.apache.parquet": "request.parquet"}
# A web page can point its own host name at this machine. Its requests still carry that name.
ALLOWED_HOSTS = [LOOPBACK, "localhost"]

FORMS = ("dataframe_records", "dataframe_split", "instances", "inputs")


def scoring_app(model: Model, model_md5: str) -> Starlette:
    """Build the application, which has the same routes as MLflow's scoring server."""

    async def invocations(request: Request) -> Response:
        content_type = request.headers.get("content-type", "")
        body = await request.body()
        params = dict(request.query_params)  # A file has no other place for them.
        return await run_in_threadpool(_answer, model, model_md5, content_type, body, params)

    routes = [
        Route("/invocations", invocations, methods=["POST"]),
        Route("/ping", _healthy),
        Route("/health", _healthy),
        Route("/version", _protocol_version),
    ]
    host_check = Middleware(TrustedHostMiddleware, allowed_hosts=ALLOWED_HOSTS)
    return Starlette(routes=routes, middleware=[host_check])


def _healthy(request: Request) -> Response:
    return Response("\n", media_type=JSON)


def _protocol_version(request: Request) -> Response:
    return Response(version("mlflow"), media_type=JSON)


def _answer(
    model: Model, model_md5: str, content_type: str, body: bytes, params: dict[str, Any]
) -> Response:
    """Score the body of a request, or refuse it with the reason."""
    media_type, _, parameters = content_type.lower().partition(";")
    media_type = media_type.strip()
    charset = parameters.partition("charset=")[2].partition(";")[0].strip('" ')
    try:
        if media_type == JSON:
            request = _read_json(body)
            cells = _json_cells(request, model.data)
            reasons = _reasons(model, params | _json_params(request))
            scores = score(model, typed_for(model, cells), reasons=reasons)
        elif media_type in FILE_NAMES:
            reasons = _reasons(model, params)
            scores = _score_file(model, FILE_NAMES[media_type], body, charset, reasons)
        else:
            return _refusal(f"Set Content-Type to one of {listing([JSON, *FILE_NAMES])}.", 415)
    except UserError as error:
        return _refusal(str(error), 400)
    predictions = with_nulls(scores).to_dict("records")
    return JSONResponse({"predictions": predictions, "model_md5": model_md5})


def _reasons(model: Model, params: dict[str, Any]) -> Reasons | None:
    """Read the number of reasons. Any other parameter is ignored, as it is by MLflow."""
    count = params.get("reasons", NO_REASONS)
    if isinstance(count, str):  # A JSON number is still its text here.
        with suppress(ValueError):
            count = int(count)
    return None if count in (None, NO_REASONS) else Reasons(model, count)


def _json_params(request: dict[str, Any]) -> dict[str, Any]:
    params = request.get("params") or {}
    if not isinstance(params, dict):
        raise UserError('"params" must be an object, as in {"reasons": 3}.')
    return params


def _refusal(message: str, status: int) -> Response:
    return JSONResponse({"error_code": "BAD_REQUEST", "message": message}, status)


def _score_file(
    model: Model, name: str, body: bytes, charset: str, reasons: Reasons | None
) -> pd.DataFrame:
    """Score a CSV or Parquet body through the readers that `predict` uses."""
    # Excel starts UTF-8 with a mark, which is no part of the first column's name.
    encoding = "utf-8-sig" if charset in ("utf-8", "utf8") else charset or None
    reading = reading_for(model, ReadOptions(encoding=encoding))
    with TemporaryDirectory() as scratch:
        file = Path(scratch, name)
        file.write_bytes(body)
        pieces = typed_pieces(model, stream_cells(file, reading))
        return pd.concat([score(model, typed, reasons=reasons) for _, typed in pieces])


class JsonNumber(str):
    """A JSON number as it was written. In a column of codes, 250.10 is not the same as 250.1."""


def _json_cells(request: Any, schema: Schema) -> RawTable:
    """Return the request's cells in the columns that the model needs."""
    records = _read_records(request)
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


def _read_json(body: bytes) -> Any:
    try:
        request = json.loads(body, parse_int=JsonNumber, parse_float=JsonNumber)
        json.dumps(request, ensure_ascii=False).encode()  # half of a surrogate pair is not text
    except (ValueError, RecursionError) as error:
        raise UserError(f"The request is not valid JSON: {error}") from None
    return request


def _read_records(request: Any) -> list[dict[str, Any]]:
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
