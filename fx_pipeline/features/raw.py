"""From observations to `raw_factors` and `raw_returns`."""

import datetime as dt
from collections.abc import Collection, Container
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fx_pipeline import observations as obs
from fx_pipeline.errors import DataError
from fx_pipeline.features import calendar, market
from fx_pipeline.settings.data import Data, Features

GIVEN = "given"
SHORT_RATE = "short_rate"
PEG_WEEKS = 26
PEGGED_SD = 1e-4
"""A currency is pegged to the dollar while its last 26 weekly moves have a smaller sd than this.
Its own past then says nothing of the risk that the peg breaks, so it sits out."""
_ONE_DAY_POINTS = f"{obs.POINTS}:1"


def _smooth_over_week(rows: pd.DataFrame) -> pd.DataFrame:
    """Replace each value by its trailing week's median: a holiday lengthens a one-day tenor."""
    rows = rows.sort_values(["currency", "date"])
    medians = rows.set_index("date").groupby("currency")["value"].rolling("7D").median()
    return rows.assign(value=medians.to_numpy())


def long(wide: pd.DataFrame, date: str = "date", **others: pd.DataFrame) -> pd.DataFrame:
    """The cells of a weeks x currencies frame that have values, and the same cells of others."""
    row, column = np.nonzero(wide.notna().to_numpy())
    cells = {
        name: frame.to_numpy()[row, column] for name, frame in {"value": wide, **others}.items()
    }
    currency = pd.Categorical.from_codes(column, wide.columns)
    return pd.DataFrame({date: wide.index[row], "currency": currency, **cells})


