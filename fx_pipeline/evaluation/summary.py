"""Scores by model, period and currency."""

import numpy as np
import pandas as pd

ALL = "all"
BANDS = (68, 95, 99)


def summarise(scores: pd.DataFrame, by_currency: pd.DataFrame) -> pd.DataFrame:
    """A row for each model, year or `all`, and currency or `all`.

    Args:
        scores: `model, week, log_score, energy_score`.
        by_currency: `model, week, currency, outcome, mean, crps, pit`.
    """
    off_centre = (by_currency["pit"] - 0.5).abs()
    called = by_currency["mean"] * by_currency["outcome"]
    cells = by_currency.assign(
        inside_95=off_centre <= 0.475,
        inside_68=off_centre <= 0.34,
        hit_rate=np.where(called == 0, np.nan, called > 0),
        error=(by_currency["outcome"] - by_currency["mean"]) ** 2,
        total=by_currency["outcome"] ** 2,
    )

    def by_period(rows: pd.DataFrame) -> pd.DataFrame:
        return pd.concat(
            [rows.assign(period=ALL), rows.assign(period=rows["week"].dt.year.astype(str))]
        )

    keys = ["model", "period", "currency"]
    groups = by_period(pd.concat([cells, cells.assign(currency=ALL)])).groupby(keys)
    means = groups[["crps", "inside_95", "inside_68", "hit_rate", "error", "total"]].mean()
    means["r_squared"] = 1 - means.pop("error") / means.pop("total")
    joint = (
        by_period(scores.assign(currency=ALL)).groupby(keys)[["log_score", "energy_score"]].mean()
    )
    return means.join(joint).assign(weeks=groups["week"].nunique()).reset_index()


def coverage(pairs: pd.DataFrame) -> pd.DataFrame:
    """The share of outcomes inside each band, from `pair_scores`.

    There is a row for each model, horizon and pair, for `all` against USD, and for all crosses.
    """
    off_centre, is_cross = (pairs["pit"] - 0.5).abs(), pairs["against"] != "USD"
    cells = pairs.assign(**{f"inside_{band}": off_centre <= band / 200 for band in BANDS})
    pooled = cells.assign(currency=ALL, against=np.where(is_cross, ALL, "USD"))
    groups = pd.concat([cells, pooled]).groupby(["model", "horizon", "currency", "against"])
    shares = groups[[f"inside_{band}" for band in BANDS]].mean()
    return shares.assign(weeks=groups["week"].nunique()).reset_index()


def worst_bands(bands: pd.DataFrame) -> pd.DataFrame:
    """From one model's `coverage`: each pool's row, and the pair whose 95% band is furthest off."""
    rows, is_cross = (
        bands.assign(pair=bands["currency"] + bands["against"]),
        bands["against"] != "USD",
    )
    pooled = rows[rows["currency"] == ALL].assign(
        pair=np.where(is_cross, "all crosses", "all against USD")[rows["currency"] == ALL]
    )
    own = rows.assign(off=(rows["inside_95"] - 0.95).abs())[rows["currency"] != ALL]
    worst = own.loc[own.groupby(["horizon", is_cross[own.index]])["off"].idxmax()]
    both = pd.concat([pooled, worst.assign(pair="worst: " + worst["pair"])])
    return both.assign(is_cross=is_cross).sort_values(["horizon", "is_cross"], kind="stable")
