"""Data that needs no mapping: a data folder, and the study's .rData."""

import warnings
from pathlib import Path

import pandas as pd

from fx_pipeline import observations as obs
from fx_pipeline.errors import DataError
from fx_pipeline.settings.data import Column, Data, File
from fx_pipeline.sources import mapping, quotes, tables
from fx_pipeline.sources.tables import Document
from fx_pipeline.sources.timing import Tell

STUDY_SUFFIXES = (".rdata", ".rda")
LAYOUTS = {
    "factors": Column(column="value", currency_column="currency", factor_column="factor"),
    "returns": Column(column="value", currency_column="currency", series="return"),
    "market": Column(column="value", currency_column="currency", series_column="series"),
}


def layout_files(path: Path) -> list[tuple[str, Path]]:
    """Each file in a standard layout, with the layout's name. A lone file is market data."""
    if not path.is_dir():
        return [("market", path)]
    files = sorted(file for file in path.iterdir() if file.suffix.lower() in tables.SUFFIXES)
    return [(file.stem.lower(), file) for file in files if file.stem.lower() in LAYOUTS]


def is_data_folder(path: Path) -> bool:
    """Whether it holds market data, or else both factors and returns."""
    held = {layout for layout, _ in layout_files(path)}
    return "market" in held or held == {"factors", "returns"}


def read_layout(layout: str, document: Document, settings: Data, tell: Tell) -> pd.DataFrame:
    """Observations from a table in one of the standard layouts."""
    file = File(
        path=document.name,
        columns=(LAYOUTS[layout],),
        day_first=settings.day_first,
        decimal=settings.decimal,
        dated=settings.dated,
    )
    table = mapping.open_table(document, file)
    rows = mapping.read(table, file, settings.closing_time, tell, is_standard_layout=True)
    if rows.empty:
        raise DataError(f"{document.name} has a header and no values. Save it again.")
    return quotes.in_dollars(rows)


def read_path(path: Path, settings: Data, tell: Tell) -> list[pd.DataFrame]:
    """Observations from a folder or a file."""
    if not path.exists():
        raise DataError(
            f"{path} does not exist. Give --data a folder or a file, or one of ecb, public, "
            "case-study and simulated."
        )
    if path.suffix.lower() in STUDY_SUFFIXES:
        return read_study(path)
    files = layout_files(path)
    if not is_data_folder(path):
        held = {layout for layout, _ in files}
        lacking = " and ".join(f"{name}.csv" for name in ("factors", "returns") if name not in held)
        raise DataError(
            f"{path} has no {lacking}, and no market.csv. Add what is missing, or map your own "
            "files: `fx-pipeline init --data PATH` drafts a mapping."
        )
    return [read_layout(layout, Document.open(file), settings, tell) for layout, file in files]


def read_study(path: Path) -> list[pd.DataFrame]:
    """Observations from the data frames `exogs` and `endo` that the study saved."""
    import rdata

    try:
        with warnings.catch_warnings(action="ignore"):  # R's dates arrive as plain day counts.
            saved = rdata.read_rda(path)
        exogs, endo = saved["exogs"], saved["endo"]
        parts = [
            exogs.assign(series=obs.FACTOR + exogs["exog"]),
            endo.assign(series=obs.RETURN, value=endo["endo"]),
            endo.assign(series=obs.RETURN_CARRY, value=endo["carry"]),
        ]
    except Exception as error:  # rdata's errors share no base class
        raise DataError(
            f"{path} is not the study's calculating_factors.rData ({error!r}). Download it again."
        ) from None
    return [
        part.assign(date=pd.to_datetime(part["Date"], unit="D").astype("datetime64[s]"))
        .assign(currency=part["asset"], source=str(path))[[*obs.KEY, "value", "source"]]
        .dropna()
        for part in parts
    ]
