"""Restates spot prices and forwards in USD per unit, however they were quoted."""

import numpy as np
import pandas as pd

from fx_pipeline import observations as obs
from fx_pipeline.arrays import Floats, Mask
from fx_pipeline.features.calendar import CARRY_DAYS
from fx_pipeline.sources.tables import relabel
from fx_pipeline.sources.tracks import ObservationError


def _spot_on(rows: pd.DataFrame, currency: str, spot: pd.DataFrame, within: int = 0) -> Floats:
    """The latest spot of the currency in that column of each row, if it is at most so old."""
    found, priced = np.full(len(rows), np.nan), spot.groupby("currency").indices
    for name, places in rows.groupby(currency).indices.items():
        if name in priced:
            own = spot.iloc[priced[name]].drop_duplicates("date").set_index("date")["value"]
            days, tolerance = rows["date"].iloc[places], pd.Timedelta(days=within)
            found[places] = own.sort_index().reindex(days, method="ffill", tolerance=tolerance)
    return found


def _refuse(rows: pd.DataFrame, where: Mask, problem: str) -> None:
    if where.any():
        row = rows.iloc[int(where.argmax())]
        error = ObservationError(
            f"{row['source']}, {row['currency']} on {row['date']:%Y-%m-%d}: "
            + problem.format(series=row["series"].partition(":")[0], against=row["against"])
        )
        error.source, error.currency = row["source"], row["currency"]
        raise error


def _through_crosses(
    rows: pd.DataFrame, is_spot: Mask, source_spot: list[pd.DataFrame]
) -> pd.DataFrame:
    """Each cross gives a dollar price to whichever of its currencies lacks one.

    Args:
        source_spot: dollar prices from the data's source, for the crosses that `rows` leave open.
    """
    left = is_spot & (rows["against"] != "USD").to_numpy()
    codes = rows["currency"].cat.categories.union(rows["against"].cat.categories)
    rows = rows.astype(dict.fromkeys(("currency", "against"), pd.CategoricalDtype(codes)))
    while left.any():
        spot = rows[is_spot & ~left]
        is_linked = rows["against"].isin(spot["currency"]) | rows["currency"].isin(spot["currency"])
        if not (left & is_linked).any():
            spot = obs.stack([spot[obs.COLUMNS], *source_spot])
        priced = spot["currency"].unique()
        ready = left & rows["against"].isin(priced).to_numpy()
        turned = left & ~ready & rows["currency"].isin(priced).to_numpy()
        _refuse(
            rows,
            left & ~(ready | turned).any(),
            "spot is quoted against {against}. Map {against}USD as well.",
        )
        rows.loc[ready, "value"] *= _spot_on(rows[ready], "against", spot)
        rows.loc[turned, "value"] = _spot_on(rows[turned], "currency", spot) / rows["value"][turned]
        rows.loc[turned, "currency"] = rows["against"][turned]
        left = left & ~ready & ~turned
    return rows


def in_dollars(rows: pd.DataFrame, *others: pd.DataFrame) -> pd.DataFrame:
    """Observations with spot and forward points in USD per unit. Outrights become points.

    Args:
        others: observations in dollars already, whose spot may serve to restate points and crosses.
    """

    def of(*kinds: str) -> Mask:
        names = rows["series"].cat.categories
        return rows["series"].isin([n for n in names if n.split(":")[0] in kinds]).to_numpy()

    value, inverted = rows["value"].to_numpy(copy=True), rows["inverted"].to_numpy()
    is_spot, is_outright, is_points = of("spot"), of("forward"), of(obs.POINTS)
    flip = (is_spot | is_outright) & inverted & (value > 0)
    value[flip] = 1 / value[flip]
    _refuse(
        rows,
        (is_outright | is_points) & (rows["against"] != "USD").to_numpy(),
        "{series} is quoted against {against}. Give it against USD.",
    )
    source_spot = [other[other["series"] == "spot"] for other in others]
    rows = _through_crosses(rows.assign(value=value), is_spot, source_spot)
    if (needs_spot := is_outright | is_points & inverted).any():
        value, spot, points = rows["value"].to_numpy(copy=True), rows[is_spot], is_points & inverted
        value[is_outright] -= _spot_on(rows[is_outright], "currency", spot)
        spot = obs.stack([spot[obs.COLUMNS], *source_spot])
        own = _spot_on(rows[points], "currency", spot, CARRY_DAYS)
        value[points] = 1 / (1 / own + value[points]) - own
        placed = rows["currency"][needs_spot & ~np.isnan(value)].unique()
        _refuse(
            rows,
            needs_spot & ~rows["currency"].isin(placed).to_numpy(),
            "its {series} needs the spot price of the same day. Map that too.",
        )
        outrights = {
            n: obs.POINTS + n[len("forward") :] for n in rows["series"][is_outright].unique()
        }
        rows = rows.assign(
            value=value, series=relabel(rows["series"], lambda n: outrights.get(n, n))
        )
    rows = rows.drop(columns=["against", "inverted"])
    return rows.dropna(subset="value") if rows["value"].isna().any() else rows
