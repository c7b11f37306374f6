"""`postgres_export`."""

import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, Unpack
from urllib.parse import unquote

import polars as pl

from media_assets.errors import BuildError, DefinitionError, InvalidInputError, MissingExtraError, TransientError
from media_assets.exports.databases.postgres_types import column_type, values
from media_assets.exports.databases.table import BATCH_ROWS, TableExport
from media_assets.exports.export import ExportChanges
from media_assets.nodes.node import Node, NodeOptions, defined_name
from media_assets.store.rows.schema import Schema
from media_assets.versioning.digest import digest

_URL = re.compile(r"postgres(?:ql)?://(?:(?P<user>[^:@/]*)(?::(?P<password>[^@/]*))?@)?([^@?#]*)(?:\?([^@#]*))?")
# These say which table is meant. The others, such as a password, must not reach the store.
_PLACES = ("host", "hostaddr", "port", "dbname", "service", "options")
_LONGEST_NAME = 63
_INDEX = "media_assets_"


class PostgresExport(TableExport):
    """Its destination is a URL, `#` and the table's name."""

    login: dict[str, str]

    @contextmanager
    def locked(self, destination: str) -> Iterator[None]:
        with self._connected(destination) as table:
            table.run("SELECT pg_advisory_xact_lock({})", int(digest(table.name)[:15], 16))
            yield

    def _note(self, destination: str) -> str | None:
        with self._connected(destination) as table:
            return table.comment()

    def _unfit(self, values: pl.Expr, name: str, dtype: pl.DataType) -> tuple[pl.Expr, str] | None:
        if dtype == pl.String:
            return values.str.contains("\0", literal=True), "text with a NUL"
        if isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns":
            return values.dt.nanosecond() % 1000 != 0, "a time with nanoseconds"
        return super()._unfit(values, name, dtype)

    def _write(self, changes: ExportChanges, rows: pl.LazyFrame, note: str) -> None:
        columns = rows.collect_schema()
        with self._connected(changes.destination) as table:
            for name in (name for name in (table.name, *columns) if len(name.encode()) > _LONGEST_NAME):
                raise InvalidInputError(f"{self.name}: {name!r} passes PostgreSQL's {_LONGEST_NAME} bytes. Shorten it.")
            if changes.is_snapshot:
                table.start_afresh(columns)
            else:
                table.delete(changes.keys)
            table.add(rows)
            if changes.is_snapshot:
                table.keep_indexes(changes.source.key, *self._indexed(columns), self._language)
            table.run("COMMENT ON TABLE {table} IS {}", note)
            table.connection.commit()

    @contextmanager
    def _connected(self, destination: str) -> Iterator["_Table"]:
        """Whatever is not committed is rolled back."""
        try:
            import psycopg
        except ImportError as error:
            raise MissingExtraError.needed_for(f"The export {self.name!r}", "postgres") from error
        url, _, name = destination.partition("#")
        settings: dict[str, Any] = {"connect_timeout": "10", "client_encoding": "utf8"} | self.login
        try:
            with closing(psycopg.connect(url, **settings)) as connection:
                yield _Table(connection, name)
        except psycopg.Error as error:
            cause = " ".join(str(error).split()).rstrip(".")
            if isinstance(error, psycopg.OperationalError) and not error.sqlstate:
                raise TransientError(
                    f"{self.name}: {url} cannot be reached: {cause}. Check the server and the URL, and build again."
                ) from error
            raise BuildError(
                f"{self.name}: PostgreSQL refused a change to {destination}, so none was made: {cause:.600}. Correct "
                "that, and build again."
            ) from error


class _Name(str):
    """An identifier, where any other text is a value."""


