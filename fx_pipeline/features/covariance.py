"""Covariances of returns, each as known at its week."""

import numpy as np

from fx_pipeline.arrays import Floats
from fx_pipeline.errors import SettingsError

GARCH_REFIT_WEEKS = 52
DAILY_HALF_LIFE, SLOWEST_HALF_LIFE = 63, 39
"""In trading days, and for data with fewer of those, in weeks."""


def _decayed_sum(values: Floats, decay: float) -> Floats:
    total = np.array(values, dtype=float)
    for n in range(1, len(total)):
        total[n] += decay * total[n - 1]
    return total


def ewma(returns: Floats, half_life: float) -> Floats:
    """Uncentred, exponentially weighted covariance of all returns up to each week.

    A missing return counts as 0, and each currency is then rescaled by the weight of the
    weeks that it has, which keeps the matrix positive definite.

    Args:
        returns: (weeks, currencies), NaN where missing.
        half_life: in weeks; infinity weighs all weeks alike.

    Returns:
        (weeks, currencies, currencies), NaN until a currency has two returns.
    """
    decay = 0.5 ** (1 / half_life)
    seen, filled = ~np.isnan(returns), np.nan_to_num(returns)
    total = _decayed_sum(filled[:, :, None] * filled[:, None, :], decay)
    weight, square = _decayed_sum(seen * 1.0, decay), _decayed_sum(seen * 1.0, decay**2)
    weight[seen.cumsum(axis=0) < 2] = np.nan
    gain = 1 / np.sqrt(weight - square / weight)
    total *= gain[:, :, None] * gain[:, None, :]
    return total


def daily_ewma(changes: Floats, weekly: Floats) -> Floats:
    """The covariance of a week's returns, from the products of daily ones where there are any.

    Args:
        changes: (weeks, days, currencies) of daily log returns, NaN where missing.
        weekly: (weeks, currencies); stands in, on the week's last day, for a lack of daily ones.

    Returns:
        (weeks, currencies, currencies), NaN until a currency has a return.
    """
    has_days, filled = ~np.isnan(changes).all(axis=1), np.nan_to_num(changes)
    filled[:, -1] += np.where(has_days, 0, np.nan_to_num(weekly))
    rows = np.maximum((filled != 0).any(axis=2).sum(axis=1), 1)
    decay = 0.5 ** np.maximum(rows / DAILY_HALF_LIFE, 1 / SLOWEST_HALF_LIFE)
    total, weight = filled.mT @ filled, (has_days | ~np.isnan(weekly)) * 1.0
    for n in range(1, len(total)):
        total[n] += decay[n] * total[n - 1]
        weight[n] += decay[n] * weight[n - 1]
    gain = np.where(weight > 0, weight, np.nan) ** -0.5
    return total * (gain[:, :, None] * gain[:, None, :])


def _garch_variance(returns: Floats, first: int) -> Floats:
    """Next week's GARCH(1,1) variance after each return, re-estimated once a year."""
    try:
        from arch import arch_model
        from scipy.signal import lfilter
    except ImportError:
        raise SettingsError(
            'gp.covariance = "garch" needs an extra: in the checkout, pip install ".[garch]"'
        ) from None
    percent = 100 * returns
    variance = np.full(len(returns), np.nan)
    for known in range(first, len(returns) + 1, GARCH_REFIT_WEEKS):
        past, end = percent[:known], known + GARCH_REFIT_WEEKS - 1
        fit = arch_model(past, mean="zero", rescale=False).fit(disp="off", show_warning=False)
        omega, alpha, beta = fit.params
        start = [beta * fit.conditional_volatility[-1] ** 2]
        news = omega + alpha * percent[known - 1 : end] ** 2
        variance[known - 1 : end] = lfilter([1], [1, -beta], news, zi=start)[0]
    return variance / 100**2


def garch(returns: Floats, half_life: float, first: int) -> Floats:
    """GARCH(1,1) volatilities, from a currency's `first` return on, with the EWMA correlation."""
    covariance = ewma(returns, half_life)
    ratio = np.full(returns.shape, np.nan)
    for c, own in enumerate(returns.T):
        seen = ~np.isnan(own)
        if seen.any():
            variance = _garch_variance(own[seen], first)[np.maximum(seen.cumsum() - 1, 0)]
            ratio[:, c] = np.sqrt(variance / covariance[:, c, c])
    return covariance * (ratio[:, :, None] * ratio[:, None, :])
