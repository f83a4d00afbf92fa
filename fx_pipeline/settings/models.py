"""Settings of the models and of how they are fitted."""

from typing import Literal, Self, get_args

from pydantic import Field, model_validator

from fx_pipeline.settings.base import Section

Family = Literal["normal", "cauchy", "gamma", "inv_gamma", "lognormal"]
FAMILIES: tuple[str, ...] = get_args(Family)


class Prior(Section):
    """A prior on a positive parameter. The normal and the Cauchy are truncated at zero."""

    family: Family
    """The distribution."""
    args: tuple[float, float]
    """Its two arguments, in Stan's order."""

    @model_validator(mode="after")
    def _is_proper(self) -> Self:
        if self.args[1] <= 0 or ("gamma" in self.family and self.args[0] <= 0):
            raise ValueError("a scale, shape or rate must be positive")
        return self


class Gp(Section):
    """The model of Charles Naylor's 2017 study, whose betas move from week to week."""

    alpha: Prior = Prior(family="normal", args=(0.25, 0.5))
    """Prior on each Gaussian process's sd."""
    sigma: Prior = Prior(family="cauchy", args=(0, 1))
    """Prior on each weekly shock's sd."""
    length_scale: Prior = Prior(family="gamma", args=(4, 4))
    """Prior on each length scale, in weeks."""
    lkj: float = Field(default=4, gt=0)
    """Shape of the LKJ prior on the shocks' correlation."""
    covariance: Literal["ewma", "constant", "garch", "table"] = "ewma"
    """The covariance of the noise."""
    covariance_file: str | None = None
    """For `table`: a file of `week, currency_a, currency_b, value`, as known at each week."""

    @model_validator(mode="after")
    def _has_its_table(self) -> Self:
        if (self.covariance == "table") != (self.covariance_file is not None):
            raise ValueError('covariance = "table" and covariance_file go together')
        return self


class Robust(Section):
    """The production model. Its betas are in units of a weekly Sharpe ratio."""

    alpha: Prior = Prior(family="normal", args=(0, 0.05))
    """Prior on each Gaussian process's sd."""
    sigma: Prior = Prior(family="normal", args=(0, 0.1))
    """Prior on the sd of the part of each beta that stays the same from week to week."""
    length_scale: Prior = Prior(family="gamma", args=(4, 0.08))
    """Prior on each length scale, in weeks."""
    tail: Prior = Prior(family="gamma", args=(2, 0.2))
    """Prior on the Student-t's degrees of freedom, less 3."""
    noise_scale: Prior = Prior(family="lognormal", args=(0, 0.2))
    """Prior on the number that multiplies every currency's estimated volatility."""
    jump_odds: Prior = Prior(family="lognormal", args=(-2.7, 0.5))
    """Prior on the odds that a usual currency jumps in a week."""
    jump_size: Prior = Prior(family="lognormal", args=(1.15, 0.3))
    """Prior on the variance that a jump adds, as a multiple of that currency's own variance:
    the part that the other currencies do not explain."""


class Fitting(Section):
    """How models are fitted."""

    method: Literal["sample", "mode"] = "sample"
    """`mode` uses the posterior mode, for a quick look. It is labelled, and never published."""
    window: int | None = Field(default=None, ge=26)
    """Train on only this many weeks. Every week is then fitted afresh. Default: all weeks."""
    draws: int = Field(default=400, ge=25)
    """Draws from each of the four chains, before any extension."""
    extensions: int = Field(default=4, ge=0)
    """How many times the chains may be lengthened when their R-hat or ESS is not good enough."""
    attempts: int = Field(default=3, ge=1, le=3)
    """Runs to try, each with safer settings than the last."""
