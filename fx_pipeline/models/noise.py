"""Returns less their means: a Student-t, mixed with jumps of each currency's own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fx_pipeline.arrays import Floats
from fx_pipeline.models.mixture import Mixture

BREAK_SD = 0.06
"""The size of a break, such as a peg's, whatever the currency's recent volatility."""
DOLLAR_ODDS, DOLLAR_SIZE = 0.05, 5
"""The odds of a jump in the dollar, and the multiple of the basket's variance that it adds."""
PERSISTENCE = 0.95
"""The share of the gap between a week's shape and the long run's that is left a week later."""


@dataclass(frozen=True, eq=False)
class Noise:
    """A mixture of Student-ts with a mean of zero.

    A week is ordinary, or one currency jumps, or one breaks, or the dollar jumps. A currency's jump
    or break moves it against all the others alike.

    Attributes:
        shape: (currencies, currencies), the Student-t's shape matrix for a full week from now.
        long_run: what that reverts to.
        days: the share of a full week's trading days that the coming week has.
        dof: the degrees of freedom.
        jump_odds: (currencies,), against an ordinary week.
        jump_variance: (currencies,), what a jump adds to the shape, in a full week.
        jump_skew: (currencies,), a jump's mean in its sds.
        break_odds: of each currency's break, in one week.
    """

    shape: Floats
    long_run: Floats
    days: float
    dof: float
    jump_odds: Floats
    jump_variance: Floats
    jump_skew: Floats
    break_odds: float

    @classmethod
    def student(cls, shape: Floats, dof: float) -> Noise:
        """One Student-t, the same in every week."""
        none = np.zeros(len(shape))
        return cls(shape, shape, 1, dof, none, none, none, 0)

    @staticmethod
    def shapes(size: int) -> list[tuple[int, ...]]:
        """The shape of each attribute, for so many currencies."""
        return [(size, size), (size, size), (), (), (size,), (size,), (size,), ()]

    @cached_property
    def covariance(self) -> Floats:
        """The covariance of next week's noise."""
        return self.over(0, 1).covariance

    def over(self, first: int, stop: int) -> Mixture:
        """The sum of the weeks from `first` to before `stop`, counted from 0.

        Volatility lasts, so a sum's tails stay about as fat as a week's: it keeps the degrees of
        freedom and the odds of a jump. Only breaks grow likelier.
        """
        weeks = np.arange(first, stop)
        length = np.where(weeks, 1, self.days)
        recent = length @ PERSISTENCE**weeks
        shape = recent * self.shape + (length.sum() - recent) * self.long_run
        own, fat = np.arange(len(shape)), self.dof / (self.dof - 2)
        if not self.break_odds:
            return Mixture(
                np.ones(1), np.zeros((1, len(own))), fat * shape[None], np.array([self.dof])
            )
        odds = np.r_[
            1, self.jump_odds, np.full(len(own), len(weeks) * self.break_odds), DOLLAR_ODDS
        ]
        jump = length.sum() * self.jump_variance
        means, shapes = np.zeros((len(odds), len(own))), np.tile(shape, (len(odds), 1, 1))
        means[1 + own, own] = self.jump_skew * np.sqrt(jump)
        shapes[1 + own, own, own] += jump
        shapes[1 + len(own) + own, own, own] += BREAK_SD**2
        with_basket = shape.sum(axis=1)
        shapes[-1] += DOLLAR_SIZE * np.outer(with_basket, with_basket) / with_basket.sum()
        weights = odds / odds.sum()
        return Mixture(weights, means - weights @ means, fat * shapes, np.full(len(odds), self.dof))
