"""The tests of queries share these databases."""

import pytest
from databases import DuckDB, SQLite, postgres_server


@pytest.fixture(scope="module")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgres"])
def database(request):
    if request.param == "postgres":
        return request.getfixturevalue("postgres")
    return SQLite() if request.param == "sqlite" else DuckDB()
