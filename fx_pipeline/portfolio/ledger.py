"""What a run of weekly weights earns: fills, drift between trades, and costs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fx_pipeline.arrays import Floats, Mask
from fx_pipeline.features import calendar
from fx_pipeline.features.rebasing import Rebasing, require_base
from fx_pipeline.features.tables import to_array, wide_returns
from fx_pipeline.portfolio.costs import Costs


def drifted(weights: Floats, returns: Floats) -> Floats:
    """The weights after a week's log returns. A currency without a return has not moved."""
    growth = np.exp(np.nan_to_num(returns))
    return weights * growth / (1 + weights @ (growth - 1))


@dataclass(frozen=True, eq=False)
class Prices:
    """What a position opened on each week's signal earns; arrays are (weeks, currencies).

    Attributes:
        returns: of the week that ends there; NaN where missing.
        holding_returns: the same, but where a return is missing, the move in spot since the last
            price, however old that is.
        carry: the part of each return that is carry, or NaN where that is not known.
        moves: (weeks, 5, currencies), the log move in spot from the week's close to each of the
            next five weekdays; NaN on a day without a price, or on a holiday whose prices are all
            copies of the day before's.
        is_unpriced: whether neither the week nor the three weekdays after it have a new price, so
            that a holding cannot be closed.
        base: the currency that all of these are against.
    """

    weeks: pd.DatetimeIndex
    currencies: pd.Index
    returns: Floats
    holding_returns: Floats
    carry: Floats
    moves: Floats
    is_unpriced: Mask
    base: str = "USD"

    @classmethod
    def of(cls, raw_returns: pd.DataFrame, spot: pd.DataFrame, more: Iterable[str] = ()) -> Prices:
        """From returns and `date, currency, value` of spot. `more` currencies may have neither."""
        wide = wide_returns(raw_returns)
        weeks, currencies = (
            pd.DatetimeIndex(wide.index),
            wide.columns.union(pd.Index([*more], "str")),
        )
        returns, carry = (
            to_array(raw_returns, column, date=weeks, currency=currencies)
            for column in ("value", "carry")
        )
        spot = spot[spot["currency"].isin(currencies)]
        close = calendar.to_weekly(spot, weeks, currencies, 7 * len(weeks)).to_numpy()
        change = np.diff(np.log(close), axis=0, prepend=np.nan)
        holding = np.where(np.isnan(returns), change, returns)
        days = pd.date_range(weeks[0], periods=7 * len(weeks) + 1, unit="s")[1:]
        daily = pd.DataFrame(to_array(spot, date=days, currency=currencies))
        later = daily.to_numpy(copy=True).reshape(len(weeks), 7, -1)
        before = daily.ffill().shift().to_numpy().reshape(later.shape)
        before = np.where(np.arange(7)[:, None] <= 2, close[:, None], before)
        later[((later == before) | np.isnan(later)).all(axis=2)] = np.nan
        moves = np.log(later[:, 2:] / close[:, None])
        is_unpriced = np.isnan(returns) & (holding == 0) & ~np.nan_to_num(moves[:, :3]).any(axis=1)
        return cls(weeks, currencies, returns, holding, carry, moves, is_unpriced)

    def until(self, week: pd.Timestamp) -> Prices:
        """What was known at that week's close."""
        known = self.weeks <= week
        moves = self.moves[known]
        moves[self.weeks[known] == week] = np.nan
        return Prices(
            self.weeks[known],
            self.currencies,
            self.returns[known],
            self.holding_returns[known],
            self.carry[known],
            moves,
            self.is_unpriced[known],
            self.base,
        )

    def against(self, base: str) -> Prices:
        """The same prices in another base. Where that has none, no currency has."""
        require_base(base, [*self.currencies, self.base])
        change = Rebasing([*self.currencies], base, self.base)
        names = ("returns", "holding_returns", "carry", "moves")
        arrays: dict[str, Any] = {name: change.returns(getattr(self, name)) for name in names}
        arrays["is_unpriced"] = np.isnan(change.returns(np.where(self.is_unpriced, np.nan, 0)))
        return replace(self, currencies=pd.Index(change.currencies, "str"), base=base, **arrays)

    @cached_property
    def names(self) -> list[str]:
        """The currencies as a list, which is quicker to go through."""
        return [*self.currencies]

    @cached_property
    def slippage(self) -> Floats:
        """The log move from each week's close to the next daily price; NaN if there is none.

        Friday to Wednesday spans a long holiday. A weekly series has nothing that soon.
        """
        soon = self.moves[:, :3]
        return np.take_along_axis(soon, np.isnan(soon).argmin(axis=1, keepdims=True), 1)[:, 0]

    @cached_property
    def to_fill(self) -> Floats:
        """The log move from each week's close to the price at which its trades are filled."""
        return np.nan_to_num(self.slippage)

    def earned(self, n: int) -> Floats:
        """Log returns from week `n`'s fill to the next week's."""
        entry, exit_ = self.to_fill[n : n + 2]
        return np.nan_to_num(self.holding_returns[n + 1] + exit_ - entry)

    def fill(self, n: int) -> str:
        """How week `n`'s trades were filled."""
        entry, exit_ = (not np.isnan(row).all() for row in self.slippage[n : n + 2])
        if not entry:
            return "signal_close"
        return "next_price" if exit_ or n + 2 < len(self.weeks) else "provisional"

    def held_at_signal(self, weights: Mapping[int, Floats], n: int) -> Floats:
        """What is held at week `n`'s close, from prices known by then. After a gap, nothing."""
        if n - 1 not in weights:
            return np.zeros(len(self.currencies))
        return drifted(
            weights[n - 1], self.holding_returns[n] - np.nan_to_num(self.slippage[n - 1])
        )


