"""Short connections to the database, one transaction each."""

import contextlib
import datetime as dt
import json
import logging
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

import duckdb
import pandas as pd
import pyarrow as pa

from fx_pipeline.errors import NoSuchTableError, SettingsError, StoreError, unknown
from fx_pipeline.store import migrations
from fx_pipeline.store.engines import OpenFile
from fx_pipeline.store.schema import TABLES, Table

_HELD = ("Could not set lock", "used by another process", "file handle conflict")
_OUR_OWN_MISTAKES = (duckdb.ParserException, duckdb.BinderException, duckdb.ConversionException)
_ROUNDING = "1e-10 * abs(i.{0}) + 1e-13"
_T = TypeVar("_T")

log = logging.getLogger(__name__)


def stored_time(time: dt.datetime) -> dt.datetime:
    """A time as the tables hold it: in UTC, without a zone."""
    return time.astimezone(dt.UTC).replace(tzinfo=None)


def _known(table: str) -> Table:
    if table not in TABLES:
        raise NoSuchTableError(unknown("table", table, TABLES))
    return TABLES[table]


def _where(table: str, filters: Mapping[str, Any]) -> tuple[str, list[Any]]:
    """Names are checked against the schema, and values are always bound."""
    if strays := {*filters} - {*_known(table).names}:
        choices = ", ".join(TABLES[table].names)
        raise SettingsError(f"The table {table} has no column {strays.pop()!r}. It has {choices}.")
    values = [list(v) if pd.api.types.is_list_like(v) else [v] for v in filters.values()]
    clauses = [f'"{name}" IN (SELECT unnest(?))' for name in filters]
    return " AND ".join(clauses) or "true", values


@dataclass(frozen=True)
class Session:
    """An open connection. A filter is a column's value, or a list of values."""

    connection: duckdb.DuckDBPyConnection

    def query(self, sql: str, values: Sequence[Any] = ()) -> pd.DataFrame:
        """A result, with dates as datetime64."""
        arrow = self.connection.sql(sql, params=list(values)).to_arrow_table()
        days = [
            c.with_type(pa.timestamp("s")) if pa.types.is_date(c.type) else c for c in arrow.schema
        ]
        return arrow.cast(pa.schema(days)).to_pandas()

    def read(
        self, table: str, columns: Sequence[str] = (), *, ordered: bool = True, **filters: Any
    ) -> pd.DataFrame:
        """The rows that match, in order of their keys unless that is not wanted."""
        where, values = _where(table, filters)
        chosen = [name for name in TABLES[table].names if not columns or name in columns]
        names = ", ".join(f'"{name}"' for name in chosen)
        keys = [f'"{name}"' for name in TABLES[table].keys if name in chosen]
        order = f"ORDER BY {', '.join(keys)}" if keys and ordered else ""
        return self.query(f"SELECT {names} FROM {table} WHERE {where} {order}", values)

    @contextlib.contextmanager
    def lending(self, rows: pd.DataFrame) -> Iterator[None]:
        """Let SQL read the frame as `incoming`."""
        self.connection.register("incoming", pa.Table.from_pandas(rows, preserve_index=False))
        yield
        self.connection.unregister("incoming")

    def insert(self, table: str, rows: pd.DataFrame) -> None:
        """Append, matching columns by name."""
        if len(rows):
            with self.lending(rows):
                self.connection.execute(f"INSERT INTO {_known(table).name} BY NAME FROM incoming")

    def merge(self, table: str, rows: pd.DataFrame, compared: Sequence[str] = ()) -> pd.DataFrame:
        """Make the table hold these rows, and give the stored ones that had to go.

        A stored row stays if it agrees with a new one to rounding, in the `compared` columns or
        else in all. So the same sums on another kind of CPU change no fingerprint.
        """
        columns = [c for c in _known(table).columns if not compared or c.name in compared]
        same = " AND ".join(
            f"(t.{c.name} IS NOT DISTINCT FROM i.{c.name}"
            + (
                f" OR abs(t.{c.name} - i.{c.name}) <= {_ROUNDING.format(c.name)})"
                if c.type == "DOUBLE"
                else ")"
            )
            for c in columns
        )
        if rows.empty or self.query(f"FROM {table} LIMIT 1").empty:
            gone = self.read(table)
            self.replace(table, rows)
            return gone
        with self.lending(rows):
            gone = self.query(f"SELECT t.rowid, t.* FROM {table} t ANTI JOIN incoming i ON {same}")
            new = f"SELECT i.* FROM incoming i ANTI JOIN {table} t ON {same}"
            self.connection.execute(f"INSERT INTO {table} BY NAME {new}")
        with self.lending(gone[["rowid"]]):
            self.connection.execute(f"DELETE FROM {table} WHERE rowid IN (FROM incoming)")
        return gone.drop(columns="rowid")

    def delete(self, table: str, **filters: Any) -> None:
        """Remove the rows that match."""
        where, values = _where(table, filters)
        self.connection.execute(f"DELETE FROM {table} WHERE {where}", values)

    def replace(self, table: str, rows: pd.DataFrame, **filters: Any) -> None:
        """Put the rows in place of those that match."""
        self.delete(table, **filters)
        self.insert(table, rows)

    def facts(self) -> dict[str, Any]:
        """The `meta` table."""
        rows = self.connection.execute("SELECT key, value FROM meta").fetchall()
        return {key: json.loads(value) for key, value in rows}

    def remember(self, **facts: Any) -> None:
        """Set entries of the `meta` table."""
        rows = pd.DataFrame({"key": list(facts), "value": map(json.dumps, facts.values())})
        self.replace("meta", rows, key=list(facts))


