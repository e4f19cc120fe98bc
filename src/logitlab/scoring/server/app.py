"""Answer MLflow's scoring protocol for one model.

MLflow's own server reads CSV with pandas' defaults, which turn the level "NA" into a gap and the
code "038.9" into a number. This one reads a request as `logitlab predict` reads a file.
"""

from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from logitlab.data.formats.raw_table import ReadOptions
from logitlab.data.formats.reading import stream_cells
from logitlab.errors import UserError, listing
from logitlab.pipeline.workspace.models import reading_for
from logitlab.ports import LOOPBACK
from logitlab.scoring.model import Model
from logitlab.scoring.prediction import score, typed_for, typed_pieces
from logitlab.scoring.server.payloads import read_json_rows

JSON = "application/json"
FILE_NAMES = {"text/csv": "request.csv", "application/vnd.apache.parquet": "request.parquet"}
# A web page can point its own host name at this machine. Its requests still carry that name.
ALLOWED_HOSTS = [LOOPBACK, "localhost"]


def scoring_app(model: Model) -> Starlette:
    """Build the application, which has the same routes as MLflow's scoring server."""

    async def invocations(request: Request) -> Response:
        content_type = request.headers.get("content-type", "")
        return await run_in_threadpool(_answer, model, content_type, await request.body())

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


def _answer(model: Model, content_type: str, body: bytes) -> Response:
    """Score the body of a request, or refuse it with the reason."""
    media_type, _, parameters = content_type.lower().partition(";")
    media_type = media_type.strip()
    charset = parameters.partition("charset=")[2].partition(";")[0].strip('" ')
    try:
        if media_type == JSON:
            scores = score(model, typed_for(model, read_json_rows(body, model.data)))
        elif media_type in FILE_NAMES:
            scores = _score_file(model, FILE_NAMES[media_type], body, charset)
        else:
            return _refusal(f"Set Content-Type to one of {listing([JSON, *FILE_NAMES])}.", 415)
    except UserError as error:
        return _refusal(str(error), 400)
    return JSONResponse({"predictions": scores.to_dict("records")})


def _refusal(message: str, status: int) -> Response:
    return JSONResponse({"error_code": "BAD_REQUEST", "message": message}, status)


def _score_file(model: Model, name: str, body: bytes, charset: str) -> pd.DataFrame:
    """Score a CSV or Parquet body through the readers that `predict` uses."""
    # Excel starts UTF-8 with a mark, which is no part of the first column's name.
    encoding = "utf-8-sig" if charset in ("utf-8", "utf8") else charset or None
    reading = reading_for(model, ReadOptions(encoding=encoding))
    with TemporaryDirectory() as scratch:
        file = Path(scratch, name)
        file.write_bytes(body)
        pieces = typed_pieces(model, stream_cells(file, reading))
        return pd.concat([score(model, typed) for _, typed in pieces])
