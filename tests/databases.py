"""Real databases, each of which loads a CSV file in its usual ways and runs a query on it."""

import csv
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest
import sqlglot
from psycopg import sql as composing

from logitlab.data.formats.cells import frame_cells
from logitlab.data.parse import parse_predictors
from logitlab.scoring.prediction import score
from logitlab.scoring.sql.dialects import dialect_named
from logitlab.scoring.sql.scores import scoring_query

POSTGRES_TYPES = {"i": "bigint", "f": "double precision", "b": "boolean"}


def cells_of(path, is_typed):
    """Read a file as pandas types it, or as text in which a gap is "" or "NA"."""
    if is_typed:
        return pd.read_csv(path)
    with Path(path).open(encoding="utf-8", newline="") as file:
        names, *rows = csv.reader(file)
    return pd.DataFrame(rows, columns=names, dtype=object)


def result_of(cursor):
    return pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])


class SQLite:
    dialect = "sqlite"

    def run(self, query, path, is_typed):
        with closing(sqlite3.connect(":memory:")) as connection:
            cells_of(path, is_typed).to_sql("input", connection, index=False)
            return result_of(connection.execute(query))


class DuckDB:
    """This also runs the queries of other dialects, as sqlglot translates them."""

    def __init__(self, dialect="duckdb"):
        self.dialect = dialect
        self.connection = duckdb.connect(config={"threads": 1})

    def run_on_view(self, query, select):
        self.connection.execute(f"CREATE OR REPLACE VIEW input AS {select}")
        return result_of(self.connection.execute(query))

    def run(self, query, path, is_typed):
        if self.dialect != "duckdb":
            (query,) = sqlglot.transpile(query, read=self.dialect, write="duckdb")
        if is_typed:
            self.connection.read_csv(str(path), header=True, sep=",").create_view("input")
        else:
            self.connection.from_df(cells_of(path, is_typed)).create_view("input")
        return result_of(self.connection.execute(query))


class PostgreSQL:
    dialect = "postgres"

    def __init__(self, connection):
        self.connection = connection

    def run_on_view(self, query, select):
        with self.connection.transaction(force_rollback=True):
            self.connection.execute(f"CREATE VIEW input AS {select}")
            return result_of(self.connection.execute(query))

    def run(self, query, path, is_typed):
        cells = cells_of(path, is_typed)
        columns = composing.SQL(", ").join(
            composing.Identifier(name) + composing.SQL(" " + POSTGRES_TYPES.get(dtype.kind, "text"))
            for name, dtype in cells.dtypes.items()
        )
        with self.connection.transaction(force_rollback=True), self.connection.cursor() as cursor:
            cursor.execute(composing.SQL("CREATE TABLE input ({})").format(columns))
            with cursor.copy("COPY input FROM STDIN") as copy:
                for row in cells.astype(object).where(cells.notna(), None).to_numpy():
                    copy.write_row(row)
            return result_of(cursor.execute(query))


@contextmanager
def postgres_server():
    """Start a server that listens only on a socket in its own folder. Skip if there is none."""
    debian_folders = map(str, Path("/usr/lib/postgresql").glob("*/bin"))
    initdb = shutil.which("initdb", path=os.pathsep.join([os.environ["PATH"], *debian_folders]))
    if not initdb or os.name != "posix":
        pytest.skip("PostgreSQL is not installed")
    pg_ctl = Path(initdb).resolve().with_name("pg_ctl")
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(*words):
            subprocess.run(
                [*words, "-D", "data"], cwd=folder, user=user, check=True, capture_output=True
            )

        run(initdb, "--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8", "--locale=C")
        options = f"-c listen_addresses='' -c unix_socket_directories='{folder}' -c fsync=off"
        run(pg_ctl, "start", "--wait", "--log=log", "-o", f"{options} -p 5432 -c jit=off")
        try:
            address = {"host": folder, "port": 5432, "user": "test", "dbname": "postgres"}
            with psycopg.connect(**address, autocommit=True) as connection:
                yield PostgreSQL(connection)
        finally:
            run(pg_ctl, "stop", "--mode=immediate")


def predicted(model, path):
    cells = frame_cells(cells_of(path, is_typed=False).astype("str"))
    return score(model, parse_predictors(model.data, cells)).reset_index(drop=True)


def assert_same(result, expected):
    names = list(expected.columns)
    assert list(result.columns[-len(names) :]) == names
    probabilities = result[names[1:-1]].to_numpy(float)
    np.testing.assert_allclose(probabilities, expected[names[1:-1]], rtol=0, atol=1e-9)
    assert result["prediction"].tolist() == expected["prediction"].tolist()


def check(database, model, rows, folder, typings=(False, True)):
    """Compare the query with `predict`. Typing changes how an unusual cell is spelt in a flag."""
    path = folder / "new.csv"
    rows.to_csv(path, index=False)
    query = scoring_query(model, dialect_named(database.dialect))
    expected = predicted(model, path)
    for is_typed in typings:
        result = database.run(query, path, is_typed)
        assert list(result.columns) == [*rows.columns, *expected.columns]
        assert_same(result, expected)
        if not is_typed:
            assert result["flags"].tolist() == expected["flags"].tolist()
