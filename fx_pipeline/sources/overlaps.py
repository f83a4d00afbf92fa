"""Reconciles the observations of mapped files with those of the source that they join."""

import datetime as dt

import pandas as pd

from fx_pipeline import observations as obs
from fx_pipeline.features import calendar
from fx_pipeline.settings.data import DOWNLOADED, Data
from fx_pipeline.sources.timing import Tell

MAX_WAIT_WEEKS = 26
"""A user's main file that is further behind the others than this has been discontinued."""


def _is_mapped(rows: pd.DataFrame, settings: Data) -> pd.Series:
    return rows["source"].isin([file.path for file in settings.files])


def drop_overlaps(rows: pd.DataFrame, settings: Data, tell: Tell) -> pd.DataFrame:
    """Return `rows` with one value wherever a provider and a mapped file both have one.

    The provider's value stands, except for spot: there the file's stands for each week that it
    covers, so that no week mixes two closing times.
    """
    is_provided, is_spot = ~_is_mapped(rows, settings), rows["series"] == "spot"
    has_both = is_provided.groupby([rows[name] for name in obs.KEY]).transform("any")
    is_dropped = ~is_provided & has_both & ~is_spot
    weeks = pd.Series(calendar.week_number(rows["date"]), rows.index)
    for currency, prices in rows[is_spot & ~is_provided].groupby("currency"):
        first, last = prices["date"].min(), prices["date"].max()
        is_covered = weeks.isin(weeks[prices.index]) & rows["date"].between(first, last)
        is_replaced = is_covered & is_spot & is_provided & (rows["currency"] == currency)
        if is_replaced.any():
            tell(
                f"{prices['source'].iloc[0]}: its {currency} prices replace the ECB's from "
                f"{first:%Y-%m-%d} to {last:%Y-%m-%d}."
            )
        is_dropped |= is_replaced
    return rows[~is_dropped]


def drop_leading_prices(
    rows: pd.DataFrame, settings: Data, today: dt.date, tell: Tell
) -> pd.DataFrame:
    """Return `rows` without the prices that would complete a week before the main source does.

    Every other currency would sit out such a week. The main source is `settings.source`, or else
    the mapped file with the most currencies.
    """
    series = obs.RETURN if (rows["series"] == obs.RETURN).any() else "spot"
    is_price = (rows["series"] == series) & (rows["currency"] != "USD")
    prices = rows[is_price]
    main_prices = prices[~_is_mapped(prices, settings)]
    if main_prices.empty:
        counts = prices.groupby("source")["currency"].nunique()
        if not counts.max() > 1:
            return rows
        main_prices = prices[prices["source"] == counts.idxmax()]
    last_date = prices["date"][prices["currency"].isin(main_prices["currency"].unique())].max()
    last_week = calendar.last_complete_week(last_date, calendar.holidays_of(settings), today)
    is_leading = is_price & (rows["date"] >= last_week + calendar.WEEK)
    is_discontinued = prices["date"].max() - last_date > MAX_WAIT_WEEKS * calendar.WEEK
    is_downloaded = settings.source in DOWNLOADED
    if not is_leading.any() or (is_discontinued and not is_downloaded):
        return rows
    for source in rows["source"][is_leading].unique():
        tell(
            f"{source}: its prices from {last_week + calendar.WEEK:%Y-%m-%d} on are not used yet, "
            f"since the other currencies' end on {last_date:%Y-%m-%d}."
            + " Add --refresh to download more."
            * is_downloaded
        )
    return rows[~is_leading]
