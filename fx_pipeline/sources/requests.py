"""Small tables that come with a request, such as a scenario or a covariance."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fx_pipeline.errors import DataError
from fx_pipeline.features.calendar import fridays_of
from fx_pipeline.settings.data import Data
from fx_pipeline.sources import cells, tables
from fx_pipeline.sources.tables import Document

_NUMERIC = ("value", "amount", "spot", "horizon")


def find_table(document: Document, headers: Sequence[str]) -> tables.Table:
    """The one sheet that has these headers."""
    sheets, found = tables.sheets(document), {}
    for sheet in sheets:
        with contextlib.suppress(*[tables.NoTableError] * (len(sheets) > 1)):
            found[sheet] = tables.read(document, headers, sheet=sheet, dated=False)
    headed = [name for name, table in found.items() if all(map(table.places, headers))]
    if len(sheets) > 1 and len(headed) != 1:
        raise DataError(
            f"{document.name} has {len(headed)} sheets with the columns {', '.join(headers)}. Put "
            "all the rows on one."
        )
    return found[(headed or sheets)[0]]


def typed(
    table: tables.Table, settings: Data, needed: Sequence[str], optional: Sequence[str] = ()
) -> pd.DataFrame:
    """These columns, as numbers, Fridays or names. An optional one that is absent is empty."""
    held = [*needed, *(name for name in optional if table.places(name))]
    rows = pd.DataFrame({name: table[name] for name in held}).reindex(columns=[*needed, *optional])
    try:
        for name, column in rows.items():
            if name in _NUMERIC:
                rows[name] = cells.numbers(column, settings.decimal, percent=0.01)
            elif name == "week":
                rows[name] = fridays_of(cells.stamps(column, settings.day_first)["day"])
            else:
                text = column.astype("str").str.strip()
                rows[name] = text if name == "factor" else text.str.upper()
    except cells.CellError as error:
        raise DataError(f"{table.name}: {error}.") from None
    return rows


def require_whole(path: str, rows: pd.DataFrame, keys: Sequence[str], value: str) -> None:
    """Refuse a row that lacks a key or is infinite. Only amounts may share their keys."""
    for wrong, problem in (
        (rows[list(keys)].isna().any(axis=1), f"lacks its {' or '.join(keys)}"),
        (rows.duplicated(keys) & (value != "amount"), "repeats an earlier one"),
        (rows[value].abs() == float("inf"), "is infinite"),
    ):
        if wrong.any():
            row = ", ".join(map(str, rows[wrong].iloc[0].dropna()))
            raise DataError(f"{path}: row {wrong.idxmax()}, {row}, {problem}. Correct it.")


def _read(path: Path, settings: Data, keys: Sequence[str]) -> pd.DataFrame:
    """The rows that have a value."""
    table = find_table(Document.open(path), [*keys, "value"])
    rows = typed(table, settings, [*keys, "value"]).dropna(subset="value")
    require_whole(table.name, rows, keys, "value")
    return rows


def read_scenario(path: Path, settings: Data) -> pd.DataFrame:
    """`horizon, currency, factor, value`."""
    return _read(path, settings, ["horizon", "currency", "factor"])


def read_covariance(path: Path, settings: Data) -> pd.DataFrame:
    """`week, currency_a, currency_b, value`."""
    return _read(path, settings, ["week", "currency_a", "currency_b"])
