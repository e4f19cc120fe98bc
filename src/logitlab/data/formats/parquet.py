"""Read Parquet files, alone or as the parts of a folder, with the columns that pandas shows."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from logitlab.data.formats.cells import cells_of, column_names
from logitlab.data.formats.raw_table import (
    DeclaredLevels,
    RawTable,
    ReadOptions,
    match_names,
    rows_at_a_time,
    same_columns,
    tidy,
)
from logitlab.errors import UserError

SUFFIXES = {".parquet", ".pq"}
FIRST_BYTES = b"PAR1"
UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # 007 is a code, and stays text.

Partition = dict[str, str | None]


@dataclass(frozen=True)
class ParquetPart:
    """This is one file, with what it takes from the folder that it belongs to."""

    path: Path
    partition: Partition  # the columns that its folders name, as in year=2024
    schema: pa.Schema  # the columns of the whole folder, in types that hold every file's values


def is_parquet(path: Path) -> bool:
    """Say whether a file is Parquet. Hive gives its parts no suffix, so the content counts too."""
    if path.suffix.lower() in SUFFIXES:
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(FIRST_BYTES) + 1) == FIRST_BYTES + b"\x15"  # A page header follows.


def estimated_cells(path: Path) -> int:
    """Return the number of cells that the file says it has."""
    with _opened(path) as file:
        return file.metadata.num_rows * file.metadata.num_columns


def parquet_parts(paths: list[Path], root: Path, options: ReadOptions) -> list[ParquetPart]:
    """Describe those of the files that have rows. `root` is their folder, or the only file."""
    schemas = {}
    for path in paths:
        with _opened(path) as file:
            if file.metadata.num_rows:
                schemas[path] = file.schema_arrow
    if not schemas:
        return []
    schema = _common_schema(schemas, options)
    partitions = {path: _partition(path.relative_to(root)) for path in schemas}
    for name in dict.fromkeys(name for partition in partitions.values() for name in partition):
        if name not in schema.names:
            values = {partition.get(name) for partition in partitions.values()}
            are_integers = all(PLAIN_INTEGER.fullmatch(value) for value in values if value)
            kind = pa.int64() if are_integers and "" not in values else pa.string()
            schema = schema.append(pa.field(name, kind))
    return [ParquetPart(path, partitions[path], schema) for path in schemas]


def read_parquet(part: ParquetPart, options: ReadOptions) -> Iterator[RawTable]:
    """Yield the file's rows a piece at a time, in the columns and types of its folder."""
    rows_before = 0
    with _opened(part.path) as file:
        names = column_names(file.schema_arrow.names, part.path.name)
        names_in_file = match_names(part.schema.names, names)
        size = rows_at_a_time(len(names), options.for_scoring)
        for batch in file.iter_batches(size, use_threads=False):
            stored = dict(zip(names, batch.columns, strict=True))
            columns = []
            for field in part.schema:
                if field.name in names_in_file:
                    column = stored[names_in_file[field.name]]
                else:
                    value = pa.scalar(part.partition.get(field.name), pa.string())
                    column = pa.repeat(value, len(batch))
                # By its digits, 0.2 stays 0.2.
                if column.type == pa.float32() and field.type != pa.float32():
                    column = column.cast(pa.string())
                if column.type != field.type:
                    # A safe cast would refuse to round a long integer to a float.
                    column = column.cast(field.type, safe=not pa.types.is_floating(field.type))
                columns.append(column)
            table = pa.table(columns, schema=part.schema)
            yield RawTable(
                cells_of(table, rows_before),
                part.path.name,
                stored=table if options.for_scoring else None,
                levels=_ordered_levels(table),
            )
            rows_before += len(table)


def _ordered_levels(table: pa.Table) -> dict[str, DeclaredLevels]:
    """Return the levels of the ordered categoricals. In any other, their order may be chance."""
    levels: dict[str, DeclaredLevels] = {}
    for field, column in zip(table.schema, table.columns, strict=True):
        if pa.types.is_dictionary(field.type) and field.type.ordered:
            labels = column.chunk(0).dictionary.to_pylist()
            levels[field.name] = {str(label): rank for rank, label in enumerate(labels)}
    return levels


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path.name} cannot be read as Parquet: {error}") from None


def _partition(relative_path: Path) -> Partition:
    """Return the columns that the folders in a path name. Their values are still text."""
    folders = [folder for folder in relative_path.parent.parts if "=" in folder]
    if not folders:
        return {}
    import pyarrow.dataset as ds  # It is slow to import, and most data has no partitions.

    names = dict.fromkeys(unquote(folder.partition("=")[0]) for folder in folders)
    partitioning = ds.HivePartitioning(pa.schema([(name, pa.string()) for name in names]))
    values = ds.get_partition_keys(partitioning.parse("/".join(folders) + "/"))
    return {tidy(name): values.get(name) for name in names}


def _common_schema(schemas: dict[Path, pa.Schema], options: ReadOptions) -> pa.Schema:
    """Return the columns that all files must have, in the order of the first."""
    types_by_file = {
        path: dict(zip(column_names(schema.names, path.name), schema.types, strict=True))
        for path, schema in schemas.items()
    }
    left_out = {
        name
        for name in _index_columns(list(schemas.values()))
        if not _keeps_index(name, options)
        or any(name not in types for types in types_by_file.values())
    }
    types_by_column: dict[str, list[pa.DataType]] = {}
    for path, types in types_by_file.items():
        names = [name for name in types if name not in left_out]
        types_by_column = types_by_column or {name: [] for name in names}
        names_in_file = same_columns(list(types_by_column), names, path.name)
        for known_types, name in zip(types_by_column.values(), names_in_file, strict=True):
            if types[name] not in known_types:
                known_types.append(types[name])
    return pa.schema([(name, _common_type(types)) for name, types in types_by_column.items()])


def _index_columns(schemas: list[pa.Schema]) -> set[str]:
    """Return the columns in which pandas has stored an index."""
    names = set()
    for schema in schemas:
        indexes = (schema.pandas_metadata or {}).get("index_columns", [])
        names |= {tidy(index) for index in indexes if isinstance(index, str)}
        names |= set(filter(UNNAMED_INDEX.fullmatch, schema.names))
    return names


def _keeps_index(name: str, options: ReadOptions) -> bool:
    """Keep an index that is asked for, and a named one that identifies the rows being scored."""
    if match_names(options.wanted, [name]):
        return True
    return options.for_scoring and not UNNAMED_INDEX.fullmatch(name)


def _common_type(types: list[pa.DataType]) -> pa.DataType:
    """Return a type that holds the values of all these types, which at worst is text."""
    if len(types) == 1:
        return types[0]
    plain_types = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in types]
    schemas = [pa.schema([("column", kind)]) for kind in plain_types]
    try:
        common = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.large_string()
    return pa.float64() if pa.types.is_floating(common) else common
