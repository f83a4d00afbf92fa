"""Validates the spot prices that a position file gives in place of the home's."""

import math

import numpy as np
import pandas as pd

from fx_pipeline.errors import DataError
from fx_pipeline.sources import reference

_MAX_RATIO_TO_HOME, _MAX_RATIO_TO_ECB = 1.2, 2
"""The ECB's packaged rate may be old."""
_MIN_QUOTE_GAP = 0.02
"""The log distance from the known prices above which another quote currency is considered."""


def _get_known_price(currency: str, latest_prices: pd.Series) -> float:
    if currency in latest_prices:
        return float(latest_prices[currency])
    ecb_rates = reference.ecb().rates.reindex(columns=[currency])[currency].dropna()
    return float(ecb_rates.iloc[-1]) if len(ecb_rates) else math.nan


def validate_spots(name: str, spots: pd.Series, latest_prices: pd.Series, base: str) -> None:
    """Refuse `spots` that may not be in USD per unit.

    Args:
        name: the file, for messages.
        spots: by currency.
        latest_prices: the home's prices in USD per unit, by currency.
    """
    if not math.isclose(spots.get("USD", 1), 1):
        raise DataError(
            f"{name}: the spot of USD is {spots['USD']:g}. Give every spot in USD per unit, so "
            "that USD's is 1, or pass --ignore-column spot."
        )
    log_gaps = {}
    for currency, spot in spots.drop("USD", errors="ignore").items():
        known = _get_known_price(str(currency), latest_prices)
        max_ratio = _MAX_RATIO_TO_HOME if currency in latest_prices else _MAX_RATIO_TO_ECB
        ratio = max(spot / known, known / spot) if spot > 0 else math.inf
        if ratio > max_ratio or (ratio > 1.05 and 1 / 1.03 < spot * known < 1.03):
            raise DataError(
                f"{name}: the spot of {currency} is {spot:g}, and the latest known is {known:.6g}. "
                f"Give it in USD per unit, not as {currency} per USD, or pass --ignore-column spot."
            )
        if currency in latest_prices:
            log_gaps[currency] = math.log(spot / known)
    gaps = np.array([*log_gaps.values()])
    if "USD" in spots or not len(gaps) or np.abs(gaps).mean() < _MIN_QUOTE_GAP:
        return
    for quote in dict.fromkeys([base, "EUR", "GBP", "CHF"]):
        residual = np.abs(gaps + math.log(_get_known_price(quote, latest_prices))).mean()
        if residual < (np.abs(gaps).mean() if quote == base else _MIN_QUOTE_GAP / 2):
            currency = next(iter(log_gaps))
            raise DataError(
                f"{name}: column 'spot' seems to be in {quote} per unit: {currency} is "
                f"{spots[currency]:g}, and {latest_prices[currency]:.6g} in USD. Give USD per "
                "unit, or pass --ignore-column spot. If it is in USD, add a row for USD with a "
                "spot of 1."
            )
