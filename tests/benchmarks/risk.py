"""`robust`'s risk forecast beside the covariance forecasters on PyPI, its means, and its VaR.

Name the parts to run, or the baskets. The peers need `pip install cvxcovariance skfolio multiarch`.
"""

import contextlib
import io
import sys
import time
import warnings
from unittest import mock

import numpy as np
import pandas as pd
from scipy import stats

import fx_pipeline as fx
from fx_pipeline.evaluation.summary import worst_bands
from fx_pipeline.evaluation.verdict import MeanTest
from fx_pipeline.features.raw import long
from fx_pipeline.portfolio import value_at_risk
from fx_pipeline.settings.data import STUDY_CURRENCIES
from fx_pipeline.sources.reference import ecb
from tests.benchmarks import risk_peers as peers
from tests.benchmarks.common import DATED, PUBLIC, STUDY, show

_ELEVEN, _EIGHT = " ".join(STUDY_CURRENCIES), "HUF ILS INR KRW MXN PLN SGD ZAR"
_ALL = f"{_ELEVEN} {_EIGHT.replace('ILS', '')} BRL CNY IDR MYR PHP RON THB"
# Currencies, then the first price, the first scored week and the last price. A to D were tuned on.
BASKETS = {
    "A": (_ELEVEN, "2005", "2012", "2025-12-26"),
    "B": (_EIGHT, "2011", "2016", "2025-12-26"),
    "C": ("AUD CAD CHF EUR GBP JPY NOK NZD SEK", "1999", "2003", "2011-12-30"),
    "D": (_ALL, "2009", "2014", "2025-12-26"),
    "E": ("CZK HUF KRW PLN SGD SKK ZAR", "1999", "2003", "2008-12-26"),
    "F": ("EUR HKD HRK RUB THB", "2005-04", "2009", "2022-02-18"),
    "G": ("BRL CNY IDR MXN MYR PHP RON TRY ZAR", "2008", "2011", "2013-12-27"),
    "H": (_ALL, "2009", "2026", "2026-11-20"),
}


def peers_on(currencies, start, end):
    """Weeks x peers of log scores, and the seconds that each took."""
    daily, scores, seconds = peers.daily_returns(currencies, start, end), {}, {}
    ends = peers.last_days(daily)
    rows, outcomes = ends.to_numpy(), peers.weekly_outcomes(daily, ends.to_numpy())
    for peer in peers.PEERS:
        began = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            shapes = peer(daily, rows)[:-1]
        scores[peer.__name__] = peers.student_scores(shapes, outcomes, ends.index[:-1])
        seconds[peer.__name__] = time.perf_counter() - began
    return pd.DataFrame(scores), seconds


def show_bands(results):
    for row in worst_bands(results.coverage().query("model == 'robust'")).to_dict("records"):
        show(f"  {row['pair']}", **{k: v for k, v in row.items() if k[:3] in ("hor", "ins")})


def basket(name):
    currencies, start, scored, end = BASKETS[name]
    rates = ecb().rates[currencies.split()][start:end]
    inputs = fx.dataset(market=long(rates).assign(series="spot"))
    usable = inputs.history.weeks[inputs.history.forecast_weeks(52)]
    began = time.perf_counter()
    results = fx.backtest(inputs, ["robust"], first=usable[usable >= scored][0])
    took = time.perf_counter() - began
    ours = results["scores"].pivot(index="week", columns="model", values="log_score")
    # A week in which a pegged currency sits out cannot be compared.
    counts = results["currency_scores"].query("model == 'robust'").groupby("week").size()
    peers, seconds = peers_on(currencies.split(), start, end)
    weeks = counts.index[counts == rates.shape[1]].intersection(peers.dropna().index)
    ours, peers = ours.loc[weeks], peers.loc[weeks]
    best = peers.mean().idxmax()
    show(
        f"{name}, over {best}",
        weeks=len(weeks),
        robust=MeanTest.of(ours["robust"] - peers[best]),
        **{
            model: (ours[model] - peers[best]).mean()
            for model in ("robust_zero_mean", "daily_ewma")
        },
        seconds=took,
        cm_iewma_seconds=seconds["cm_iewma"],
    )
    show_bands(results)


def books():
    for source, first in ((STUDY, None), (PUBLIC, "2010-01-01")):
        inputs = fx.dataset(settings={"data": {"source": str(source)} | DATED})
        results = fx.backtest(inputs, ["robust"], first=first)
        print(results.verdict("robust").text)
        show_bands(results)
        tables = results.portfolio("robust")
        book, sizes = tables["portfolio_returns"], tables["positions"]["weight"].abs()
        held = value_at_risk.held(book)
        gross = sizes.groupby(tables["positions"]["week"]).sum()
        show("  held", any=len(held) / len(book), over_1_percent=(gross > 0.01).mean())
        with mock.patch.object(value_at_risk, "STEP", 0):
            plain = results.portfolio("robust")["portfolio_returns"]
        for column, level in value_at_risk.LEVELS.items():
            count, unscaled = (value_at_risk.breaches(rows, column)[0] for rows in (book, plain))
            p_value = stats.binomtest(count, len(held), level).pvalue
            show(f"  {column}", weeks=len(held), breaches=count, p=p_value, unscaled=unscaled)


def small():
    """How the euro's and the yen's bands hold when the basket has little else."""
    for currencies in (["EUR"], ["JPY"], ["EUR", "JPY"], ["CHF", "EUR", "GBP", "JPY"], None):
        settings = {"data": {"currencies": currencies}, "fitting": {"method": "mode"}}
        results = fx.backtest(fx.dataset(settings=settings), ["robust"], first="2012-01-01")
        rows = results["currency_scores"].query("model == 'robust' and currency in ('EUR', 'JPY')")
        inside = rows["pit"].between(0.025, 0.975).groupby(rows["currency"], observed=True).mean()
        sds = results["forecasts"].query("model == 'robust' and currency == 'EUR'")["sd"]
        show(f"{currencies or 'all eleven'}", **inside, mean_eur_sd=sds.mean())


def leak():
    forecasts = []
    for currencies in (STUDY_CURRENCIES[:-1], STUDY_CURRENCIES):
        inputs = fx.dataset(settings={"data": {"currencies": currencies}})
        rows = fx.backtest(inputs, ["robust"], first=inputs.history.weeks[-104])["forecasts"]
        forecasts.append(rows.query("model == 'robust'").set_index(["week", "currency"]))
    without, with_lira = forecasts
    show("adding TRY", most_sds=np.abs((with_lira["mean"] - without["mean"]) / without["sd"]).max())


if __name__ == "__main__":
    for part in sys.argv[1:] or [*BASKETS, "books", "small", "leak"]:
        basket(part) if part in BASKETS else {"books": books, "small": small, "leak": leak}[part]()
