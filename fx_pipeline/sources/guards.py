"""Refuses data that would give a wrong forecast, before anything is written.

Units are judged by medians, so that a real shock passes.
"""

import datetime as dt
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from fx_pipeline import observations as obs
from fx_pipeline.currencies import G10
from fx_pipeline.errors import DataError
from fx_pipeline.features import calendar
from fx_pipeline.features.raw import PEG_WEEKS, PEGGED_SD
from fx_pipeline.features.selection import MAX_FACTORS
from fx_pipeline.settings import Settings
from fx_pipeline.settings.data import File
from fx_pipeline.sources import names, tracks, week_guards
from fx_pipeline.sources.price_guards import Prices, check_forwards
from fx_pipeline.sources.reference import Reference
from fx_pipeline.sources.timing import Tell
from fx_pipeline.sources.tracks import IF_REAL, ObservationError, Track, fault

MAX_WEEKS = 5200
MAX_CURRENCIES = 60
FROZEN_DAYS = {"spot": 28, obs.RETURN: 28, "equity": 70, "rate_2y": 365, "rate_10y": 365}
"""How long a series may repeat one value. A policy rate may do so for years."""
_PRICES = ("spot", obs.RETURN)


def refuse_future(rows: pd.DataFrame, layouts: Mapping[str, File], now: dt.datetime) -> None:
    """Refuse a row whose day has not begun anywhere, allowing for its source's stated lag.

    A value for the current month, quarter or year is dated the first of the next. That is fine,
    but for a price.
    """
    today = pd.Timestamp((now + dt.timedelta(hours=14)).date())
    later = rows[rows["date"] > today]
    lags = {name: file.lag_days + bool(file.snapshot) for name, file in layouts.items()}
    dated = later["date"] - pd.to_timedelta([lags.get(name, 0) for name in later["source"]], "D")
    firsts = [today + pd.offsets.MonthBegin(), (today.to_period("Q") + 1).start_time]
    firsts.append(today + pd.offsets.YearBegin())
    monthly = (dated.isin(firsts) | later["date"].isin(firsts)) & ~later["series"].isin(_PRICES)
    if len(wrong := later.assign(date=dated)[(dated > today) & ~monthly]):
        raise fault(
            wrong.iloc[0], "that day has not come yet. Correct the date, or delete the row."
        )


def _within_limits(rows: pd.DataFrame) -> None:
    weeks = (rows["date"].max() - rows["date"].min()).days // 7
    if weeks > MAX_WEEKS:
        raise fault(
            rows.iloc[rows["date"].argmin()],
            f"from this date, {weeks} weeks is over the limit of {MAX_WEEKS}. Correct it, or set "
            "a later data.start.",
        )
    for what, count, limit, remedy in (
        (
            "currencies",
            len({*rows["currency"].unique()} - {"USD", "*"}),
            MAX_CURRENCIES,
            "Choose some with data.currencies",
        ),
        (
            "factors",
            sum(n.startswith(obs.FACTOR) for n in rows["series"].unique()),
            MAX_FACTORS,
            "Choose some with data.factors",
        ),
    ):
        if count > limit:
            files = ", ".join(rows["source"].unique())
            raise DataError(f"{files}: {count} {what} is over the limit of {limit}. {remedy}.")


def _check_spacing(track: Track) -> None:
    sparse = np.diff(track.day) > 10
    run = min(len(sparse), 6)
    if run > 1 and (ends := np.convolve(sparse, np.ones(run), "valid") == run).any():
        first, last = ends.argmax(), np.flatnonzero(ends)[-1] + run
        gap = np.median(np.diff(track.day[first : first + run + 1]))
        later = f", or set {track.start_from(last)}" if last < len(sparse) else ""
        raise fault(
            track.rows.iloc[first],
            f"from here the prices are {'monthly' if 25 < gap < 35 else f'{gap:.0f} days apart'}, "
            f"and a week's return needs one every week. Give daily or weekly ones{later}.",
        )


def _check_returns(track: Track, trusted: bool) -> None:
    week = calendar.week_number(track.rows["date"])
    track.refuse(
        np.diff(week, prepend=week[0] - 1) == 0,
        "a second return in one week. Give weekly returns, dated by the Friday that ends them.",
    )
    size = np.abs(track.value)
    recent = pd.Series(size).rolling(5, center=True).median().to_numpy()
    if not trusted:
        track.refuse(
            (size > 2) | (recent > 0.25) | (size > 0.05) & (np.median(size) > 0.05),
            "the return {value} looks like percent. Give decimal log returns (0.01 for 1%), or "
            'map the file with unit = "percent".' + IF_REAL,
        )


def _check_frozen(track: Track, reference: Reference) -> None:
    """A currency that stands still may be pegged. It is a dead feed if the ECB's rate moved."""
    changed = np.diff(track.value, prepend=np.nan) != 0
    since = np.maximum.accumulate(np.where(changed, np.arange(len(changed)), 0))
    still = track.day - track.day[since] >= FROZEN_DAYS[track.series]
    still &= np.arange(len(since)) - since >= 4
    if still.any() and track.series in _PRICES:
        official = pd.Series(reference.logs(track.day, track.currency)).groupby(since)
        still &= (official.transform("max") - official.transform("min") > 0.01).to_numpy()
    track.refuse(
        still,
        f"frozen at {{value}} for {FROZEN_DAYS[track.series]} days, as a dead feed would be. "
        "Delete the repeats, or leave it out of data.currencies." + IF_REAL,
    )


