"""Finds the values that a person should look at before a week is published.

The guards in `sources` refuse data that cannot be right. These values could be right, so they are
stored and forecast, but they hold their week back until they are corrected or accepted.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fx_pipeline import observations as obs
from fx_pipeline.arrays import Floats
from fx_pipeline.features import calendar
from fx_pipeline.features.raw import Market
from fx_pipeline.features.tables import to_array

MISSING, STALLED, JUMP = "missing", "stalled", "jump"
WEEKS = 27
"""How many of the latest weeks are looked at: all that may still be published."""
JUMP_SDS = 6
JUMP_RANGE = (0.03, 0.07)
"""A lone move is doubted beyond six of its usual sds: never below 3%, and always above 7%."""
SHARED_JUMP = 0.15
"""A move is doubted beyond this even if the other currencies share it."""
COMMON_SDS, COMMON_FLOOR, EXTREME_COMMON_SDS = 4.5, 0.035, 8
"""The currencies' median move is doubted beyond both of the first two, or beyond the third."""
COMMON_RANGE = (0.015, 0.07)
COMMON_HALF_LIFE = "182D"
LEAP = 10
"""A rate or a factor is doubted at this many times its largest size in the year before."""
COLUMNS = ["week", "currency", "kind", "date", "value", "problem"]
_WEEK = np.timedelta64(7, "D")
Doubt = tuple[str, int, str]
"""Its kind, the place of its price among the currency's own, and the problem in words."""


def _closing_days(market: Market, weeks: pd.DatetimeIndex) -> list[np.datetime64]:
    """Each week's last trading day. For given returns, it is the last that any is dated.

    A Thursday or Friday without any price is a holiday once most currencies have a later one.
    """
    rows = market.prices[market.prices["date"].dt.day_of_week < 5]
    priced = pd.DatetimeIndex(rows["date"].unique())
    reached, days = rows.groupby("currency")["date"].max().quantile(0.5, "lower"), []
    for day in weeks:
        if market.gives_returns:
            day = max(priced[(priced > day - calendar.WEEK) & (priced <= day)], default=day)
        else:
            while day.date() in market.holidays or (
                day not in priced and day < reached and day.weekday() in (3, 4)
            ):
                day -= pd.Timedelta(days=1)
        days.append(np.datetime64(day.date()))
    return days