@dataclass(frozen=True, eq=False)
class Market:
    """Observations, seen week by week up to the last complete one."""

    observations: pd.DataFrame
    holidays: Container[dt.date]
    today: dt.date
    trusted: Collection[str] = ()

    @classmethod
    def of(cls, observations: pd.DataFrame, settings: Data, now: dt.datetime) -> Market:
        """A market with the source's holidays, and the currencies whose flat spells are real."""
        return cls(observations, calendar.holidays_of(settings), now.date(), settings.trusted)

    @cached_property
    def _series(self) -> dict[str, pd.DataFrame]:
        series = {str(name): rows for name, rows in self.observations.groupby("series")}
        if _ONE_DAY_POINTS in series:
            series[_ONE_DAY_POINTS] = _smooth_over_week(series[_ONE_DAY_POINTS])
        return series

    def factors_from(self, sources: Collection[str]) -> list[str]:
        """The factors that came from these files."""
        names = self.observations["series"][self.observations["source"].isin(sources)].unique()
        return [name.removeprefix(obs.FACTOR) for name in names if name.startswith(obs.FACTOR)]

    @property
    def gives_returns(self) -> bool:
        """Whether returns are given, or must be worked out from spot."""
        return obs.RETURN in self._series

    @cached_property
    def prices(self) -> pd.DataFrame:
        """The observations that returns come from: given returns, or else spot."""
        prices = self._series.get(obs.RETURN, self._series.get("spot"))
        if prices is None:
            raise DataError("The data has neither returns nor spot prices. Add one of them.")
        return prices[prices["currency"] != "USD"]

    @property
    def spot(self) -> pd.DataFrame:
        """`date, currency, value` of every spot price."""
        return self._series.get("spot", self.observations.iloc[:0])

    @cached_property
    def currencies(self) -> pd.Index:
        """The currencies that have returns or prices, sorted."""
        return pd.Index(sorted(self.prices["currency"].unique()), dtype="str")

    @cached_property
    def weeks(self) -> pd.DatetimeIndex:
        """The Fridays from the first observation to the last complete week."""
        last = calendar.last_complete_week(self.prices["date"].max(), self.holidays, self.today)
        return calendar.fridays(self.observations["date"].min(), last)

    @cached_property
    def weekly(self) -> dict[str, pd.DataFrame]:
        """Each market series as weeks x currencies, with USD last."""
        columns, empty = self.currencies.append(pd.Index(["USD"])), self.observations.iloc[:0]
        days = dict.fromkeys([*obs.MARKET_SERIES, *self._forwards], calendar.CARRY_DAYS)
        days[SHORT_RATE] = calendar.POLICY_RATE_CARRY_DAYS
        return {
            name: calendar.to_weekly(self._series.get(name, empty), self.weeks, columns, at_least)
            for name, at_least in days.items()
        }

    @property
    def _forwards(self) -> list[str]:
        return [name for name in self._series if name.startswith(obs.POINTS)]

    @property
    def can_be_funded(self) -> bool:
        """Whether returns are given, or there is something to work out carry from."""
        rates = self.weekly["short_rate"].notna().any()
        has_points = any(self.weekly[name].notna().any(axis=None) for name in self._forwards)
        return bool(self.gives_returns or has_points or (rates["USD"] and rates.sum() > 1))

    def factors(self) -> pd.DataFrame:
        """`date, currency, factor, value, basis`. A given factor replaces a derived namesake."""
        parts = {}
        for name, factor in market.factors(self.weekly).items():
            short = factor.from_short_rate
            marks = factor.value.isna() if short is None else short
            rows = long(factor.value[self.currencies], basis=marks[self.currencies])
            basis = pd.Categorical.from_codes(
                rows["basis"].astype(int), pd.Index(["market", SHORT_RATE])
            )
            parts[name] = rows.assign(basis=basis)
        for series, rows in self._series.items():
            if series.startswith(obs.FACTOR):
                shared = rows[rows["currency"] == obs.EVERY_CURRENCY]
                own = rows[rows["currency"].isin(self.currencies)]
                given = obs.stack([own, *(shared.assign(currency=c) for c in self.currencies)])
                parts[series.removeprefix(obs.FACTOR)] = given.assign(basis=GIVEN)
        columns = ["date", "currency", "factor", "value", "basis"]
        return obs.stack([rows.assign(factor=name)[columns] for name, rows in parts.items()])

    def _given(self, series: str) -> pd.DataFrame:
        rows = self._series.get(series, self.observations.iloc[:0])
        friday = calendar.fridays_of(rows["date"])
        wide = rows.assign(week=friday).pivot(index="week", columns="currency", values="value")
        return wide.reindex(index=self.weeks, columns=self.currencies).astype(float)

    def _alive(self) -> pd.DataFrame:
        """Weeks x currencies: whether the week has a price of its own that is not a dead feed's.

        That is one which has been repeated at least twice, and for at least a week.
        """
        rows = self.prices.sort_values(["currency", "date"])
        is_first = rows["currency"] != rows["currency"].shift()
        moved = rows["value"] != (0 if self.gives_returns else rows["value"].shift())
        place, day = np.arange(len(rows)), rows["date"].to_numpy()
        since = np.maximum.accumulate(np.where(is_first | moved, place, 0))
        dead = (place - since >= 2) & (day - day[since] >= calendar.WEEK)
        dead &= ~rows["currency"].isin(self.trusted).to_numpy()
        dated = rows.assign(value=np.where(dead, np.nan, calendar.week_number(rows["date"])))
        latest = calendar.to_weekly(dated, self.weeks, self.currencies)
        return latest.eq(calendar.week_number(self.weeks), axis=0)

    def returns(self, settings: Features, funded: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
        """`date, currency, value, carry`, and `week, currency, lacks, carry` once returns begin.

        The second `carry` is that of the coming week. With given returns it is the last week's.
        """
        if self.gives_returns:
            total, carry = self._given(obs.RETURN), self._given(obs.RETURN_CARRY)
            moves, financed, coming = total - carry.fillna(0), total.notna(), funded * carry
        else:
            spot = self.weekly["spot"][self.currencies]
            coming = market.coming_carry(self.weekly, settings)[self.currencies]
            coming = coming if funded else 0 * spot
            moves, carry = market.spot_returns(spot), coming.shift()
            total, financed = moves + carry, coming.notna()
        priced = self._alive()  # An old price would give a return of zero.
        pegged = moves.rolling(PEG_WEEKS, min_periods=8).std() < PEGGED_SD
        # The move after a gap spans several weeks, so it is no weekly return either.
        starts_priced = priced.shift(fill_value=False) | self.gives_returns
        total = total.where(priced & starts_priced & ~pegged)
        if total.isna().all(axis=None):
            raise DataError(
                "The history is too short: it has no complete week of returns. Add more prices"
                + (", and short rates for USD and each currency." if funded else ".")
            )
        lacks = np.select([pegged, ~priced, ~financed], [2, 0, 1], -1)
        status = pd.DataFrame(lacks, self.weeks, self.currencies).where(total.notna().cummax())
        rows = long(status, "week", carry=coming)
        reason = pd.Categorical.from_codes(
            rows.pop("value").astype(int), pd.Index(["price", "funding", "movement"])
        )
        return long(total, carry=carry), rows.assign(lacks=reason)
