"""The VaR of 200 random books in four bases, beside historical simulation and RiskMetrics.

It walks forward on the ECB's rates from 2012. Name another range, and currencies, to try those.
"""

import sys

import loky
import numpy as np
import pandas as pd
from scipy import stats

import fx_pipeline as fx
from fx_pipeline.evaluation.verdict import MeanTest
from fx_pipeline.features.raw import long
from fx_pipeline.risk import measures, outcomes
from fx_pipeline.settings.data import STUDY_CURRENCIES
from fx_pipeline.sources.reference import ecb

BASES, BOOKS, LEVELS, HORIZONS = ("USD", "EUR", "GBP", "JPY"), 200, (0.95, 0.99), (1, 4)
ODDS = 1 - np.array(LEVELS)


def random_books(currencies):
    """For each base, 50 books of one to all of the other currencies, long and short."""
    rng, books = np.random.default_rng(13), {}
    for base in BASES:
        names = sorted({*currencies, "USD"} - {base})
        values = rng.normal(size=(BOOKS // len(BASES), len(names)))
        for row in values:
            row[rng.permutation(len(names))[rng.integers(1, len(names) + 1) :]] = 0
        books[base] = pd.DataFrame(values / np.abs(values).sum(axis=1)[:, None], columns=names)
    return books


def ours(forecast, books):
    """(books, 2, levels) of VaR and expected shortfall, on the grid that a book's record uses."""
    found = []
    for base, own in books.items():
        mixture = forecast.against(base).mixture
        for row in own.to_numpy():
            each = outcomes.simulate(mixture.only(row != 0), row[row != 0], measures.RECORD_POINTS)
            shortfalls = [row[row != 0] @ each.shortfalls(level) for level in LEVELS]
            found.append([each.value_at_risk(LEVELS), shortfalls])
    return np.array(found)


def gains(prices, books, lag):
    """Days x books, of the gain over so many rows of prices."""
    parts = [
        prices[own.columns].div(prices[base], axis=0).pct_change(lag) @ own.T
        for base, own in books.items()
    ]
    return pd.concat(parts, axis=1, ignore_index=True)


def rivals(prices, books, weeks, horizon):
    """Each (weeks, books, 2, levels). History is tried both scaled from days, and overlapping."""
    days, daily = 5 * horizon, gains(prices, books, 1)
    sd = np.sqrt(days * (daily**2).ewm(alpha=0.06).mean().reindex(weeks, method="ffill"))
    z = stats.norm.ppf(LEVELS)
    found = {"RiskMetrics": sd.to_numpy()[:, :, None, None] * [z, stats.norm.pdf(z) / ODDS]}
    for name, past in (
        ("history, scaled days", np.sqrt(days) * daily),
        ("history, overlapping", gains(prices, books, days)),
    ):
        windows = np.array([past[:week][-250:] for week in weeks])
        cuts = np.quantile(windows, ODDS, axis=1)
        tails = [windows.mean(axis=1, where=windows <= cut[:, None]) for cut in cuts]
        found[name] = -np.transpose([cuts, tails], (2, 3, 0, 1))
    return found


def main(first="2012", last="2026", *currencies):
    rates = ecb().rates[list(currencies or STUDY_CURRENCIES)][str(int(first) - 7) : last]
    inputs = fx.dataset(market=long(rates).assign(series="spot"))
    weeks = inputs.history.weeks[inputs.history.weeks >= first]
    results, books = fx.backtest(inputs, ["robust"], first=weeks[0]), random_books(rates.columns)
    prices, rows = rates.dropna().assign(USD=1.0), []
    for horizon in HORIZONS:
        closes, known = prices.reindex(weeks, method="ffill"), weeks[:-horizon]
        came = gains(closes, books, horizon).to_numpy()[horizon:, :, None]
        forecasts = [results.distribution(week, horizon) for week in known]
        with loky.ProcessPoolExecutor(env={"OPENBLAS_NUM_THREADS": "1"}) as pool:
            own = np.array([*pool.map(ours, forecasts, [books] * len(known), chunksize=20)])
        losses = {}
        for name, found in ({"robust": own} | rivals(prices, books, known, horizon)).items():
            var, es = found[:, :, 0], found[:, :, 1]
            breach = came < -var
            losses[name] = 1e4 * (ODDS - breach) * (came + var)
            for i, level in enumerate(LEVELS):
                more = (losses[name] - losses["robust"])[:, :, i]
                test = MeanTest.of(pd.Series(more.mean(axis=1))[::horizon])
                by_base = 100 * breach[:, :, i].reshape(len(known), len(BASES), -1).mean((0, 2))
                rows.append(
                    {
                        "horizon": horizon,
                        "level": level,
                        "method": name,
                        "breaches, %": by_base.mean(),
                        **dict(zip(BASES, by_base, strict=True)),
                        "loss over ES": (-came / es)[:, :, i][breach[:, :, i]].mean(),
                        "quantile loss, bp": losses[name][:, :, i].mean(),
                        "p": test.p_value,
                        "books where ours is lower": (more.mean(axis=0) > 0).sum(),
                    }
                )
    print(len(weeks) - 1, "weeks")
    print(pd.DataFrame(rows).sort_values(["horizon", "level"]).round(3).to_string(index=False))


if __name__ == "__main__":
    main(*sys.argv[1:])
