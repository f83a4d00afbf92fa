"""Daily log prices, laid out by week."""

import datetime as dt
from collections.abc import Collection

import holidays
import numpy as np
import pandas as pd

from fx_pipeline.arrays import Floats
from fx_pipeline.features.tables import to_array

DAYS = 5


def log_prices(spot: pd.DataFrame, weeks: pd.DatetimeIndex, currencies: pd.Index) -> Floats:
    """(weeks, 5, currencies), from `date, currency, value`.

    It is NaN on a day without a price, or with only a copy of the last one.
    """
    days = pd.date_range(end=weeks[-1], periods=7 * len(weeks), unit="s")
    prices = pd.DataFrame(np.log(to_array(spot, date=days, currency=currencies)))[
        days.day_of_week < DAYS
    ]
    fresh = prices.mask(prices == prices.ffill().shift())
    return fresh.to_numpy().reshape(len(weeks), DAYS, -1)


def changes(prices: Floats, most_days: int = DAYS) -> Floats:
    """Each of those prices less the one before it, or NaN if that is more than so many days old."""
    flat = pd.DataFrame(prices.reshape(-1, prices.shape[2]))
    return (flat - flat.ffill(limit=most_days - 1).shift()).to_numpy().reshape(prices.shape)


def coming_days(prices: Floats, weeks: pd.DatetimeIndex, closed: Collection[dt.date]) -> Floats:
    """(weeks,): how many trading days the following week will have, as known in advance.

    A day is lost if it is listed as closed, or is one of TARGET's holidays and the data had no
    price on that holiday the last time.
    """
    days = (weeks.to_numpy()[:, None] + np.arange(-4, 1) * np.timedelta64(1, "D")).ravel()
    priced = dict(
        zip(
            days.astype("datetime64[D]").tolist(),
            (~np.isnan(prices)).any(axis=2).ravel(),
            strict=True,
        )
    )
    target = holidays.financial_holidays("XECB", years=range(weeks[0].year, weeks[-1].year + 2))
    lost, was_closed = {*closed}, dict[str, bool]()
    for day, name in sorted(target.items()):
        if was_closed.get(name):
            lost.add(day)
        if day in priced:
            was_closed[name] = not priced[day]
    following = (days + np.timedelta64(7, "D")).astype("datetime64[D]")
    is_lost = np.isin(following, np.array(sorted(lost), "datetime64[D]")).reshape(-1, DAYS)
    return np.maximum(DAYS - is_lost.sum(axis=1), 1)
