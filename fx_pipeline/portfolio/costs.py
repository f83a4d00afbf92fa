"""What it costs to trade and to hold each currency."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fx_pipeline.arrays import Floats
from fx_pipeline.settings.operations import Portfolio

# Round figures for an institution's forwards, in basis points: (half-spread, a week's roll).
_TIERS = {
    "EUR GBP JPY": (1.0, 0.1),
    "AUD CAD CHF": (1.5, 0.15),
    "NOK NZD SEK": (3.0, 0.25),
    "CZK": (5.0, 0.5),
    "TRY": (15.0, 3.0),
}
_OTHERS = (8.0, 1.0)
_USUAL = {currency: costs for names, costs in _TIERS.items() for currency in names.split()}


@dataclass(frozen=True, eq=False)
class Costs:
    """Fractions of the amount traded, and of the amount held for a week; each (currencies,)."""

    spread: Floats
    roll: Floats

    @classmethod
    def of(cls, currencies: Sequence[str], settings: Portfolio, base: str = "USD") -> Costs:
        """The settings' figures. Without one, a pair costs as its dearer currency does."""

        def each(chosen: Mapping[str, float], kind: int) -> Floats:
            def usual(name: str) -> float:
                tier = chosen.get("DEFAULT", _USUAL.get(name, _OTHERS)[kind])
                return 0 if name == "USD" else chosen.get(name, tier)

            return np.array([chosen.get(c, max(usual(c), usual(base))) for c in currencies]) / 1e4

        return cls(each(settings.spread_bp, 0), each(settings.roll_bp, 1))

    def paid(self, held: Floats, weights: Floats) -> Floats:
        """By currency, for trading from `held` to `weights` and holding those for a week."""
        return self.spread * np.abs(weights - held) + self.roll * np.abs(weights)