def _check_rates(rates: list[Track], trusted: Collection[str]) -> None:
    advice = " Give percent a year, or map the file with its unit."
    for track in rates:
        track.refuse(track.value <= -100, "the rate {value} is impossible." + advice)
        if track.currency not in trusted and np.median(np.abs(track.value)) > 150:
            track.refuse(
                np.abs(track.value) > 150, "{value} looks like basis points." + advice + IF_REAL
            )
    # One rate may sit near zero for years, but not three or more at once.
    if len(rates) > 2 and all(
        0 < np.median(np.abs(track.value)) < 0.1 and track.currency not in trusted
        for track in rates
    ):
        rates[0].refuse(rates[0].value != 0, "{value} looks like a decimal." + advice + IF_REAL)


class PegError(ObservationError):
    """Currencies that move exactly with others. `pegs` gives each one's anchor."""

    pegs: dict[str, str]


def _check_pegs(rows: pd.DataFrame, trusted: Collection[str]) -> None:
    """Two currencies that move as one have no covariance to invert."""
    codes = {*rows["currency"].unique()} - {"USD", *trusted}
    currencies = pd.Index(sorted(codes, key=lambda code: (code != "EUR", code not in G10, code)))
    weeks = calendar.fridays(rows["date"].min(), rows["date"].max())
    weekly = calendar.to_weekly(rows, weeks, currencies).to_numpy()
    is_spot = rows["series"].iloc[0] == "spot"
    moves = np.diff(np.log(weekly), axis=0, prepend=np.nan) if is_spot else weekly
    floats = pd.DataFrame(moves).rolling(PEG_WEEKS).std().to_numpy()[PEG_WEEKS:] > PEGGED_SD
    pegs, since = {}, {}
    for a, currency in enumerate(currencies):
        alike = (np.abs(moves[:, :a] - moves[:, [a]]) < 2e-5).cumsum(axis=0)
        pegged = (alike[PEG_WEEKS:] - alike[:-PEG_WEEKS] == PEG_WEEKS) & floats[:, [a]]
        if len(found := np.argwhere(pegged)):
            pegs[currency], since[currency] = currencies[found[0, 1]], weeks[found[0, 0] + 1]
    for currency, other in pegs.items():
        free = ", ".join(
            f'"{code}"' for code in sorted({*rows["currency"].unique()} - {*pegs, "USD"})
        )
        problem = (
            f"it moves exactly with {other} for {PEG_WEEKS} weeks from here: an exact peg. To "
            f"leave out {', '.join(pegs)}, set currencies = [{free}] under [data]."
        )
        first = rows[(rows["currency"] == currency) & (rows["date"] >= since[currency])].iloc[0]
        error = fault(first, problem, PegError)
        error.pegs = pegs
        raise error


def _check_strangers(prices: list[Prices], tell: Tell) -> None:
    """Prices unlike the ECB's may all be made up. Beside real ones, they are another series."""
    strangers = [p.track for p in prices if p.match and not p.follows and np.ptp(p.track.day) > 180]
    if strangers and any(p.match and p.match.is_sure for p in prices):
        strangers[0].refuse(
            True,
            "{value} and the prices after it do not follow the ECB's rate for that currency. Check "
            "what the column holds." + IF_REAL,
        )
    if strangers:
        listed = ", ".join(track.currency for track in strangers)
        tell(f"The prices of {listed} do not follow the ECB's rates. Are they made up?")


def checked(
    rows: pd.DataFrame, settings: Settings, reference: Reference, tell: Tell
) -> pd.DataFrame:
    """The observations, sorted and without repeats, or a DataError for the first fault."""
    data = settings.data
    odd = {code for code in rows["currency"].unique() if not names.is_currency(code)}
    if len(
        stray := rows[rows["currency"].isin(odd - {obs.EVERY_CURRENCY, *(data.currencies or ())})]
    ):
        raise fault(
            stray.iloc[0],
            "that is not a currency's code. Correct or delete the row, or give the code with "
            "`rename` in the file's mapping. If it is one, list it in data.currencies.",
        )
    _within_limits(rows)
    rows, every = tracks.in_order(rows)
    starts = data.start or {}
    if isinstance(starts, dt.date):
        starts = dict.fromkeys(sorted({*rows["currency"].unique()} - {obs.EVERY_CURRENCY}), starts)
    every = [
        replace(t, starts=starts) for t in every if t.currency != "USD" or t.series not in _PRICES
    ]
    spot, rates = ({t.currency: t for t in every if t.series == s} for s in ("spot", "short_rate"))
    has_returns, prices = any(track.series == obs.RETURN for track in every), []
    holidays = calendar.holidays_of(data)
    for track in every:
        if defines_weeks := track.series == (obs.RETURN if has_returns else "spot"):
            _check_spacing(track)
        if track.series == obs.RETURN:
            _check_returns(track, track.currency in data.trusted)
        if defines_weeks:
            week_guards.check_week_ends(track, holidays)
        if track.series in ("spot", "equity"):
            track.refuse(
                track.value <= 0,
                "the price {value} is not positive. Correct it, or leave it empty.",
            )
        if track.currency in data.trusted:
            continue
        if track.series in FROZEN_DAYS:
            _check_frozen(track, reference)
        if track.series in ("spot", "equity"):
            prices.append(Prices(track, reference, data.accepted))
            prices[-1].check()
        if defines_weeks:
            week_guards.check_week_alignment(track, reference)
    _check_strangers(prices, tell)
    for track in every:
        if track.series.startswith(obs.POINTS) and track.currency in {*spot} - {*data.trusted}:
            days = obs.tenor_days(track.series, settings.features.forward_days)
            check_forwards(track, spot[track.currency], days, rates)
    for series in obs.RATES:
        _check_rates([track for track in every if track.series == series], data.trusted)
    for series in _PRICES:
        if len(own := rows[rows["series"] == series]):
            _check_pegs(own, data.trusted)
    return rows[obs.COLUMNS]
