"""Priors, as data for Stan and as functions. They do without `scipy.stats`, a slow import."""

import numpy as np
from scipy import special

from fx_pipeline.arrays import Floats
from fx_pipeline.settings.base import Section
from fx_pipeline.settings.models import FAMILIES, Prior

_ROOT_TWO_PI = np.sqrt(2 * np.pi)


def stan_priors(settings: Section) -> dict[str, list[float]]:
    """Each prior in a model's settings, as the Stan programs take it."""
    return {
        f"{name}_prior": [FAMILIES.index(prior.family) + 1, *prior.args]
        for name, prior in settings
        if isinstance(prior, Prior)
    }


def quantile(prior: Prior, level: float | Floats) -> Floats:
    """The prior's quantile, allowing for its truncation at zero."""
    (a, b), above = prior.args, 1 - np.asarray(level)
    match prior.family:
        case "gamma":
            return special.gammainccinv(a, above) / b
        case "inv_gamma":
            return b / special.gammaincinv(a, above)
        case "lognormal":
            return np.exp(a - b * special.ndtri(above))
        case "normal":
            return a - b * special.ndtri(above * special.ndtr(a / b))
        case "cauchy":
            return a + b / np.tan(above * np.arctan2(b, -a))


def log_scale_density(prior: Prior, values: Floats) -> Floats:
    """(draws,): the log density, less a constant, of the logs of (draws, ...) values."""
    (a, b), logs = prior.args, np.log(values)
    match prior.family:
        case "gamma":
            each = a * np.log(b * values) - b * values - special.gammaln(a)
        case "inv_gamma":
            each = a * np.log(b / values) - b / values - special.gammaln(a)
        case "lognormal":
            each = -(((logs - a) / b) ** 2) / 2 - np.log(b * _ROOT_TWO_PI)
        case "normal":
            each = logs - ((values - a) / b) ** 2 / 2 - np.log(b * _ROOT_TWO_PI)
        case "cauchy":
            each = logs - np.log1p(((values - a) / b) ** 2) - np.log(b * np.pi)
    return each.reshape(len(values), -1).sum(axis=1)
