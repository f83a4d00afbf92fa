"""Three years of the ECB's rates with constant interest rates, for tests of a book's risk."""

import pandas as pd

import fx_pipeline as fx
from fx_pipeline.features.raw import long
from fx_pipeline.sources.reference import ecb
from tests import samples

FRIDAY = pd.Timestamp("2020-12-18")
RATES = ecb().rates[["CHF", "DKK", "EUR", "GBP", "JPY", "TRY"]]["2018":]
SPOT = RATES.assign(USD=1.0).loc[FRIDAY]
INTEREST = {"CHF": -1, "DKK": 0, "EUR": 0, "GBP": 1, "JPY": 0, "TRY": 17, "USD": 2}


def backtest_rates(rates, models=("robust",), first="2020-10-02", **settings):
    interest = pd.DataFrame(INTEREST, rates.index, dtype=float)
    market = pd.concat(
        [long(rates).assign(series="spot"), long(interest).assign(series="short_rate")]
    )
    inputs = fx.dataset(market=market, settings=samples.QUICK | settings)
    return samples.backtest(inputs, *models, first=first)