@dataclass
class Database:
    """The file, and how long to wait for another process that has it open."""

    path: Path
    wait_seconds: float = 30
    _reuses: bool = field(default=False, init=False)
    _held: OpenFile | None = field(default=None, init=False)
    _known: dict[object, Any] = field(default_factory=dict, init=False)
    _known_of: object = field(default=None, init=False)

    @contextlib.contextmanager
    def reusing(self) -> Iterator[None]:
        """Let a short block share a connection, since opening one costs more than most queries."""
        outer, self._reuses = self._reuses, True
        try:
            yield
        finally:
            self._reuses = outer
            if not outer:
                self.release()

    def release(self) -> None:
        """Close any shared connection, before something slow."""
        file, self._held = self._held, None
        if file is not None:
            self._close(file)

    @property
    def _wal_path(self) -> Path:
        return self.path.with_name(f"{self.path.name}.wal")

    def _close(self, file: OpenFile) -> None:
        try:
            file.close()
        except duckdb.Error as error:
            raise StoreError(
                f"The checkpoint of {self.path} failed: {error}\nIts latest changes are only in "
                f"{self._wal_path.name}: keep that file, and copy it with any backup. Free disk "
                "space, and run again."
            ) from None

    def checkpoint(self) -> None:
        """Move any changes that an earlier failure left in the write-ahead log into the file."""
        if self._wal_path.exists():
            with self.writing():
                pass
            self.release()

    @contextlib.contextmanager
    def _open(self, read_only: bool) -> Iterator[OpenFile]:
        if not self._reuses:
            file = self._connect(read_only)
            try:
                yield file
            finally:
                self._close(file)
            return
        if self._held is None or not (read_only or self._held.can_write):
            self.release()
            self._held = self._connect(read_only)
        yield self._held

    def remembered(self, key: object, read: Callable[[], _T]) -> _T:
        """What a read gives, which is repeated only once the file has changed."""
        stat = self.path.stat() if self.path.exists() else None
        if (state := stat and (stat.st_mtime_ns, stat.st_size, stat.st_ino)) != self._known_of:
            self._known, self._known_of = {}, state
        if key not in (known := self._known):
            known[key] = read()
        return cast(_T, known[key])

    def _connect(self, read_only: bool) -> OpenFile:
        began, told = time.monotonic(), False
        while True:
            try:
                return OpenFile.at(self.path, read_only)
            except duckdb.Error as error:
                if not any(sign in str(error) for sign in _HELD):
                    raise
                holder = (
                    str(error).split(": Conflicting ")[-1].split(". However")[0].split(". See")[0]
                )
                if time.monotonic() - began >= self.wait_seconds:
                    raise StoreError(
                        f"Another program has {self.path} open: {holder}. Close its connection "
                        "and run again; `fx_pipeline.open_home` reads without holding it."
                    ) from None
                if not told and (told := time.monotonic() - began > 2):
                    log.info("Waiting for the database: %s", holder)
                time.sleep(0.1)

    @contextlib.contextmanager
    def _transaction(self, read_only: bool) -> Iterator[Session]:
        try:
            with self._open(read_only) as file, file.connection() as connection:
                connection.begin()
                yield Session(connection)
                connection.commit()
        except duckdb.Error as error:
            if isinstance(error, _OUR_OWN_MISTAKES):
                raise
            raise StoreError(
                f"Cannot use {self.path}: {error}\nNothing was changed. If the disk is full or "
                "read-only, mend that and run again. If the file is damaged, restore a copy, or "
                "move it aside: all but the published record will be rebuilt."
            ) from None
        finally:
            if not read_only:
                self._known = {}

    def _create(self) -> None:
        """Built under another name, so that a file at the path is always whole."""
        fresh = Database(self.path.with_suffix(".new"))
        for leftover in self.path.parent.glob(f"{fresh.path.name}*"):
            leftover.unlink()
        with fresh._transaction(read_only=False) as session:
            for table in TABLES.values():
                columns = ", ".join(f'"{column.name}" {column.type}' for column in table.columns)
                session.connection.execute(f"CREATE TABLE {table.name} ({columns})")
            session.remember(schema_version=migrations.SCHEMA_VERSION)
        fresh.path.replace(self.path)

    def _migrate(self, version: int) -> None:
        if version > migrations.SCHEMA_VERSION:
            raise StoreError(
                f"{self.path} is in format {version}, from a newer release; this one reads up to "
                f"{migrations.SCHEMA_VERSION}. Upgrade fx-pipeline. The file was not changed."
            )
        with self._transaction(read_only=False) as session:
            session.connection.execute("CHECKPOINT")
        self.release()
        shutil.copy2(self.path, self.path.with_suffix(f".v{version}.backup"))
        with self._transaction(read_only=False) as session:
            for step in range(session.facts()["schema_version"], migrations.SCHEMA_VERSION):
                session.connection.execute(migrations.MIGRATIONS[step])
            session.remember(schema_version=migrations.SCHEMA_VERSION)

    @contextlib.contextmanager
    def _current(self, read_only: bool) -> Iterator[Session]:
        with self._transaction(read_only) as session:
            version = self.remembered("facts", session.facts)["schema_version"]
            if version == migrations.SCHEMA_VERSION:
                yield session
                return
        self._migrate(version)
        with self._transaction(read_only) as session:
            yield session

    def reading(self) -> contextlib.AbstractContextManager[Session]:
        """A read-only session."""
        if not self.path.exists():
            raise StoreError(f"{self.path} does not exist yet. Make it with `fx-pipeline run`.")
        return self._current(read_only=True)

    def writing(self) -> contextlib.AbstractContextManager[Session]:
        """A session whose changes are kept together or not at all."""
        if not self.path.exists():
            self._create()
        return self._current(read_only=False)

    def read(self, table: str, columns: Sequence[str] = (), **filters: Any) -> pd.DataFrame:
        """One table, in a session of its own."""
        with self.reading() as session:
            return session.read(table, columns, **filters)

    def checksums(self, *tables: str) -> tuple[int | None, ...]:
        """For each table, a number that changes with any value, but not with the rows' order."""
        sums = self.remembered("checksums", dict[str, int | None])
        if new := [_known(name).name for name in tables if name not in sums]:
            queries = ", ".join(f"(SELECT sum(hash(t)) FROM {name} t)" for name in new)
            with self.reading() as session:
                sums |= zip(
                    new, session.connection.execute(f"SELECT {queries}").fetchall()[0], strict=True
                )
        return tuple(sums[name] for name in tables)

    def require(self, table: str, rows: pd.DataFrame) -> pd.DataFrame:
        """A table's rows, or an error if there are none."""
        if rows.empty:
            raise StoreError(f"The table {table} is empty. Materialize it, or run the `load` job.")
        return rows

    def facts(self) -> dict[str, Any]:
        """The `meta` table, which is empty for a new home."""
        if not self.path.exists():
            return {}

        def read() -> dict[str, Any]:
            with self.reading() as session:
                return session.facts()

        return dict(self.remembered("migrated facts", read))
