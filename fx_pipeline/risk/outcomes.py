"""A book's gain or loss over a grid of the ways in which returns can go.

Nearly all of a book's risk lies along one direction in the returns, which is its own exposure. So
that direction is covered by an even grid that reaches far into the tails, and each point is
weighted by its chance. Only the other directions are drawn at random, from a fixed seed. They
matter through compounding alone, so the error is far below that of as many plain draws.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from fx_pipeline.arrays import Floats
from fx_pipeline.models.mixture import Mixture, spherical_log_density

POINTS = 8192
"""The number of points on the grid. Each stands for four outcomes: its mirror images."""
LARGEST_RISE = np.log(3)
"""No currency more than triples against its forecast. Under a Student-t's tails, a short position
would otherwise have an infinite expected loss."""
_LEFT_OUT = 1e-8
"""The chance of an outcome beyond each end of the grid."""
_GOLDEN = (5**0.5 - 1) / 2
"""Its multiples spread over [0, 1) as evenly as can be, and share the grid among the components."""


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Weighted outcomes, the worst for the book first.

    Attributes:
        chances: (outcomes,), summing to 1.
        moves: (outcomes, currencies), simple returns.
        gains: (outcomes,), of the book.
        linear: (outcomes,), the gains without compounding.
        exact: the distribution of those, which needs no grid.
    """

    chances: Floats
    moves: Floats
    gains: Floats
    linear: Floats
    exact: Mixture

    @cached_property
    def _worse(self) -> Floats:
        """(outcomes,): the chance of one that comes before it."""
        return self.chances.cumsum() - self.chances

    @property
    def mean(self) -> float:
        """The expected gain."""
        return float(self.chances @ self.gains)

    @property
    def volatility(self) -> float:
        """The sd of the gain."""
        return float(np.sqrt(self.chances @ (self.gains - self.mean) ** 2))

    def value_at_risk(self, levels: Sequence[float]) -> Floats:
        """(levels,): the loss that is exceeded with a chance of one less the level.

        The grid's error is measured on the linear gains, and taken out: they are a control variate.
        """
        if not self.gains.any():
            return np.zeros(len(levels))
        odds, order = 1 - np.array(levels), self.linear.argsort()
        chances = self.chances[order]
        on_grid = np.interp(odds, chances.cumsum() - chances / 2, self.linear[order])
        error = on_grid - self.exact.quantiles(list(odds))[:, 0]
        return error - np.interp(odds, self._worse + self.chances / 2, self.gains)

    def shortfalls(self, level: float) -> Floats:
        """(currencies,): the mean loss on a unit of each, when the book's is past its VaR."""
        return 0 - np.clip(1 - level - self._worse, 0, self.chances) @ self.moves / (1 - level)


def simulate(forecast: Mixture, values: Floats, points: int = POINTS, seed: int = 0) -> Outcomes:
    """The outcomes of holding these values of the forecast's currencies."""
    exposure, rng = values * np.exp(forecast.mean), np.random.default_rng(seed)
    is_flat = not exposure.any()
    lengths = (exposure + is_flat) @ forecast.roots
    scales = np.linalg.norm(lengths, axis=1)
    # A rare component gets more than its share of points, above all if the book is exposed to it.
    matters = np.sqrt(forecast.weights) * scales
    shares = (forecast.weights + matters / matters.sum()) / 2
    steps = np.arange(points) + rng.random()
    picks = np.searchsorted(shares.cumsum()[:-1], steps * _GOLDEN % 1)

    dof = None if forecast.dof is None else forecast.dof[picks]
    reach = special.ndtri(_LEFT_OUT) if dof is None else special.stdtrit(dof.min(), _LEFT_OUT)
    grid = np.arcsinh(-reach) * steps / points
    along = np.sinh(grid)
    chances = np.exp(spherical_log_density(along**2, 1, dof)) * np.cosh(grid)
    chances = np.tile(chances * forecast.weights[picks] / shares[picks], 4)

    directions = lengths / scales[:, None]
    normals = rng.standard_normal((points, len(values)))
    normals -= directions[picks] * (normals * directions[picks]).sum(axis=1, keepdims=True)
    if dof is not None:  # A Student-t is wider in all directions when it is far out in one.
        normals *= np.sqrt((dof + along**2) / rng.chisquare(dof + 1))[:, None]
    with_book = along[:, None] * np.einsum("kab,kb->ka", forecast.roots, directions)[picks]
    across = np.empty_like(normals)
    order = picks.argsort()
    for rows in np.split(order, np.flatnonzero(np.diff(picks[order])) + 1):
        across[rows] = normals[rows] @ forecast.roots[picks[rows[0]]].T

    surprises = np.stack([with_book + across, with_book - across])
    returns = forecast.means[picks] + np.minimum([surprises, -surprises], LARGEST_RISE)
    returns = returns.reshape(4 * points, -1)
    moves = np.expm1(returns)
    worst_first = (gains := moves @ values).argsort()
    return Outcomes(
        chances=chances[worst_first] / chances.sum(),
        moves=moves[worst_first],
        gains=gains[worst_first],
        linear=(returns @ exposure)[worst_first],
        exact=forecast.sums(exposure[None]),
    )
