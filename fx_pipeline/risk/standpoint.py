"""What an answer stands on: one forecast, and the prices of one day."""

import copy
import datetime as dt
import difflib
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from fx_pipeline.backtesting.archive import Archive
from fx_pipeline.currencies import CODES, split_pair
from fx_pipeline.errors import DataError, SettingsError
from fx_pipeline.features.calendar import WEEK
from fx_pipeline.features.tables import wide_returns
from fx_pipeline.models import covariances
from fx_pipeline.models.distribution import Distribution
from fx_pipeline.models.news import News, Reading
from fx_pipeline.pegs import BUILT_IN_PEGS
from fx_pipeline.risk.links import Link, add_linked_currency, find_link
from fx_pipeline.settings.data import DOWNLOADED
from fx_pipeline.settings.operations import PositionLayout
from fx_pipeline.sources import load
from fx_pipeline.sources.positions import Positions, PositionSource, read_positions
from fx_pipeline.sources.reference import ecb

_DECLARE_PEG = "Declare a peg under [data.pegs], or a proxy under [data.proxies]"
_SITS_OUT = {
    "price": "has no price in that week. Add it, or choose an earlier week",
    "funding": "has no short rate or forward in that week. Add one, or set data.funded = false",
    "returns": f"has prices but no returns: it is pegged, or lacks a short rate. {_DECLARE_PEG}",
    "movement": f"is pegged to USD, so its past says nothing of its risk. {_DECLARE_PEG}",
}
_MAX_PEG_DEVIATION = 0.03
"""A peg does not apply to a currency whose own current price is further from it, in logs."""


def _last_prices(spot: pd.DataFrame) -> pd.DataFrame:
    """`date, value` by currency. A weekend's price counts only if there is no other."""
    rows = spot.assign(is_weekday=spot["date"].dt.day_of_week < 5, name=spot["currency"])
    recent = rows[rows["date"] > rows.groupby("name")["date"].transform("max") - pd.Timedelta("7D")]
    last = recent.sort_values(["is_weekday", "date"]).drop_duplicates("name", keep="last")
    return last.set_index(last["name"].astype("str"))[["date", "value"]].sort_index()


