"""Small made-up data sets."""

import datetime as dt
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import tomlkit

import fx_pipeline as fx

SHORT = {"features": {"join_weeks": 52, "train_weeks": 26}}
QUICK = SHORT | {"fitting": {"method": "mode"}}
CURRENCIES = ("CAD", "EUR", "JPY")


def last_friday():
    today = dt.date.today()
    return pd.Timestamp(today - dt.timedelta((today.weekday() - 4) % 7))


def prepared(
    weeks=110, seed=0, end="2020-12-25", currencies=CURRENCIES, factors=("carry", "trend")
):
    """Frames like factors.csv and returns.csv."""
    rng = np.random.default_rng(seed)
    dates = pd.date_range(end=end, periods=weeks, freq="7D")
    returns = pd.MultiIndex.from_product([dates, currencies], names=["date", "currency"]).to_frame(
        index=False
    )
    common = np.repeat(rng.normal(0, 0.008, weeks), len(currencies))
    exogs = pd.concat(
        returns.assign(
            factor=name, value=rng.normal(0, 0.03 if name == "carry" else 1, len(returns))
        )
        for name in factors
    )
    return exogs.reset_index(drop=True), returns.assign(
        value=common + rng.normal(0, 0.008, len(returns))
    )


def market(days=800, seed=0, end="2020-12-25", currencies=CURRENCIES):
    """A frame like market.csv, with all five series on every weekday."""
    rng = np.random.default_rng(seed)
    dates, parts = pd.bdate_range(end=end, periods=days), []
    for currency in (*currencies, "USD"):
        walks = rng.normal(0, 1, (5, days)).cumsum(axis=1)
        series = {
            "spot": {"JPY": 0.009}.get(currency, 1.1) * np.exp(0.005 * walks[0]),
            "equity": 1000 * np.exp(0.01 * walks[1]),
            "short_rate": 2 + 0.02 * walks[2],
            "rate_2y": 2.5 + 0.03 * walks[3],
            "rate_10y": 3.5 + 0.03 * walks[4],
        }
        for name, values in series.items():
            if (currency, name) != ("USD", "spot"):
                parts.append(
                    pd.DataFrame(
                        {"date": dates, "currency": currency, "series": name, "value": values}
                    )
                )
    return pd.concat(parts, ignore_index=True)


def write(folder, settings=QUICK, **frames):
    """A data folder and a config, and the options that point a command at them."""
    (folder / "data").mkdir(parents=True, exist_ok=True)
    for name, frame in frames.items():
        frame.to_csv(folder / "data" / f"{name}.csv", index=False)
    (folder / "settings.toml").write_text(tomlkit.dumps(settings), encoding="utf-8")
    return [
        "--home",
        folder / "my home",
        "--data",
        folder / "data",
        "--config",
        folder / "settings.toml",
    ]


def backtest(inputs, *models, **options):
    """In this process, which saves starting workers."""
    with ThreadPoolExecutor(1) as executor:
        return fx.backtest(
            inputs, models[0] if len(models) == 1 else models, executor=executor, **options
        )


def numbers(rows):
    return rows.select_dtypes("number").to_numpy()
