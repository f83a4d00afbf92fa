"""Money-market rates, for the currencies whose policy rate is not their cost of funding."""

import datetime as dt
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fx_pipeline import observations as obs
from fx_pipeline.features import calendar
from fx_pipeline.settings.data import Column, File
from fx_pipeline.sources import providers
from fx_pipeline.sources.providers import Feed

_ECB = "https://data-api.ecb.europa.eu/service/data/{key}?format=csvdata&startPeriod={{start}}"


@dataclass(frozen=True)
class FundingRate:
    """A rate that replaces the BIS's policy rate for `currency` wherever it has a recent value.

    Attributes:
        max_age_days: the days for which one value replaces the policy rate.
        last_date: the last day on which it does so.
    """

    currency: str
    feed: Feed
    max_age_days: int = calendar.CARRY_DAYS
    last_date: dt.date = dt.date(2200, 1, 1)


def _build_daily_layout(currency: str, date: str, value: str) -> File:
    column = Column(column=value, currency=currency, series="short_rate")
    return File(path="", date=date, columns=(column,), dated="end", day_first=True, lag_days=1)


def _build_oecd_feed(measure: str, area: str, currency: str, query: str = "") -> Feed:
    address = providers.OECD_ADDRESS.replace("KEY", f"{measure}.PA") + query
    return providers.build_area_feed(f"oecd {measure}", address, {area: currency}, "short_rate", 15)


_EURO_LAYOUT = _build_daily_layout("EUR", "TIME_PERIOD", "OBS_VALUE")
RATES = (
    FundingRate(
        "EUR",
        Feed(
            "ecb EONIA",
            _ECB.format(key="EON/D.EONIA_TO.RATE") + "&endPeriod=2019-09-30",
            _EURO_LAYOUT,
        ),
    ),
    FundingRate("EUR", Feed("ecb ESTR", _ECB.format(key="EST/B.EU000A2X2A25.WT"), _EURO_LAYOUT)),
    # From January 2017 to May 2018, Turkey funded its banks above its policy rate of 8%.
    FundingRate(
        "TRY",
        replace(
            _build_oecd_feed("IRSTCI", "TUR", "TRY", "&endPeriod=2018-04"),
            first_date=dt.date(2017, 1, 1),
            min_value=8,
        ),
        max_age_days=31,
        last_date=dt.date(2018, 5, 31),
    ),
    FundingRate(
        "TRY",
        Feed(
            "bist TLREF",
            "https://www.borsaistanbul.com/datum/TLREFORANI_D.zip",
            _build_daily_layout("TRY", "TARIH/DATE", "DEGER/VALUE"),
            suffix=".zip",
        ),
    ),
    FundingRate("CNY", _build_oecd_feed("IR3TIB", "CHN", "CNY"), calendar.POLICY_RATE_CARRY_DAYS),
)


def list_feeds(source: str, currencies: Collection[str]) -> list[Feed]:
    """Return all that `source` downloads for `currencies`: the providers' feeds, then `RATES`."""
    rates = [rate.feed for rate in RATES if source == "public" and rate.currency in currencies]
    return [*providers.feeds(source, [*currencies]), *rates]


def is_replaceable(rows: pd.DataFrame) -> pd.Series:
    """Mark the `rows` that are policy rates of a currency with a money-market rate."""
    currencies = [rate.currency for rate in RATES]
    return (rows["source"] == obs.BIS_RATES) & rows["currency"].isin(currencies)


def drop_replaced_policy_rates(rows: pd.DataFrame) -> pd.DataFrame:
    """Return `rows` without the policy rates for whose date there is a money-market rate."""
    is_replaced, dates = np.zeros(len(rows), bool), rows["date"].to_numpy()
    for rate in RATES:
        rate_dates = np.sort(dates[rows["source"] == rate.feed.name])
        if len(rate_dates):
            indices = np.flatnonzero(is_replaceable(rows) & (rows["currency"] == rate.currency))
            latest = rate_dates.searchsorted(dates[indices], side="right") - 1
            expiry = np.minimum(
                rate_dates[latest] + np.timedelta64(rate.max_age_days, "D"),
                np.datetime64(rate.last_date),
            )
            is_replaced[indices] |= (latest >= 0) & (dates[indices] <= expiry)
    return rows[~is_replaced]
