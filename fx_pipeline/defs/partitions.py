"""The weekly partitions, and what the UI shows of each."""

import datetime as dt
import math
from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg
import pandas as pd

from fx_pipeline.defs import describe
from fx_pipeline.home.folder import Home
from fx_pipeline.store.database import Database

_BEFORE_ANY_DATA = dt.date(2002, 1, 4)
_LIVE_DAYS = 21
_SHOWN = (
    "method",
    "n_train",
    "seconds",
    "r_hat",
    "ess_bulk",
    "ess_tail",
    "divergences",
    "pareto_k",
)


def fridays(home: Home, today: dt.date) -> dg.WeeklyPartitionsDefinition:
    """A partition for each Friday. While the data is live, each new Friday adds one."""
    first, last = home.bounds or (_BEFORE_ANY_DATA, today)
    is_live = 0 <= (today - last).days <= _LIVE_DAYS
    return dg.WeeklyPartitionsDefinition(
        start_date=f"{first}",
        end_date=None if is_live else f"{last + dt.timedelta(7)}",
        day_offset=5,
        timezone="UTC",
        end_offset=1 + max(math.ceil((last - today).days / 7), 0),
    )


def metadata(
    db: Database, models: Sequence[str], weeks: pd.DatetimeIndex
) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The asset, partition key and metadata of each of those weeks' fits and forecasts."""
    with db.reading() as session:
        fits = session.read("fits", model=models, week=weeks)
        forecasts = session.read("forecasts", model=models, week=weeks, horizon=1)
    for week, rows in fits.groupby("week"):
        cells = {f"{row['model']} {k}": row[k] for row in rows.to_dict("records") for k in _SHOWN}
        yield "fits", f"{week:%Y-%m-%d}", {key: v for key, v in cells.items() if pd.notna(v)}
    returns = ["mean", "sd", "q025", "q975"]
    forecasts[returns] = forecasts[returns].map("{:z.2%}".format)
    for week, rows in forecasts.groupby("week"):
        table = describe.markdown(rows[["model", "currency", *returns]])
        shown = {"dagster/partition_row_count": len(rows), "forecast": table}
        yield "forecasts", f"{week:%Y-%m-%d}", shown


def mark(
    context: dg.AssetExecutionContext, db: Database, models: Sequence[str], weeks: pd.DatetimeIndex
) -> None:
    """Turn those weeks green now. A step's own outputs come only if all of it succeeds."""
    events = [
        dg.AssetMaterialization(asset, partition=key, metadata=shown)
        for asset, key, shown in (metadata(db, models, weeks) if len(weeks) else ())
    ]
    try:
        while events:
            context.log_event(events[-1])
            events.pop()
    finally:  # These weeks are stored, so not even a cancelled run may leave them grey.
        for event in events:
            context.log_event(event)
