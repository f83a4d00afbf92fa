"""From holdings to a trade list, and the risk of the book before and after it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fx_pipeline.arrays import Floats
from fx_pipeline.currencies import market_pair
from fx_pipeline.portfolio.optimiser import Optimiser
from fx_pipeline.risk import measures
from fx_pipeline.risk.analysis import WORST_WEEKS
from fx_pipeline.risk.book import Book
from fx_pipeline.risk.links import sum_by_anchor
from fx_pipeline.risk.standpoint import Standpoint
from fx_pipeline.sources.positions import Positions

JUMP = 0.15
SMALLEST_TRADE = 1e-5
"""As a fraction of NAV. Anything less is the solver's rounding."""


@dataclass(frozen=True, eq=False)
class Proposal:
    """The trades, and what the book would then risk. Money is in the base currency.

    Attributes:
        trades: `currency, held, target, trade` in the currency's units, with `weight`, the
            market's `pair` with the base, its `rate`, the `side` in that pair, the trade in `usd`
            and its `value` in the base, and the `limits` that bind.
        risk: `book, mean, volatility, var, es` for next week, as held and as proposed. As held,
            it is NaN if a holding has no forecast.
        cost: of the trades, and of holding the new book for a week.
        worst_weeks: `date, pnl` of the five worst past weeks for the new book.
        jumps: `currency, pnl` of a 15% jump against each of its positions.
        notes: on how the holdings were read.
    """

    trades: pd.DataFrame
    risk: pd.DataFrame
    cost: float
    worst_weeks: pd.DataFrame
    jumps: pd.DataFrame
    notes: list[str]


def _trade_list(
    names: pd.Index, held: Floats, weights: Floats, book: Book, nav: float
) -> pd.DataFrame:
    price, change = book.prices.reindex(names).to_numpy(), weights - held
    pairs = names.map(lambda name: market_pair(name, book.base))
    is_first = pairs.str.endswith(book.base)
    rows = {
        "currency": names,
        "weight": weights,
        "held": held * nav / price,
        "target": weights * nav / price,
        "trade": change * nav / price,
        "side": np.where(change == 0, "hold", np.where((change > 0) == is_first, "buy", "sell")),
        "pair": pairs,
        "rate": np.where(is_first, price, 1 / price),
        "usd": change * nav * book.spot[book.base],
        "value": change * nav,
    }
    return pd.DataFrame(rows)


def propose(at: Standpoint, positions: Positions, nav: float, multiple: float = 1.0) -> Proposal:
    """Trade to the best book under next week's forecast. A currency that sits out is closed.

    Args:
        multiple: scales the new book's VaR and shortfall; see `value_at_risk.multiple`.
    """
    base = at.settings.base
    at.require([base], "The base")
    linked = at.link_currencies({*positions.currency_origins.index} - {*at.returns.columns})
    linked.require_positions(positions, exempt=at.returns.columns)
    forecast = at.forecast(1).against(base)
    book = Book.of(positions, linked, base, forecast.currencies)
    exposure = sum_by_anchor(book.exposure, linked.links).drop(base, errors="ignore")
    names, held = exposure.index, exposure.to_numpy() / nav
    optimiser = Optimiser([*names], at.settings.portfolio, at.archive.funded, base)
    weights = optimiser.solve(forecast.mixture, held)
    weights = np.where((np.abs(weights - held) < SMALLEST_TRADE) & (weights != 0), held, weights)
    trades = _trade_list(names, held, weights, book, nav).assign(
        limits=pd.array(optimiser.binding(forecast.mixture, held, weights), "str")
    )

    values = pd.Series(nav * weights, names)
    after = measures.of_optimised(forecast, values[forecast.currencies], multiple)
    current = linked.forecast(1).against(base)
    before = measures.measure(current, book.exposure[current.currencies], [*after["level"]]).risk
    notes = [link.describe(name) for name, link in linked.links.items()]
    if len(unforecast := names[held != 0].difference(current.currencies)):
        before[["mean", "volatility", "var", "es"]] = np.nan
        notes.append(
            f"The risk as held is unknown: there is no forecast for {', '.join(unforecast)}, which "
            "the trades close."
        )
    worst = measures.past_gains(at.returns, values, base).nsmallest(WORST_WEEKS, "pnl")
    return Proposal(
        trades=trades[(weights != 0) | (held != 0)],
        risk=pd.concat([before.assign(book="as held"), after.assign(book="after the trades")]),
        cost=nav * float(optimiser.costs.paid(held, weights).sum()),
        worst_weeks=worst.reset_index(),
        jumps=pd.DataFrame({"currency": names, "pnl": -JUMP * nav * np.abs(weights)})[weights != 0],
        notes=[*notes, *positions.notes, *at.archive.describe_restatement(at.model, at.week)],
    )
