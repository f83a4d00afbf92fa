"""Walks a model's forecasts into positions, their returns, and where those came from."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fx_pipeline.arrays import Floats, Mask
from fx_pipeline.features.rebasing import Rebasing
from fx_pipeline.features.tables import to_array
from fx_pipeline.models.mixture import Mixture
from fx_pipeline.models.stored import ByWeek
from fx_pipeline.portfolio import ledger, value_at_risk
from fx_pipeline.portfolio.costs import Costs
from fx_pipeline.portfolio.optimiser import WEEKS_A_YEAR, Optimiser, floored, tradable
from fx_pipeline.settings.operations import Portfolio

MOMENTUM_WEEKS = 13
PLAIN_VOLATILITY = 0.05
"""The annual volatility at which each plain portfolio is run."""
REMAINDER = "(limits and inertia)"
Weights = dict[int, Floats]
"""Each book, over all the currencies, by its week's place in the prices."""


def position_rows(
    weights: Weights, limits: Sequence[Sequence[str | None]], prices: ledger.Prices, shown: Mask
) -> pd.DataFrame:
    """`week, currency, weight, limits`, where `shown` (books, currencies) is, or any is held."""
    values = np.reshape(list(weights.values()), (len(weights), len(prices.currencies)))
    i, c = np.nonzero(shown | (values != 0))
    columns = {
        "week": prices.weeks[list(weights)][i],
        "currency": prices.currencies[c],
        "weight": values[i, c],
        "limits": pd.array(np.array(limits, object).reshape(values.shape)[i, c], "str"),
    }
    return pd.DataFrame(columns)


def in_base(forecast: Mixture, base: str) -> Mixture:
    """The forecast against the book's base. While that sits out, every currency does."""
    if base in ("USD", *forecast.currencies):
        return forecast.against(base)
    return forecast.only(np.zeros(len(forecast.currencies), bool))


def weights_in(positions: pd.DataFrame, prices: ledger.Prices) -> Weights:
    """The books in a table of `week, currency, weight`."""
    values = to_array(positions, "weight", week=prices.weeks, currency=prices.currencies)
    return {int(n): np.nan_to_num(values[n]) for n in np.flatnonzero(~np.isnan(values).all(axis=1))}


def positions(forecasts: ByWeek, prices: ledger.Prices, optimiser: Optimiser) -> pd.DataFrame:
    """Each week's weights, traded from the last week's. A currency that drops out shows a 0."""
    weights: Weights = {}
    limits, active = [], []
    places = prices.weeks.get_indexer(pd.DatetimeIndex(list(forecasts))).tolist()
    for n, in_dollars in zip(places, forecasts.values(), strict=True):
        forecast, held = in_base(in_dollars, prices.base), prices.held_at_signal(weights, n)
        weights[n] = optimiser.solve(forecast, held)
        limits.append(optimiser.binding(forecast, held, weights[n]))
        active.append(forecast.among(prices.names))
    return position_rows(weights, limits, prices, np.logical_or.accumulate(active))


def draws_in(rows: pd.DataFrame) -> dict[pd.Timestamp, Floats]:
    """Each week's (count, currencies), from one model's rows of `forecast_draws`."""
    weeks = [own for _, own in rows.sort_values(["week", "currency"]).groupby("week")]
    return {own["week"].iloc[0]: np.column_stack(list(own["draws"])).astype(float) for own in weeks}


def _by_factor(
    forecast: Mixture, contributions: Floats, weights: Floats, settings: Portfolio
) -> Floats:
    """(currencies, factors): the weights, split among the factors' own ideal portfolios.

    Those are scaled together to come as close to the weights as they can.
    """
    ideal = np.linalg.solve(floored(forecast.covariance, settings), contributions)
    reward = ideal.sum(axis=1) @ forecast.mean
    return ideal * (weights @ forecast.mean / reward if reward > 0 else 0)


def plain_books(
    walk: ByWeek, prices: ledger.Prices, carry: pd.DataFrame, settings: Portfolio, funded: bool
) -> pd.DataFrame:
    """`benchmark_returns`, less its `model`: portfolios that use none, each at a fixed volatility.

    Args:
        walk: the random walk's forecasts, whose covariance sets their size.
        carry: that factor's rows of `scaled_exogs`, if there are any.
    """
    allowed = tradable(list(prices.currencies), settings, funded)
    rates = to_array(carry, week=prices.weeks, currency=prices.currencies)
    rates[:, prices.currencies == "USD"] = 0  # Only their ranks count, in any base.
    books: dict[str, Weights] = {name: {} for name in ("momentum", "carry", "equal_weight")}
    for week, in_dollars in walk.items():
        n, forecast = int(prices.weeks.searchsorted(week)), in_base(in_dollars, prices.base)
        on = forecast.among(prices.names)
        held = on & allowed
        trend = np.nansum(prices.returns[n + 1 - MOMENTUM_WEEKS : n + 1, held], axis=0)
        signals = {"momentum": _ranks(trend), "equal_weight": np.ones(len(trend))}
        for name, signal in (
            signals | ({"carry": _ranks(rates[n, held])} if len(carry) else {})
        ).items():
            book = np.zeros(len(on))
            book[held] = signal
            sd = forecast.sd_of(book[on]) * np.sqrt(WEEKS_A_YEAR)
            books[name][n] = book * PLAIN_VOLATILITY / sd if sd else book
    costs = Costs.of(list(prices.currencies), settings, prices.base)
    parts = [
        ledger.totals(ledger.by_currency(book, prices, costs)).assign(benchmark=name)
        for name, book in books.items()
        if book
    ]
    return (
        pd.concat(parts).drop(columns="fill") if parts else pd.DataFrame({"week": prices.weeks[:0]})
    )


