"""What the published positions earned, each traded at the first price after its publication."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fx_pipeline import clock
from fx_pipeline.arrays import Floats
from fx_pipeline.features.rebasing import Rebasing
from fx_pipeline.models.mixture import Mixture
from fx_pipeline.portfolio.costs import Costs
from fx_pipeline.portfolio.ledger import Prices, UnfilledExits, drifted
from fx_pipeline.settings.operations import Portfolio

PROVISIONAL = "provisional"
_FIGURES = ["log_score", "gross", "cost", "net"]


@dataclass(frozen=True, eq=False)
class Order:
    """A published position: its weights against a base, and the settings that give its costs."""

    model: str
    week: pd.Timestamp
    published_at: dt.datetime
    late: bool
    weights: pd.Series
    costs: Portfolio
    base: str = "USD"


@dataclass(frozen=True, eq=False)
class Record:
    """One model's rows of `live_record`, and of `live_pnl_by_currency`."""

    weeks: pd.DataFrame
    cells: pd.DataFrame


def _fill(order: Order, prices: Prices, n: int, close: str) -> tuple[pd.Timestamp, Floats] | None:
    """The day of the trade, and each currency's log move from the week's first price to it.

    None if the next week had ended before the order was published.
    """
    days = pd.date_range(order.week + pd.Timedelta(days=3), periods=5)
    after = np.array([clock.moment(day.date(), close) > order.published_at for day in days])
    priced = after[:, None] & ~np.isnan(prices.moves[n])
    if not order.late and prices.fill(n) == "signal_close":
        return order.week, np.zeros(len(prices.currencies))
    if not after.any():
        return None
    first, carry = priced.argmax(axis=0), np.nan_to_num(prices.carry[n + 1])
    start = np.isnan(prices.moves[n]).argmin(axis=0)
    moved = prices.moves[n, first, np.arange(len(first))] + carry * (first - start) / 7
    moved = np.where(priced.any(axis=0), moved, prices.holding_returns[n + 1])
    day = days[priced.any(axis=1).argmax() if priced.any() else -1]
    return day, np.nan_to_num(moved - prices.to_fill[n])


def trade(
    orders: Sequence[Order], in_dollars: Prices, close: str, base: str = "USD"
) -> tuple[pd.DataFrame, Floats]:
    """Run the book from the first order to the prices' last week, and carry it between fills.

    Each week is counted in the base of the latest order.

    Returns:
        `model, week, currency, gross, cost, filled_on, fill`, and the weights held at the end,
        against `base`. The model is the latest to have published. `gross` is NaN for a holding that
        had no price.
    """
    by_week, prices = {order.week: order for order in orders}, in_dollars
    held, rates, rows = np.zeros(len(prices.currencies)), Portfolio(), []
    exits, values = UnfilledExits(len(held)), held
    first = prices.weeks.searchsorted(min(by_week, default=prices.weeks[-1]))
    for n in range(int(first), len(prices.weeks) - 1):
        week, day, before = prices.weeks[n], pd.NaT, np.zeros(len(held))
        latest = [order for order in orders if order.week <= week][-1]
        if latest.base != prices.base:
            rebasing = Rebasing([*prices.currencies], latest.base, prices.base)
            held, values, exits.values = map(rebasing.weights, (held, values, exits.values))
            prices = in_dollars.against(latest.base)
        old, target, names = held, held, prices.currencies
        if week in by_week and (fill := _fill(by_week[week], prices, n, close)):
            (day, before), order = fill, by_week[week]
            before = np.where(prices.is_unpriced[n], 0, before)  # `exits` books these.
            target = order.weights.reindex(names, fill_value=0.0).to_numpy()
            held, rates = drifted(old, before), order.costs
        after = prices.earned(n) - before
        gross = old * np.expm1(before) + target * np.expm1(after)
        gross += exits.accrue(prices, n, values * (target == 0), after)
        gross[np.isnan(prices.holding_returns[n + 1]) & (target != 0)] = np.nan
        how = prices.fill(n)
        if how != PROVISIONAL and (pd.isna(day) or by_week[week].late):
            how = "carried" if pd.isna(day) else "late_price"
        cells = zip(
            names, gross, Costs.of([*names], rates, prices.base).paid(held, target), strict=True
        )
        rows += [(latest.model, week, *cell, day, how) for cell in cells]
        held, values = drifted(target, after), target * np.exp(after)
    columns = ["model", "week", "currency", "gross", "cost", "filled_on", "fill"]
    types = dict.fromkeys(["week", "filled_on"], "datetime64[s]") | {
        "gross": "float",
        "cost": "float",
    }
    held = Rebasing([*prices.currencies], base, prices.base).weights(held)
    return pd.DataFrame(rows, columns=columns).astype(types), held


def log_score(forecast: Mixture, prices: Prices, week: pd.Timestamp) -> float:
    """A published forecast's joint log density, over those of its currencies that have a return."""
    n = int(prices.weeks.searchsorted(week))
    outcome = pd.Series(prices.returns[n + 1], prices.currencies).reindex(forecast.currencies)
    seen = outcome.notna().to_numpy()
    return forecast.only(seen).log_density(outcome.to_numpy()[seen]) if seen.any() else np.nan


def record(cells: pd.DataFrame, log_scores: Mapping[pd.Timestamp, float]) -> Record:
    """The record of the cells that `trade` gave."""
    weeks = cells.groupby("week").agg({"gross": "sum", "cost": "sum", "fill": "first"})
    weeks = weeks.assign(
        net=weeks["gross"] - weeks["cost"], log_score=pd.Series(log_scores, dtype=float)
    )
    return Record(weeks.reset_index(), cells.drop(columns=["model", "fill"], errors="ignore"))


def additions(kept: Record, now: Record) -> Record:
    """The weeks that the record lacks, and the provisional ones that can now be settled.

    Settling a week extends its gross return to the exit price, and changes nothing else. A currency
    that has left the data since then keeps what it had earned.
    """
    was_open = kept.weeks["week"][kept.weeks["fill"] == PROVISIONAL]
    settles = now.weeks["week"].isin(was_open) & (now.weeks["fill"] != PROVISIONAL)
    weeks = now.weeks[settles | ~now.weeks["week"].isin(kept.weeks["week"])].set_index("week")
    new, old = (
        rows[rows["week"].isin(weeks.index)].set_index(["week", "currency"])
        for rows in (now.cells, kept.cells)
    )
    cells = new.assign(
        gross=new["gross"].fillna(old["gross"]),
        cost=old["cost"].reindex(new.index).fillna(new["cost"]),
    )
    scores = (
        kept.weeks.set_index("week")["log_score"].reindex(weeks.index).fillna(weeks["log_score"])
    )
    return record(cells.reset_index().merge(weeks["fill"].reset_index()), scores.to_dict())


def restatements(recorded: pd.DataFrame, earlier: pd.DataFrame, now: pd.DataFrame) -> pd.DataFrame:
    """The rows of `now` whose week is settled, and whose figures differ from its latest version."""
    versions = [recorded[recorded["fill"] != PROVISIONAL], earlier.sort_values("restated_at")]
    latest = pd.concat(versions).drop_duplicates("week", keep="last").set_index("week")
    rows = now[now["week"].isin(latest.index) & (now["fill"] != PROVISIONAL)]
    new, old = (frame[_FIGURES].to_numpy(float) for frame in (rows, latest.loc[rows["week"]]))
    return rows[~np.isclose(new, old, rtol=1e-9, atol=1e-12, equal_nan=True).all(axis=1)]
