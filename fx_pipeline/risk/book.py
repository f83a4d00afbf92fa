"""Holdings, valued in a base currency."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fx_pipeline.errors import DataError
from fx_pipeline.risk.standpoint import Standpoint
from fx_pipeline.sources.positions import Positions


@dataclass(frozen=True, eq=False)
class Book:
    """Positions as values of currencies. Cash in the base has no risk, and so no column.

    Attributes:
        legs: positions x currencies, in the base. A pair is long one and short the other.
        values: by position, the value of its amount.
        spot: USD per unit of each currency that has a price, USD among them.
    """

    base: str
    legs: pd.DataFrame
    values: pd.Series
    spot: pd.Series

    @classmethod
    def of(cls, positions: Positions, at: Standpoint, base: str, more: Iterable[str] = ()) -> Book:
        """Value `positions` at their own prices, or else at `at`'s. `more` need a price too."""
        rows = positions.legs
        spot = pd.Series({**at.spot["value"], **positions.spot, "USD": 1.0})
        for name, link in at.links.items():
            if link.anchor in positions.spot and name not in positions.spot:
                spot[name] = spot[link.anchor] / link.rate
        names = sorted({*positions.currency_origins.index, *more} - {base})
        if unpriced := sorted({*names, *rows["amount_currency"], base} - {*spot.index}):
            raise DataError(
                f"There is no spot price for {', '.join(unpriced)}. Give {positions.name} a `spot` "
                "column, in USD per unit, with a row for each."
            )
        rows = rows.assign(
            value=rows["amount"] * (spot[rows["amount_currency"]] / spot[base]).to_numpy(),
            position=rows["currency"] + rows["against"].fillna(""),
        )
        netted = rows.groupby("position").agg(
            {"currency": "first", "against": "first", "value": "sum"}
        )
        values = netted["value"]
        long, short = (
            netted[side].to_numpy(object)[:, None] == np.array(names, object)
            for side in ("currency", "against")
        )
        legs = pd.DataFrame(values.to_numpy()[:, None] * (1.0 * long - short), netted.index, names)
        return cls(base, legs, values, spot)

    @property
    def exposure(self) -> pd.Series:
        """The net value of each currency but the base."""
        return self.legs.sum()

    @property
    def prices(self) -> pd.Series:
        """What a unit of each currency is worth in the base."""
        return self.spot / self.spot[self.base]