class Standpoint:
    """A model's forecast at a given Friday or, by default, its latest, as of the latest prices.

    Attributes:
        week: the Friday at which the forecast was made.
        as_of: the day of the prices.
        spot: `date, value` of each currency's last price by then, in USD per unit.
        forecast: gives the `Distribution` against USD, over so many weeks from that day.
        links: the currencies that `link_currencies` has added, each after its anchor.
    """

    def __init__(
        self, archive: Archive, model: str | None = None, week: pd.Timestamp | None = None
    ) -> None:
        self.archive, self.settings = archive, archive.settings
        self.model, self.week = archive.chosen(model, week)
        self.forecast = cache(self._forecast)
        self.links: dict[str, Link] = {}
        spot = archive.rows("market_data", series="spot")
        spot = load.wanted(spot[spot["currency"] != "USD"], self.settings.data)
        self._close = _last_prices(spot[spot["date"] <= self.week])
        self.spot = self._close if week else _last_prices(spot)
        self.as_of: pd.Timestamp = max([self.week, *self.spot["date"]])

    @cached_property
    def _news(self) -> News | None:
        if self.as_of == self.week or (now := self.archive.rows(covariances.LATEST)).empty:
            return None
        tables = (covariances.ROBUST, covariances.TRAITS)
        then = Reading.of(*(self.archive.rows(name, week=self.week) for name in tables))
        return News(then, Reading.of(now, self.archive.rows(covariances.LATEST_TRAITS)))

    def _forecast(self, horizon: int) -> Distribution:
        mixture = self.archive.mixture(self.model, self.week, horizon, self._news)
        for currency, link in self.links.items():
            mixture = add_linked_currency(mixture, currency, link, horizon)
        return Distribution(mixture, week=self.week, horizon=horizon)

    def link_currencies(self, currencies: Iterable[str]) -> Standpoint:
        """Return a copy that values those of `currencies` without a forecast through an anchor."""
        linked, known = copy.copy(self), {*self.forecast(1).currencies, "USD"}
        linked.links, linked.spot = dict(self.links), self.spot.copy()
        linked.carry, linked.forecast = self.carry.copy(), cache(linked._forecast)

        def add_link(currency: str, dependents: tuple[str, ...] = ()) -> None:
            link = find_link(currency, self.settings.data, self.as_of.date())
            if link is None or currency in (*known, *dependents):
                return
            add_link(link.anchor, (*dependents, currency))
            if link.anchor not in known:
                self.require([link.anchor], f"The anchor of {currency}")
            price = {**linked.spot["value"], "USD": 1.0}.get(link.anchor, np.nan) / link.rate
            if self.spot["date"].get(currency, pd.Timestamp.min) > self.as_of - WEEK:
                deviation = abs(np.log(self.spot["value"][currency] / price))
                if deviation > _MAX_PEG_DEVIATION and not link.is_proxy:
                    return
            elif not np.isnan(price):
                linked.spot.loc[currency] = pd.Series({"date": self.as_of, "value": price})
            linked.links[currency], linked.carry[currency] = link, linked.carry[link.anchor]
            known.add(currency)

        for currency in sorted({*currencies}):
            add_link(currency)
        linked.spot = linked.spot.astype(self.spot.dtypes)
        return linked

    @cached_property
    def _availability(self) -> pd.DataFrame:
        rows = self.archive.rows("availability", week=self.week)
        return rows.set_index(rows["currency"].astype("str"))

    @cached_property
    def carry(self) -> pd.Series:
        """The part of each currency's weekly return that is known carry; NaN where unknown."""
        return pd.concat([self._availability["carry"], pd.Series({"USD": 0.0})])

    @cached_property
    def returns(self) -> pd.DataFrame:
        """Weeks x currencies of log returns against USD, up to the forecast's week."""
        return wide_returns(self.archive.rows("raw_returns"))[: self.week]

    def read_positions(
        self, source: PositionSource | None, layout: PositionLayout, base: str
    ) -> Positions:
        """Read `source`, or else the standing book.

        The layout under `[risk]` supplies the defaults of `layout` for the standing book or, if
        the config names none, for any file.
        """
        settings = self.settings.risk
        if source is None and (source := settings.holdings) is None:
            raise SettingsError(
                "Name the holdings, here or as `holdings` under [risk] in the config."
            )
        is_configured = isinstance(source, str | Path) and (
            Path(source).resolve() == Path(settings.holdings or source).resolve()
        )
        defaults = settings if is_configured else PositionLayout()
        layout = PositionLayout(
            columns=defaults.columns | layout.columns,
            ignore_columns=(*defaults.ignore_columns, *layout.ignore_columns),
            sheets=layout.sheets or defaults.sheets,
            decimal=layout.decimal or defaults.decimal or self.settings.data.decimal,
        )
        prices = {**self.spot["value"], "USD": 1.0}
        for name in {*BUILT_IN_PEGS, *self.settings.data.pegs, *self.settings.data.proxies}:
            link = find_link(name, self.settings.data, self.as_of.date())
            if link and link.anchor in prices:
                prices.setdefault(name, prices[link.anchor] / link.rate)
        return read_positions(source, layout, pd.Series(prices), base)

    def require_positions(self, positions: Positions, exempt: Iterable[str] = ()) -> None:
        """Refuse `positions` if a currency that is not `exempt` has no forecast."""
        origins = positions.currency_origins
        missing = sorted({*origins.index} - {*self.forecast(1).currencies, *exempt, "USD"})
        if missing:
            self.require(missing, origins[missing[0]])

    def require(self, currencies: Iterable[str], origin: str) -> None:
        """Refuse a currency that has no forecast here, and say how it can get one."""
        have = [*self.forecast(1).currencies]
        if not (missing := sorted({*currencies} - {*have, "USD"})):
            return
        name = missing[0]
        own = self.settings.experiments.get(self.model)
        if own and own.currencies and name not in own.currencies and name in self.returns:
            raise DataError(
                f"{origin}: {name} is not among {self.model}'s currencies. Use another model."
            )
        if name in self._availability.index or name in self.spot.index:
            lacks = str(self._availability["lacks"].get(name, "returns"))
            why = _SITS_OUT.get(lacks, "has too short a history. Add earlier prices")
            raise DataError(
                f"{origin}: there is no forecast at {self.week:%Y-%m-%d} for {name}, which {why}."
            )
        if strays := [name for name in missing if name not in CODES]:
            if split_pair(strays[0]):
                raise DataError(
                    f"{origin}: {strays[0]} is a pair. Name one currency, against the base."
                )
            close = difflib.get_close_matches(strays[0], [*have, "USD"], 1)
            hint = f"Did you mean {close[0]}?" if close else "Write one such as EUR or EURJPY."
            raise DataError(f"{origin}: {strays[0]!r} is not a currency or a pair. {hint}")
        raise DataError(
            f"{origin}: there is no forecast for {', '.join(missing)}. {self._how_to_add(missing)}"
        )

    def _how_to_add(self, missing: list[str]) -> str:
        data, steps = self.settings.data, []
        is_downloaded = data.source in DOWNLOADED
        provided = ecb().rates[-5:].dropna(axis=1, how="all").columns if is_downloaded else ()
        if lacking := ", ".join(name for name in missing if name not in provided):
            series = "prices" if len(self.spot) else "weekly returns"
            steps.append(
                f"add a file of {series} for {lacking} with `fx-pipeline init --data FILE`"
            )
        # `init` lists the currencies of the file that it adds.
        if listable := [name for name in missing if name in provided or not is_downloaded]:
            names = ", ".join(f'"{name}"' for name in sorted({*self.returns.columns, *listable}))
            if is_downloaded or data.currencies:
                steps.append(f"under [data] in the config, set currencies = [{names}]")
        return f"To get one: {'; and '.join(steps[::-1])}. Or: {_DECLARE_PEG.lower()}."

    def moves_outside_bands(self) -> list[str]:
        """A sentence on the prices that have left the forecast's 95% band, within its week."""
        rows = self.archive.rows("forecasts", model=self.model, week=self.week, horizon=1)
        bands = rows.set_index("currency")[["q025", "q975"]].sub(self.carry.fillna(0), axis=0)
        moves = (self.spot["value"] / self._close["value"]).pipe(np.log).reindex(bands.index)
        outside = moves[(moves < bands["q025"]) | (moves > bands["q975"])]
        if outside.empty or not self.week < self.as_of <= self.week + WEEK:
            return []
        words = ", ".join(f"{name} has moved {np.expm1(v):+.1%}" for name, v in outside.items())
        return [
            f"The market has left the week's 95% bands: from {self.week:%Y-%m-%d} to "
            f"{self.as_of:%Y-%m-%d}, {words} against USD."
        ]

    def old_prices(self, currencies: Iterable[str]) -> list[str]:
        """A sentence on those of the currencies whose latest price is older than the others'."""
        dates = self.spot["date"][self.spot.index.isin([*currencies])]
        old = dates[dates < self.spot["date"].max()]
        dated = ", ".join(f"{name} ({day:%Y-%m-%d})" for name, day in old.items())
        return [f"These are at older prices, and so are their crosses: {dated}."] if dated else []

    def notes(self, currencies: Iterable[str], now: dt.datetime) -> list[str]:
        """What a figure about these currencies stands on, in plain words."""
        stands = f"This stands on {self.model}'s forecast of {self.week:%Y-%m-%d}"
        if self.as_of > self.week:
            stands += f" and the prices of {self.as_of:%Y-%m-%d}. " + (
                "Its risk takes in the days between."
                if self._news
                else "Without daily returns, its risk is still that Friday's."
            )
        notes = [stands.removesuffix(".") + ".", *self.moves_outside_bands()]
        if self.as_of > self.week + WEEK:
            notes.append(
                f"That forecast is {(self.as_of - self.week).days} days older than the prices, and "
                "the home has no later one."
            )
        notes += self.old_prices(currencies)
        notes += [link.describe(currency) for currency, link in self.links.items()]
        notes += self.archive.describe_restatement(self.model, self.week)
        if self.settings.portfolio.is_stale(self.as_of.date(), now):
            more = " Add --refresh for the latest." * (self.settings.data.source in DOWNLOADED)
            notes.append(f"The prices are {(now.date() - self.as_of.date()).days} days old.{more}")
        if "mode" in {*self.archive.rows("fits", model=self.model, week=self.week)["method"]}:
            notes.append("The forecast is from a posterior mode, not from sampling.")
        return notes + [f"A price is in doubt. {text}" for text in self.archive.doubts(self.week)]
