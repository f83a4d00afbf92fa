"""Writes a home's tables and posteriors to files."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fx_pipeline.digest import digest
from fx_pipeline.errors import SettingsError
from fx_pipeline.report.text import for_spreadsheet
from fx_pipeline.settings.research import redact_arguments
from fx_pipeline.store.forecasts import Forecasts
from fx_pipeline.store.schema import TABLES

_EXCEL_ROWS = 1_048_575
_SETTINGS_COLUMNS = {"meta": "value", "publications": "settings", "configurations": "settings"}
"""By table, the JSON column that may hold the arguments of users' models."""
USUAL = (
    "fits", "fit_parameters", "forecasts", "forecast_covariance", "scores", "score_summary",
    "verdicts", "positions", "portfolio_returns", "published_forecasts", "published_positions",
    "live_record", "live_restatements", "book_risk", "published_book_risk",
)  # fmt: skip


def _flat(stored: Forecasts, table: str) -> pd.DataFrame:
    """Without binary columns, with dates as dates, and with a row for each draw."""
    rows = stored.marked(table)
    kinds = {column.name: column.type for column in TABLES[table].columns}
    rows = rows.drop(columns=[name for name, kind in kinds.items() if kind == "BLOB"])
    rows = rows.assign(
        **{name: rows[name].dt.date for name, kind in kinds.items() if kind == "DATE"}
    )
    if column := _SETTINGS_COLUMNS.get(table):
        rows[column] = [json.dumps(redact_arguments(json.loads(text))) for text in rows[column]]
    if "draws" in rows:
        rows = rows.assign(draw=rows["draws"].map(lambda draws: np.arange(len(draws)))).explode(
            ["draw", "draws"]
        )
        rows = rows.astype({"draw": int, "draws": float}).rename(columns={"draws": "value"})
    return rows


def write(frames: dict[str, pd.DataFrame], folder: Path, form: str) -> list[Path]:
    """Write the frames as CSV, Parquet or Excel, and give the files."""
    folder.mkdir(parents=True, exist_ok=True)
    if form == "xlsx":
        if too_long := [name for name, rows in frames.items() if len(rows) > _EXCEL_ROWS]:
            raise SettingsError(
                f"{too_long[0]} has more rows than Excel allows. Use --format parquet."
            )
        options = {"strings_to_formulas": False, "strings_to_urls": False}
        with pd.ExcelWriter(
            folder / "fx.xlsx", engine="xlsxwriter", engine_kwargs={"options": options}
        ) as book:
            for name, rows in frames.items():
                rows.to_excel(
                    book,
                    sheet_name=name if len(name) < 32 else f"{name[:24]}~{digest(name)[:6]}",
                    index=False,
                )
        return [folder / "fx.xlsx"]
    for name, rows in frames.items():
        if form == "csv":
            for_spreadsheet(rows).to_csv(folder / f"{name}.csv", index=False)
        else:
            rows.to_parquet(folder / f"{name}.parquet", index=False)
    return [folder / f"{name}.{form}" for name in frames]


def frames(
    stored: Forecasts, tables: Sequence[str], with_posteriors: bool
) -> dict[str, pd.DataFrame]:
    """The tables (default: the usual ones) and, if asked, each model's latest draws."""
    frames = {table: _flat(stored, table) for table in tables or USUAL}
    fitted = stored.rows("fits", model=stored.settings.all_models).dropna(subset="posterior_key")
    for model in fitted["model"].unique() if with_posteriors else ():
        posterior, fit = stored.posterior(model)
        chain, draw = np.divmod(np.arange(len(posterior)), len(posterior) // posterior.chains)
        frames[f"posterior_{model}"] = pd.DataFrame(
            {"week": fit["fit_week"].date(), "chain": chain, "draw": draw, **posterior.parameters()}
        )
    return frames