def _lone_moves(moves: Floats) -> Floats:
    """(days, currencies): each move, less the median move of the other currencies that day."""
    ranked, rank = np.sort(moves, axis=1), moves.argsort(axis=1).argsort(axis=1)
    others = (~np.isnan(moves)).sum(axis=1, keepdims=True) - 1
    middle = [
        np.take_along_axis(ranked, np.minimum(k + (k >= rank), moves.shape[1] - 1), axis=1)
        for k in ((others - 1) // 2, others // 2)
    ]
    return moves - np.where(others > 0, np.mean(middle, axis=0), 0)


def _compute_common_limits(moves: pd.DataFrame, dates: pd.DatetimeIndex) -> Floats:
    """Return (dates,): the limit on the median move where it is exceeded, and elsewhere infinity.

    The limit is set by the median move's EWMA volatility forecast from the earlier dates.
    """
    common = moves.median(axis=1)
    variance = (common**2).ewm(halflife=COMMON_HALF_LIFE, times=dates).mean().shift()
    sd = np.sqrt(variance.fillna(np.inf).to_numpy())
    limit = np.minimum(np.maximum(COMMON_SDS * sd, COMMON_FLOOR), EXTREME_COMMON_SDS * sd)
    limit = limit.clip(*COMMON_RANGE)
    return np.where(common.abs() > limit, limit, np.inf)


def _stall(days: Floats, moves: Floats) -> Iterator[Doubt]:
    """Two unchanged prices in a row, or one that stands for a week, are rarely chance."""
    since = int(max(np.flatnonzero(moves)[-1:], default=0))
    if len(moves) - since > 2 or days[-1] - days[since] >= _WEEK:
        yield STALLED, since, f"it has not moved since {days[since]}"


def _jumps(
    days: Floats, moves: Floats, lone: Floats, common_limits: Floats, friday: np.datetime64
) -> Iterator[Doubt]:
    year_before, start = days.searchsorted([friday - 53 * _WEEK, friday - _WEEK], side="right")
    past = np.abs(lone[year_before:start])
    usual_sd = np.sqrt(np.pi / 2) * past.mean() if len(past) else np.inf
    limit = np.clip(JUMP_SDS * usual_sd, *JUMP_RANGE)
    for i in range(start, len(days)):
        lone_limit = limit / 2 if abs(lone[i]) > limit else SHARED_JUMP
        if abs(moves[i]) > min(lone_limit, common_limits[i] / 2):
            own, others = np.expm1([moves[i], moves[i] - lone[i]])
            yield JUMP, i, f"it moved {own:+.1%} on {days[i]}, and the others {others:+.1%}"


def _about_prices(market: Market, weeks: pd.DatetimeIndex) -> Iterator[tuple]:
    """Every currency needs its closing price. One from a user's file must also be plausible."""
    rows, what = market.prices, "return" if market.gives_returns else "price"
    rows = rows.assign(
        step=calendar.fridays_of(rows["date"]) if market.gives_returns else rows["date"]
    )
    axes = {
        "step": pd.DatetimeIndex(rows["step"].unique()).sort_values(),
        "currency": market.currencies,
    }
    values = pd.DataFrame(to_array(rows, **axes))
    moves = values if market.gives_returns else values.pipe(np.log).ffill().diff().fillna(0)
    moves = moves.where(values.notna())
    lone, closing = _lone_moves(moves.to_numpy()), _closing_days(market, weeks)
    common_limits = _compute_common_limits(moves, pd.DatetimeIndex(axes["step"]))
    both = weeks.union(weeks - calendar.WEEK)
    closes = calendar.to_weekly(rows, both, market.currencies)
    repeats = closes.eq(closes.shift())
    copied = repeats.mul(repeats.sum(axis=1) > max(len(market.currencies) / 2, 1), axis=0)
    for currency, own in rows.sort_values("date").groupby("currency"):
        c, source = market.currencies.get_indexer([str(currency)])[0], own["source"].iloc[-1]
        has, days = values[c].notna().to_numpy(), own["date"].to_numpy().astype("datetime64[D]")
        own_moves, own_lone = moves[c].to_numpy()[has], lone[has, c]
        for week, close, is_copy in zip(weeks, closing, copied[currency][weeks], strict=True):
            friday = np.datetime64(week.date())
            known, found = days.searchsorted(friday, side="right"), list[Doubt]()
            if known and days[known - 1] < close:
                problem = f"it has no {what} for {close}, and its last is of {days[known - 1]}"
                found.append((MISSING, known - 1, problem))
            if known and source not in obs.VETTED_SOURCES:
                if not found and currency not in market.trusted:
                    found += _stall(days[:known], own_moves[:known])
                if not found and is_copy:
                    found.append((STALLED, known - 1, f"its {what} is a copy of last week's"))
                found += _jumps(
                    days[:known], own_moves, own_lone[:known], common_limits[has], friday
                )
            for kind, i, problem in found:
                text = f"{source}, {currency}: {problem}."
                yield week, currency, kind, days[i], own["value"].iloc[i], text


def _about_other_series(market: Market, weeks: pd.DatetimeIndex) -> Iterator[tuple]:
    """A rate or a factor that leaps in size is most likely in the wrong unit."""
    rows = market.observations
    rows = rows[rows["date"].between(weeks[0] - 53 * calendar.WEEK, weeks[-1])]
    rows = rows[~rows["series"].isin(["spot", "equity", obs.RETURN, obs.RETURN_CARRY])]
    rows = rows.assign(week=calendar.fridays_of(rows["date"]), size=rows["value"].abs())
    peaks = rows.loc[rows.groupby(["series", "currency", "week"])["size"].idxmax()]
    sizes = peaks.pivot(index="week", columns=["series", "currency"], values="size").sort_index()
    usual = sizes.rolling("365D", closed="left", min_periods=10).max()
    before = usual.stack(["series", "currency"]).rename("before").reset_index()
    peaks = peaks.merge(before[before["week"].isin(weeks)])
    floor = peaks["series"].isin(obs.RATES) * 1.0  # A rate may leave zero.
    wild = (peaks["size"] > LEAP * np.maximum(peaks["before"], floor)) & (
        peaks["before"] + floor > 0
    )
    for row in peaks[wild].to_dict("records"):
        text = (
            f"{row['source']}, {row['currency']}: its {row['series'].removeprefix(obs.FACTOR)} is "
            f"{row['value']:g} on {row['date']:%Y-%m-%d}, and was within {row['before']:g} for a "
            "year."
        )
        yield row["week"], row["currency"], JUMP, row["date"], row["value"], text


def _about_funding(
    market: Market, availability: pd.DataFrame, weeks: pd.DatetimeIndex
) -> Iterator[tuple]:
    """A user cannot correct a provider's late rate, so that currency only sits out."""
    is_provided = market.observations["source"] == obs.BIS_RATES
    provided = market.observations["currency"][is_provided].unique()
    rows = availability[~availability["currency"].isin(provided)].sort_values("week")
    rows = rows.assign(funded=rows["week"].where(rows["lacks"].isna()))
    rows["funded"] = rows.groupby("currency")["funded"].ffill()
    for row in (
        rows[rows["week"].isin(weeks) & (rows["lacks"] == "funding")]
        .dropna(subset="funded")
        .to_dict("records")
    ):
        text = f"{row['currency']}: its funding, or USD's, ended on {row['funded']:%Y-%m-%d}."
        yield row["week"], row["currency"], MISSING, row["funded"], 0.0, text


def find(
    market: Market, returns: pd.DataFrame, availability: pd.DataFrame, join_weeks: int
) -> pd.DataFrame:
    """The rows of `price_doubts`. A currency with too few returns to join holds nothing back."""
    usable = availability["week"][availability["lacks"].isna()]
    weeks = pd.DatetimeIndex(usable.unique()).sort_values()[-WEEKS:]
    found = [
        *_about_prices(market, weeks),
        *_about_other_series(market, weeks),
        *_about_funding(market, availability, weeks),
    ]
    counts = returns["currency"].value_counts()
    waiting = {*market.currencies} - {*counts.index[counts >= join_weeks]}
    types = dict.fromkeys(("week", "date"), "datetime64[s]") | {"value": "float"}
    return pd.DataFrame([row for row in found if row[1] not in waiting], columns=COLUMNS).astype(
        types
    )