class UnfilledExits:
    """Holdings that were closed in a week without a price. They move until their next one."""

    def __init__(self, currency_count: int) -> None:
        self.values = np.zeros(currency_count)

    def accrue(self, prices: Prices, n: int, closed_values: Floats, log_returns: Floats) -> Floats:
        """Return their P&L over week `n`, by currency, as a fraction of NAV.

        Args:
            closed_values: the holdings that week `n`'s trades close.
            log_returns: from week `n`'s fill to the next week's.
        """
        values = np.where(prices.is_unpriced[n], self.values + closed_values, 0)
        self.values = values * np.exp(log_returns)
        return self.values - values


def compute_exit_pnl(weights: Mapping[int, Floats], prices: Prices) -> dict[int, Floats]:
    """Return the P&L of `UnfilledExits` by currency, for each week of `weights`.

    A week without weights has no row, so its P&L goes to the latest week that has one.
    """
    flat = np.zeros(len(prices.currencies))
    exits, pnl, row = (
        UnfilledExits(len(flat)),
        dict.fromkeys(weights, flat),
        min(weights, default=0),
    )
    for n in range(row + 1, len(prices.weeks) - 1):
        row = n if n in weights else row
        if weights and prices.is_unpriced[n].any():
            previous = weights.get(n - 1, flat) * np.exp(prices.earned(n - 1))
            # That row must be known by the next forecast, so it ends at a Friday's price.
            to_friday = np.nan_to_num(prices.holding_returns[n + 1]) * (n != row)
            log_returns = np.where(to_friday != 0, to_friday, prices.earned(n))
            closed_values = previous * (weights.get(n, flat) == 0)
            pnl[row] = pnl[row] + exits.accrue(prices, n, closed_values, log_returns)
        else:
            exits.values = flat
    return pnl


def by_currency(weights: Mapping[int, Floats], prices: Prices, costs: Costs) -> pd.DataFrame:
    """`week, currency, gross, cost, net, spot, carry, turnover, fill` for weeks with an outcome."""
    weeks, size = [n for n in weights if n + 1 < len(prices.weeks)], len(prices.currencies)
    shape = (len(weeks), size)
    target = np.reshape([weights[n] for n in weeks], shape)
    returns = np.reshape([prices.earned(n) for n in weeks], shape)
    held = np.reshape(
        [
            drifted(weights[n - 1], prices.earned(n - 1)) if n - 1 in weights else np.zeros(size)
            for n in weeks
        ],
        shape,
    )
    carry = np.where(target == 0, 0, prices.carry[[n + 1 for n in weeks]])
    gross, cost = target * np.expm1(returns), costs.paid(held, target)
    exit_pnl = compute_exit_pnl(weights, prices)
    late_pnl = np.reshape([exit_pnl[n] for n in weeks], shape)
    gross, spot = gross + late_pnl, target * np.expm1(returns - carry) + late_pnl
    cells = {"gross": gross, "cost": cost, "net": gross - cost, "spot": spot, "carry": gross - spot}
    return pd.DataFrame(
        {
            "week": prices.weeks[weeks].repeat(size),
            "currency": np.tile(prices.currencies, len(weeks)),
            **{name: values.ravel() for name, values in cells.items()},
            "turnover": np.abs(target - held).ravel(),
            "fill": np.repeat(np.array([prices.fill(n) for n in weeks], str), size),
        }
    )


def totals(rows: pd.DataFrame) -> pd.DataFrame:
    """`week, gross, cost, net, turnover, fill`."""
    weeks = rows.groupby("week")
    summed = weeks[["gross", "cost", "turnover"]].sum()
    return summed.assign(
        net=summed["gross"] - summed["cost"], fill=weeks["fill"].first()
    ).reset_index()
