"""A week's returns, reduced to all that they say about its betas."""

from dataclasses import dataclass, replace

import numpy as np

from fx_pipeline.arrays import Floats
from fx_pipeline.features.history import History, restricted

EXOG_SCALE = 0.01
"""Takes a scaled exog to the design, so that a beta is in percent."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """For design X, covariance C and returns y, over the currencies observed in each week.

    Attributes:
        precision: (weeks, factors, factors), X' C^-1 X.
        score: (weeks, factors), X' C^-1 y.
        distance: (weeks,), y' C^-1 y.
        count: (weeks,), the number of returns.
    """

    precision: Floats
    score: Floats
    distance: Floats
    count: Floats

    def __getitem__(self, weeks: slice) -> Evidence:
        return Evidence(*(values[weeks] for values in vars(self).values()))

    def followed_by(self, later: Evidence) -> Evidence:
        """These weeks, and then the later ones."""
        pairs = zip(vars(self).values(), vars(later).values(), strict=True)
        return Evidence(*map(np.concatenate, pairs))

    def in_units(self, unit: Floats) -> Evidence:
        """About betas that are measured in these units, (weeks, factors)."""
        precision = self.precision * unit[:, :, None] * unit[:, None, :]
        return replace(self, precision=precision, score=self.score * unit)


def weigh(history: History, start: int) -> Evidence:
    """The evidence of the weeks from `start` to the last that has an outcome."""
    seen = history.observed[start:]
    both = np.dstack([EXOG_SCALE * history.exogs[start:-1], history.returns[start + 1 :]])
    root = np.linalg.cholesky(restricted(history.covariance[start:-1], seen))
    white = np.linalg.solve(root, np.where(seen[:, :, None], both, 0))
    cross = white.mT @ white
    return Evidence(cross[:, :-1, :-1], cross[:, :-1, -1], cross[:, -1, -1], seen.sum(axis=1))
