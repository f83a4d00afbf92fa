"""From returns against one currency to returns against another."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fx_pipeline.arrays import Floats
from fx_pipeline.errors import SettingsError


class Rebasing:
    """A change of base. The old base becomes one of the currencies, and the new one leaves them.

    Attributes:
        currencies: those of the result. They are sorted, unless the base stays as it was.
    """

    def __init__(self, currencies: Sequence[str], base: str, old_base: str = "USD") -> None:
        names, self._is_same = [*currencies, old_base], base == old_base
        self.currencies = (*currencies,) if self._is_same else (*sorted({*names} - {base}),)
        self._order, self._base = [*map(names.index, self.currencies)], names.index(base)

    def returns(self, values: Floats, axis: int = -1) -> Floats:
        """Log returns, or any part of them such as carry, whose currencies lie along an axis."""
        if self._is_same:
            return values
        whole = np.insert(values, values.shape[axis], 0, axis)
        return whole.take(self._order, axis) - whole.take([self._base], axis)

    def covariances(self, matrices: Floats) -> Floats:
        """Covariance matrices, (..., currencies, currencies), in the new base."""
        return self.returns(self.returns(matrices), -2)

    def weights(self, weights: Floats) -> Floats:
        """The same positions. What funded them in the old base is now a position too."""
        return np.append(weights, -weights.sum())[self._order]


def require_base(base: str, currencies: Sequence[str]) -> None:
    """Refuse a base for which there are no returns."""
    if base not in (*currencies, "USD"):
        raise SettingsError(
            f"The base is {base}, and the currencies are {', '.join(currencies)}. Correct `base`, "
            f"or add {base} to the data and to any data.currencies."
        )


def against(returns: pd.DataFrame, base: str) -> pd.DataFrame:
    """A frame of log returns against USD, with a column for each currency, in another base."""
    change = Rebasing([*returns.columns], base)
    columns = pd.Index(change.currencies, name=returns.columns.name)
    return pd.DataFrame(change.returns(returns.to_numpy()), returns.index, columns)
