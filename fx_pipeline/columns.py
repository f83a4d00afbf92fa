"""Gathers tables' rows a few at a time, and makes each frame once."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

_SEVERAL = (np.ndarray, tuple, list)


class Columns:
    """Rows for any number of tables."""

    def __init__(self) -> None:
        self._parts: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        self._counts: dict[str, list[int]] = defaultdict(list)

    def add(self, table: str, **columns: Any) -> None:
        """Rows from values that broadcast together. A column is a scalar always, or never."""
        arrays = {k: np.asarray(v) for k, v in columns.items() if isinstance(v, _SEVERAL)}
        spread = [*arrays.values()]
        if len({values.shape for values in spread}) > 1:
            shape = np.broadcast(*spread).shape
            spread = [np.full(shape, values) for values in spread]
        for name, values in (
            columns | dict(zip(arrays, map(np.ravel, spread), strict=True))
        ).items():
            self._parts[table][name].append(values)
        self._counts[table].append(spread[0].size if spread else 1)

    def _column(self, table: str, parts: list[Any]) -> Any:
        if isinstance(parts[0], np.ndarray):
            return np.concatenate(parts)
        return pd.Series(parts).array.repeat(self._counts[table])

    def tables(self) -> dict[str, pd.DataFrame]:
        """The frames, by table."""
        return {
            table: pd.DataFrame({name: self._column(table, own) for name, own in parts.items()})
            for table, parts in self._parts.items()
        }
