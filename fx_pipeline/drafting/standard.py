"""Recognizes data in a standard layout, which needs no drafted mapping."""

import datetime as dt
from pathlib import Path
from typing import Any

import pandas as pd

from fx_pipeline.settings import Settings
from fx_pipeline.settings.data import Data
from fx_pipeline.sources import folders, load, tables


class NotStandardError(Exception):
    """A path holds tables that need a drafted mapping."""


def read_standard_layout(path: Path, settings: Data) -> list[pd.DataFrame]:
    """Return the observations at `path`, or raise `NotStandardError`."""
    if path.is_dir() and not folders.is_data_folder(path):
        raise NotStandardError
    try:
        return folders.read_path(path, settings, lambda _: None)
    except tables.NoTableError, tables.ColumnError:
        if path.is_dir():
            raise
        raise NotStandardError from None


def check_standard_layout(
    parts: list[pd.DataFrame], path: Path, settings: Settings, now: dt.datetime
) -> None:
    """Run the guards on `parts`, as if `path` were the source in `settings`."""
    data = settings.data.model_copy(update={"source": str(path), "files": ()})
    data = restrict_currencies(data, {c for rows in parts for c in rows["currency"].unique()})
    load.joined(parts, [], settings.model_copy(update={"data": data}), now, lambda _: None)


def restrict_currencies(settings: Data, available: set[str]) -> Data:
    """Return `settings` without their references to currencies that are not `available`."""
    start = settings.start
    if isinstance(start, dict):
        start = {code: date for code, date in start.items() if code in available}
    return settings.model_copy(
        update={
            "currencies": tuple(c for c in settings.currencies or () if c in available) or None,
            "accepted": {c: days for c, days in settings.accepted.items() if c in available},
            "start": start,
        }
    )


def build_entries(path: Path, settings: Data) -> list[dict[str, Any]]:
    """Return a `[[data.files]]` entry for each table of the standard layout at `path`."""
    options = settings.model_dump(include={"day_first", "decimal", "dated"}, exclude_none=True)
    return [
        {"path": str(file), **options}
        | {"columns": [folders.LAYOUTS[layout].model_dump(exclude_defaults=True)]}
        for layout, file in folders.layout_files(path)
    ]
