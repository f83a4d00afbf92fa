"""The study's five factors, and funded returns, from weekly market series."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fx_pipeline import observations as obs
from fx_pipeline.currencies import BUSINESS_DAYS_PER_YEAR, DAY_COUNTS
from fx_pipeline.settings.data import Features

Z_WEEKS = 25
CHANGE_WEEKS = 8
_BRAZILIAN_BANK_HOLIDAYS = (-48, -47, 60)
"""Days from Easter to Carnival and Corpus Christi, which are not public holidays."""


@dataclass(frozen=True)
class Factor:
    """Weeks x currencies of a factor, and where short rates stood in for 2-year rates."""

    value: pd.DataFrame
    from_short_rate: pd.DataFrame | None = None


def z_score(series: pd.DataFrame) -> pd.DataFrame:
    """Each week against the trailing 25, itself included; 0 where the series did not move."""
    padded = np.vstack([np.full((Z_WEEKS - 1, series.shape[1]), np.nan), series.to_numpy()])
    # Summed lag by lag, so that a week's score is the same to the bit whatever follows it.
    lagged = np.moveaxis(sliding_window_view(padded, Z_WEEKS, axis=0), -1, 0)
    mean = sum(lagged) / Z_WEEKS
    sd = np.sqrt(sum((values - mean) ** 2 for values in lagged) / (Z_WEEKS - 1))
    still = sd <= 1e-12 * np.abs(lagged).max(axis=0) + 1e-15
    z = np.where(still, 0.0, (lagged[-1] - mean) / np.where(still, 1.0, sd))
    return pd.DataFrame(z, index=series.index, columns=series.columns)


def _log(prices: pd.DataFrame) -> pd.DataFrame:
    return prices.pipe(np.log)


def _rate(percent: pd.DataFrame) -> pd.DataFrame:
    return (percent / 100).pipe(np.log1p)


def _less_usd(values: pd.DataFrame) -> pd.DataFrame:
    return values.sub(values["USD"], axis=0)


def _momentum(level: pd.DataFrame) -> pd.DataFrame:
    return z_score(level.diff(CHANGE_WEEKS))


def _or_short_rate(two_year: pd.DataFrame, short: pd.DataFrame) -> Factor:
    return Factor(two_year.where(two_year.notna(), short), two_year.isna() & short.notna())


def factors(weekly: Mapping[str, pd.DataFrame]) -> dict[str, Factor]:
    """Each factor, from every series as weeks x currencies (USD among them)."""
    short, two, ten = (_rate(weekly[name]) for name in ("short_rate", "rate_2y", "rate_10y"))
    return {
        "spot_z": Factor(_momentum(_log(weekly["spot"]))),
        "eqy_z": Factor(_less_usd(_momentum(_log(weekly["equity"])))),
        "carry": _or_short_rate(_less_usd(two), _less_usd(short)),
        "d_carry": _or_short_rate(_less_usd(_momentum(two)), _less_usd(_momentum(short))),
        "yc_z": Factor(_less_usd(z_score(ten - two))),
    }


def spot_returns(spot: pd.DataFrame) -> pd.DataFrame:
    """The log change in spot over the week that ends at each row."""
    return _log(spot).diff()


def _count_business_days(fridays: pd.DatetimeIndex, currency: str) -> NDArray[np.int64]:
    """Return the business days in the week after each Friday. Only BRL has a holiday calendar."""
    closed_days: list[dt.date] = []
    if currency == "BRL" and len(fridays):
        import holidays

        years = range(fridays[0].year, fridays[-1].year + 2)
        closed_days = list(holidays.country_holidays("BR", years=years))
        easters = [pd.Timestamp(year, 1, 1) + pd.offsets.Easter() for year in years]
        closed_days += [
            easter.date() + dt.timedelta(offset)
            for easter in easters
            for offset in _BRAZILIAN_BANK_HOLIDAYS
        ]
    starts = fridays.to_numpy().astype("datetime64[D]")
    return np.busday_count(starts, starts + np.timedelta64(7, "D"), holidays=closed_days)


def coming_carry(weekly: Mapping[str, pd.DataFrame], settings: Features) -> pd.DataFrame:
    """What a forward struck at each week's close earns in the next, if spot stays put.

    It comes from the quoted forward whose tenor is nearest to a week, or else from short rates.
    """
    day_counts, accruals = DAY_COUNTS | settings.day_counts, {}
    for currency, percent in weekly["short_rate"].items():
        if (day_count := day_counts.get(str(currency), 360)) == BUSINESS_DAYS_PER_YEAR:
            days = _count_business_days(pd.DatetimeIndex(percent.index), str(currency))
            accruals[currency] = np.log1p(percent / 100) * days / day_count
        else:
            accruals[currency] = np.log1p(percent * 7 / day_count / 100)  # Simple interest.
    carry = _less_usd(pd.DataFrame(accruals))
    tenors = {
        name: obs.tenor_days(name, settings.forward_days)
        for name in sorted(weekly)
        if name.startswith(obs.POINTS)
    }
    for name in sorted(tenors, key=lambda name: -abs(np.log(tenors[name] / 7))):
        premium = _log(1 + weekly[name] / weekly["spot"])
        carry = (-premium * 7 / tenors[name]).where(premium.notna(), carry)
    return carry