class _Table:
    def __init__(self, connection: Any, name: str) -> None:
        from psycopg import sql

        self.connection, self.name, self._sql = connection, name, sql

    def run(self, statement: str, *parts: object) -> Any:
        return self.connection.execute(self._composed(statement, *parts))

    def comment(self) -> str | None:
        query = "SELECT coalesce(obj_description(oid, 'pg_class'), '') FROM pg_class WHERE oid = {oid}"
        return next((str(comment) for (comment,) in self.run(query)), None)

    def start_afresh(self, columns: Schema) -> None:
        """The table itself stays, and with it the grants, policies and views that its users have added."""
        wanted = {name: column_type(dtype) for name, dtype in columns.items()}
        if any(kind.startswith("vector") for kind in wanted.values()):
            self.run("CREATE EXTENSION IF NOT EXISTS vector")
        self.run("CREATE TABLE {table} ()" if self.comment() is None else "DELETE FROM {table}")
        query = "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = {oid}"
        present = dict(self.run(query + " AND attnum > 0 AND NOT attisdropped").fetchall())
        for name in (name for name, kind in present.items() if wanted.get(name) != kind):
            self.run("ALTER TABLE {table} DROP COLUMN {}", _Name(name))
        for name in (name for name, kind in wanted.items() if present.get(name) != kind):
            self.run("ALTER TABLE {table} ADD COLUMN {} " + wanted[name], _Name(name))

    def delete(self, keys: pl.DataFrame) -> None:
        gone, key = _Table(self.connection, _Name(uuid.uuid4().hex)), self._names(keys.columns)
        self.run("CREATE TEMP TABLE {} ON COMMIT DROP AS SELECT {} FROM {table} LIMIT 0", gone.name, key)
        gone.add(keys.lazy())
        gone.run("ANALYZE {table}")
        self.run("DELETE FROM {table} WHERE ({0}) IN (SELECT {0} FROM {1})", key, gone.name)

    def add(self, rows: pl.LazyFrame) -> None:
        statement = self._composed("COPY {table} ({}) FROM STDIN", self._names(rows.collect_schema().names()))
        with self.connection.cursor().copy(statement) as copy:
            for batch in rows.collect_batches(chunk_size=BATCH_ROWS):
                for row in values(batch):
                    copy.write_row(row)

    def keep_indexes(self, key: Sequence[str], vectors: list[str], texts: list[str], language: str) -> None:
        methods = [
            *([self._composed("btree ({})", self._names(key))] if key else []),
            *(self._composed("hnsw ({} vector_cosine_ops)", _Name(name)) for name in vectors),
            *(self._composed("gin (to_tsvector({}, {}))", language, _Name(name)) for name in texts),
        ]
        wanted = {_INDEX + digest(self.name, each.as_string())[:24]: each for each in methods}
        query = "SELECT relname FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = {oid}"
        present = {name for (name,) in self.run(query) if name.startswith(_INDEX)}
        for name in present - wanted.keys():
            self.run("DROP INDEX {}", _Name(name))
        for name in wanted.keys() - present:
            self.run("CREATE INDEX {} ON {table} USING {}", _Name(name), wanted[name])

    def _names(self, columns: Sequence[str]) -> Any:
        return self._sql.SQL(", ").join(map(self._sql.Identifier, columns))

    def _composed(self, statement: Any, *parts: object) -> Any:
        """Statements take no parameters, with which a % in a name would mean something."""
        sql = self._sql
        oid = sql.SQL("to_regclass(quote_ident({}))").format(self.name)
        given = (sql.Identifier(each) if isinstance(each, _Name) else each for each in parts)
        return sql.SQL(statement).format(*given, table=sql.Identifier(self.name), oid=oid)


def postgres_export(
    name: str,
    source: Node | str,
    url: str,
    *,
    table: str | None = None,
    vector_index: str | Sequence[str] = (),
    text_index: str | Sequence[str] = (),
    language: str = "english",
    **asset: Unpack[NodeOptions],
) -> PostgresExport:
    """Keep a PostgreSQL table equal to a keyed table, with each build's changes in one transaction.

    It is named after the export, unless you give `table`. An `Array` of floats becomes pgvector's `vector`.
    """
    if not (parts := _URL.fullmatch(url)):
        raise DefinitionError(
            f"{name}: the database's URL cannot be read. Write postgresql://user:password@host:port/database, with "
            "any @, / or # in the password as %40, %2F or %23."
        )
    settings = dict(each.partition("=")[::2] for each in (parts[4] or "").split("&") if each)
    where = "&".join(f"{key}={settings.pop(key)}" for key in _PLACES if key in settings)
    place = f"postgresql://{parts[3]}{where and '?'}{where}#{table or defined_name(name)}"
    export = PostgresExport(name, source, place, vector_index, text_index, language, asset)
    export.login = {key: unquote(value) for key, value in (parts.groupdict() | settings).items() if value}
    return export