def _ranks(values: Floats) -> Floats:
    """The values' ranks, centred on zero. Ties get the same rank."""
    return np.sign(values[:, None] - values).sum(axis=1) / 2


class Accounts:
    """What one model's books earned, in the weeks that have an outcome.

    The books and the prices are in the base currency. All that comes from forecasts is against USD.
    """

    def __init__(
        self,
        books: pd.DataFrame,
        forecasts: ByWeek,
        prices: ledger.Prices,
        settings: Portfolio,
        funded: bool = True,
    ) -> None:
        self._prices, self._settings = prices, settings
        self._allowed = tradable(list(prices.currencies), settings, funded)
        self._costs = Costs.of(list(prices.currencies), settings, prices.base)
        self._weights = {
            n: weights
            for n, weights in weights_in(books, prices).items()
            if n + 1 < len(prices.weeks) and prices.weeks[n] in forecasts
        }
        self._weeks = prices.weeks[list(self._weights)]
        self._in_dollars = dict(
            zip(self._weights, map(forecasts.__getitem__, self._weeks), strict=True)
        )
        self._forecasts = {n: in_base(f, prices.base) for n, f in self._in_dollars.items()}
        self._active = {n: f.among(prices.names) for n, f in self._forecasts.items()}

    def _rebased(self, n: int, returns: Floats) -> Floats:
        """(rows, currencies) in the base, from rows of the week's currencies against USD."""
        if not self._active[n].any():
            return returns[:, :0]
        return Rebasing(self._in_dollars[n].currencies, self._prices.base).returns(returns)

    def _sd(self, n: int, weights: Floats) -> float:
        return self._forecasts[n].sd_of(weights[self._active[n]])

    def returns(self, draws: Mapping[pd.Timestamp, Floats]) -> dict[str, pd.DataFrame]:
        """`portfolio_returns` and `pnl_by_currency`. A week without draws has no VaR."""
        cells = ledger.by_currency(self._weights, self._prices, self._costs)
        totals = ledger.totals(cells).assign(
            predicted_sd=[self._sd(n, weights) for n, weights in self._weights.items()],
        )
        simulated = {
            week: value_at_risk.outcomes(self._rebased(n, draws[week]), weights[self._active[n]])
            for week, (n, weights) in zip(self._weeks, self._weights.items(), strict=True)
            if week in draws
        }
        return {
            "portfolio_returns": value_at_risk.walk(totals, simulated),
            "pnl_by_currency": cells.drop(columns=["turnover", "fill"]),
        }

    def by_factor(self, contributions: pd.DataFrame) -> pd.DataFrame:
        """`pnl_by_factor`. What the factors leave unexplained is put down to limits and inertia."""
        factors = pd.Index([*sorted(contributions["factor"].unique()), REMAINDER])
        axes = {"week": self._weeks, "currency": self._prices.currencies, "factor": factors}
        names = pd.Index(sorted(contributions["currency"].unique()))
        means = np.nan_to_num(to_array(contributions, "value", **axes | {"currency": names}))
        labels = [*names]
        parts = np.zeros([*map(len, axes.values())])
        exit_pnl = ledger.compute_exit_pnl(self._weights, self._prices)
        for split, own, (n, weights) in zip(parts, means, self._weights.items(), strict=True):
            on, own = self._active[n], own[self._in_dollars[n].among(labels)]
            could = self._allowed[on]
            split[on & self._allowed] = _by_factor(
                self._forecasts[n].only(could),
                self._rebased(n, own.T).T[could],
                weights[on][could],
                self._settings,
            )
            split[:, -1] = weights - split.sum(axis=1)
            split *= np.expm1(self._prices.earned(n))[:, None]
            split[:, -1] += exit_pnl[n]
        index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
        return pd.DataFrame({"gross": parts.ravel()}, index).reset_index()

    def tables(
        self, draws: pd.DataFrame, contributions: pd.DataFrame, plain: pd.DataFrame
    ) -> dict[str, pd.DataFrame]:
        """All four tables. A baseline gets no attribution, and none of the `plain_books`."""
        tables = self.returns(draws_in(draws))
        if len(draws) and self._weights:
            tables["pnl_by_factor"] = self.by_factor(contributions)
            tables["benchmark_returns"] = plain[plain["week"].isin(self._weeks)]
        return tables
