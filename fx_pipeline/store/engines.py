"""Opens a database file by attaching it to an idle engine, since starting one is the slow part."""

import collections
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "storage_compatibility_version": "v1.0.0",
    "temp_directory": "",
}
_idle = collections.deque[duckdb.DuckDBPyConnection](maxlen=2)
"""In-memory databases with no file attached, so that they lock nothing."""


@dataclass(frozen=True)
class OpenFile:
    """A database file, which stays locked until it is closed."""

    _engine: duckdb.DuckDBPyConnection
    can_write: bool

    @classmethod
    def at(cls, path: Path, read_only: bool) -> OpenFile:
        """Open the file, or raise DuckDB's error."""
        try:
            engine = _idle.pop()
        except IndexError:
            engine = duckdb.connect(config=_CONFIG)
        name = duckdb.ConstantExpression(str(path.absolute()))
        engine.execute(f"ATTACH {name} AS home (TYPE duckdb, READ_ONLY {read_only})")
        return cls(engine, not read_only)

    def connection(self) -> duckdb.DuckDBPyConnection:
        """A connection with transactions of its own."""
        return self._engine.cursor().execute("USE home")

    def close(self) -> None:
        """Checkpoint and detach the file. An engine that has failed is shut down, not reused.

        Raises:
            duckdb.Error: the checkpoint failed, so committed changes are only in the WAL.
        """
        try:
            if self.can_write:
                self._engine.execute("CHECKPOINT home")
            _idle.append(self._engine.execute("DETACH home"))
        except duckdb.Error:
            self._engine.close()
            if self.can_write:
                raise
