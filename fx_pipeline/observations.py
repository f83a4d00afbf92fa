"""The long frame that every source produces: `date, currency, series, value, source`.

A date is the day by whose close the value was known.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

MARKET_SERIES = ("spot", "short_rate", "rate_2y", "rate_10y", "equity")
POINTS = "forward_points"
"""Alone, or followed by a colon and the tenor in days."""
RATES = ("short_rate", "rate_2y", "rate_10y")
RETURN = "return"
RETURN_CARRY = "return_carry"
"""The part of a given return that is carry."""
FACTOR = "factor:"
"""Starts the series name of a factor that is given, not derived."""
EVERY_CURRENCY = "*"
MARKET_FACTORS = ("carry", "d_carry", "eqy_z", "spot_z", "yc_z")
ECB_SPOT = "ecb EXR"
BIS_RATES = "bis WS_CBPOL"
VETTED_SOURCES = (ECB_SPOT, "simulated")
"""Sources whose moves are taken as real, however large."""
KEY = ["series", "currency", "date"]
COLUMNS = [*KEY, "value", "source"]


def tenor_days(series: str, usual: int) -> int:
    """The tenor of a series of forward points."""
    return int(series.partition(":")[2] or usual)


def label(text: str, length: int) -> pd.Categorical:
    """A column that repeats one text."""
    return pd.Categorical.from_codes(np.zeros(length, np.int8), pd.Index([text], dtype="str"))


def stack(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The frames one below another, with their text columns as sorted categories."""
    columns = {}
    for name, first in frames[0].items():
        parts = [frame[name] for frame in frames]
        if first.dtype.kind == "O":
            texts = [pd.Categorical(part) for part in parts]
            same = [part.set_categories(part.categories.astype("str")) for part in texts]
            columns[name] = pd.Series(union_categoricals(same, sort_categories=True))
        else:
            columns[name] = pd.concat(parts, ignore_index=True)
    return pd.DataFrame(columns)
