"""Weeks end on Friday, and a series' weekly value is its last recent one."""

import datetime as dt
from collections.abc import Container

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fx_pipeline.settings.data import DOWNLOADED, Data

WEEK = pd.Timedelta(days=7)
CARRY_DAYS = 14
MONTHLY_CARRY_DAYS = 70
QUARTERLY_CARRY_DAYS = 130
POLICY_RATE_CARRY_DAYS = 90
_MONTHLY_GAP_DAYS = 25
_QUARTERLY_GAP_DAYS = (85, 95)
_FIRST_FRIDAY = 1  # 1970-01-02, in days since the epoch


def _days(dates: pd.Series | pd.DatetimeIndex | pd.Timestamp) -> NDArray[np.int64]:
    return np.asarray(dates.to_numpy()).astype("datetime64[D]").astype(np.int64)


def week_number(dates: pd.Series | pd.DatetimeIndex | pd.Timestamp) -> NDArray[np.int64]:
    """The week in which each date falls, counted from the one that ends on 1970-01-02."""
    return -((_FIRST_FRIDAY - _days(dates)) // 7)


def friday_from(date: pd.Timestamp) -> pd.Timestamp:
    """The Friday on or after the date."""
    return date + pd.Timedelta(days=(4 - date.weekday()) % 7)


def fridays_within(
    first: pd.Timestamp | None, last: pd.Timestamp | None
) -> tuple[pd.Timestamp | None, pd.Timestamp | None]:
    """The first and the last Friday of a range of days. An end that is None stays open."""
    return first and friday_from(first), last and friday_from(last - pd.Timedelta(days=6))


def fridays_of(dates: pd.Series) -> pd.Series:
    """The Friday on or after each date."""
    return dates + pd.to_timedelta((4 - dates.dt.day_of_week) % 7, unit="D")


def fridays(first: pd.Timestamp, last: pd.Timestamp) -> pd.DatetimeIndex:
    """The Fridays from `first` to `last`."""
    return pd.date_range(friday_from(first), last, freq="7D", unit="s", name="week")


def holidays_of(settings: Data) -> Container[dt.date]:
    """The days on which the source has no prices."""
    if settings.source not in DOWNLOADED:
        return settings.holidays
    import holidays

    closed = holidays.financial_holidays("XECB")
    closed.update(list(settings.holidays))
    return closed


def last_complete_week(
    last_date: pd.Timestamp, holidays: Container[dt.date], today: dt.date
) -> pd.Timestamp:
    """The last Friday that the data reaches, or misses only by holidays that have passed."""
    friday = friday_from(last_date)
    left = pd.date_range(last_date, friday)[1:]
    closed = all(day.weekday() > 4 or day.date() in holidays for day in left)
    return friday if left.empty or (closed and friday.date() <= today) else friday - WEEK


def to_weekly(
    rows: pd.DataFrame, weeks: pd.DatetimeIndex, currencies: pd.Index, at_least: int = CARRY_DAYS
) -> pd.DataFrame:
    """Weeks x currencies, from one series' `date, currency, value`.

    A value is carried forward for `at_least` so many days. If the gap before it shows it to be
    monthly, that is 70 days, and if quarterly 130.
    """
    weekly = np.full((len(weeks), len(currencies)), np.nan)
    friday = _days(weeks)
    column = pd.Categorical(rows["currency"])
    column_of = currencies.get_indexer(column.categories)[column.codes]
    day, value = _days(rows["date"]), rows["value"].to_numpy()
    order = np.lexsort((day, column_of))
    bounds = np.searchsorted(column_of[order], np.arange(len(currencies) + 1))
    for c in range(len(currencies)):
        own = order[bounds[c] : bounds[c + 1]]
        if own.size:
            gap = np.diff(day[own], prepend=day[own[0]])
            kinds = [gap == gap.clip(*_QUARTERLY_GAP_DAYS), gap >= _MONTHLY_GAP_DAYS]
            lasts = np.select(kinds, [QUARTERLY_CARRY_DAYS, MONTHLY_CARRY_DAYS])
            expiry = day[own] + np.maximum(lasts, at_least)
            last = np.searchsorted(day[own], friday, side="right") - 1
            weekly[:, c] = np.where(
                (last >= 0) & (friday <= expiry[last]), value[own][last], np.nan
            )
    return pd.DataFrame(weekly, index=weeks, columns=currencies)
