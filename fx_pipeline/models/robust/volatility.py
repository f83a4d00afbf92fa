"""Follows the covariance of daily or weekly returns, in a way that one shock cannot poison.

A slow covariance splits each row of returns into uncorrelated surprises, one for each currency.
Their recent sizes then rescale it. So a cross that goes quiet, such as a managed rate against the
euro, is picked up within weeks. The constants were chosen on a tuning period: see docs/risk.md.
"""

from dataclasses import dataclass

import numpy as np

from fx_pipeline.arrays import Floats, Mask


@dataclass(frozen=True)
class Memory:
    """A weighted average of recent surprises: its half-life in rows, and its power."""

    half_life: float
    power: float = 1


@dataclass(frozen=True)
class Constants:
    """How a filter weighs its rows.

    Attributes:
        slow: the half-life and the share of each average that makes up the slow covariance.
        summed: the same, in weeks, for an average over whole weeks' returns.
        overlap: the weight of returns over two rows, which damp the noise in daily fixings: in the
            slow covariance, and in the recent sizes.
        clip: a surprise enters the slow covariance bent, so that it never passes this many sds.
        eigenvalue_power: draws an estimated correlation's eigenvalues toward 1.
        common: of the mean squared surprise.
        own: of each squared surprise.
        residual: of each currency's squared move, given the others' moves.
        fall: of each surprise with its sign, since a currency that falls grows wilder.
        third: of each residual's cube. One that has lately leapt up grows wilder as it rises.
        fourth: of each residual's fourth power, which raises the odds of a jump.
        cap: an own or a residual squared surprise is bent so that it never passes this.
        jumps: multiplies the odds of a jump; the power of the residual's size in a jump's; and the
            weight of its cube in a jump's skew.
        bridged: a return can span a gap of this many rows.
        scale: takes a row's covariance to the shape matrix of a week.
    """

    slow: tuple[tuple[float, float], ...]
    summed: tuple[float, float]
    overlap: tuple[float, float]
    clip: float
    eigenvalue_power: float
    common: Memory
    own: Memory
    residual: Memory
    fall: Memory
    third: Memory
    fourth: Memory
    cap: float
    jumps: tuple[float, float, float]
    bridged: int
    scale: float


DAILY = Constants(
    slow=((10, 0.09), (90, 0.54), (550, 0.15)),
    summed=(44, 0.22),
    overlap=(0.3, 0.5),
    clip=2.7,
    eigenvalue_power=0.996,
    common=Memory(0.8, 0.21),
    own=Memory(24, 0.5),
    residual=Memory(35, 0.4),
    fall=Memory(17, -0.46),
    third=Memory(44, 0.58),
    fourth=Memory(7, 0.7),
    cap=6,
    jumps=(1, -1.1, 0.14),
    bridged=4,
    scale=5.0,
)
WEEKLY = Constants(
    slow=((3.3, 0.06), (38, 0.52), (140, 0.42)),
    summed=(44, 0),
    overlap=(0, 0),
    clip=3.5,
    eigenvalue_power=0.99,
    common=Memory(1.2, 0.33),
    own=Memory(8, 0.77),
    residual=Memory(22, 0.12),
    fall=Memory(3.4, -0.35),
    third=Memory(170, 0),
    fourth=Memory(170, 1.5),
    cap=6.5,
    jumps=(0.5, -0.75, 0.28),
    bridged=0,
    scale=0.95,
)
USUAL_SKEW = -0.4
"""Currencies jump down more often than up."""
_COMMON_CAP = 90
_MOMENT_CLIP = 4
_USUAL_FOURTH = 2


def _gain(half_life: float) -> float:
    return float(1 - 0.5 ** (1 / half_life))


def _capped(squares: Floats, cap: float) -> Floats:
    return squares * (cap + 1) / (cap + squares)


def _bent(values: Floats, most: float) -> Floats:
    return most * np.tanh(values / most)


def _sample_covariance(rows: Floats) -> Floats:
    """The covariance of rows with gaps. The fewer they are, the nearer it is to diagonal."""
    count, filled = (~np.isnan(rows)).sum(axis=0), np.nan_to_num(rows)
    filled = filled / np.sqrt(np.maximum(count, 1))
    covariance, share = filled.T @ filled, (len(count) / (len(count) + len(rows))) ** 2
    return (1 - share) * covariance + np.diag(share * np.diag(covariance) + 1e-14)


class Filter:
    """Takes a week of rows at a time. A missing return is filled from the others' returns.

    Attributes:
        ready: the currencies that it follows, in the order of its arrays.
    """

    def __init__(self, constants: Constants) -> None:
        self._constants, self.ready, self._rows = constants, np.zeros(0, int), 0
        c = constants
        lives = [c.own, c.residual, c.fall, c.third, c.fourth]
        self._keep = 0.5 ** (1 / np.array([memory.half_life for memory in lives]))[:, None]
        self._slow, self._common = np.zeros((len(c.slow) + 1, 0, 0)), 1.0
        self._recent = np.zeros((len(lives), 0))  # The rows are those of `lives`.
        self._last, self._guessed, self._gap = np.zeros((3, 0))

    def admit(self, new: Floats, sample: Floats) -> None:
        """Start on more currencies, by their regression on the others in recent rows."""
        old, self.ready = len(self.ready), np.r_[self.ready, new]
        covariance = _sample_covariance(sample[:, self.ready])
        slopes = np.linalg.solve(covariance[:old, :old], covariance[:old, old:]).T
        spread = np.vstack([np.eye(old), slopes])
        self._slow = spread @ self._slow @ spread.T
        self._slow[:, old:, old:] += covariance[old:, old:] - slopes @ covariance[:old, old:]
        self._recent = np.c_[self._recent, np.tile([[1], [1], [0], [0], [_USUAL_FOURTH]], len(new))]
        self._last, self._guessed, self._gap = np.pad(
            [self._last, self._guessed, self._gap], ((0, 0), (0, len(new)))
        )
        self._rows = self._rows or len(sample)
        self._renew()

    def _renew(self) -> None:
        """The root whose columns stay closest to the currencies, whatever their order."""
        slow = np.tensordot(
            [share for _, share in (self._constants.summed, *self._constants.slow)], self._slow, 1
        )
        sd = np.sqrt(np.diag(slow))
        values, vectors = np.linalg.eigh(slow / np.outer(sd, sd))
        values = np.maximum(values, 1e-10) ** (self._constants.eigenvalue_power / 2)
        self._root = sd[:, None] * (vectors * values) @ vectors.T
        self._whitener = (vectors / values) @ vectors.T / sd
        self._precision = self._whitener.T @ self._whitener

    def _completed(self, rows: Floats) -> tuple[Floats, Floats]:
        """The rows with their gaps filled, and the covariance that the filling leaves out.

        A return that ends a short gap spans all of it, so its surprise is spread over those rows.
        """
        rows, unknown = rows.copy(), np.zeros((len(rows), *self._precision.shape))
        for row, left_out in zip(rows, unknown, strict=True):
            missing = np.isnan(row)
            if (unsure := missing | (self._gap > 0)).any():
                doubt = np.linalg.inv(self._precision[np.ix_(unsure, unsure)])
                guess = np.where(unsure, 0, row)
                guess[unsure] = -doubt @ (self._precision @ guess)[unsure]
                surprise = np.where(missing, 0, row - self._guessed - guess)
                row[:] = guess + surprise / np.sqrt(1 + self._gap)
                left_out[np.ix_(missing, missing)] = doubt[np.ix_(missing[unsure], missing[unsure])]
                is_bridged = missing & (self._gap < self._constants.bridged)
                self._guessed = is_bridged * (self._guessed + guess)
                self._gap = is_bridged * (self._gap + 1)
        return rows, unknown

    def _clipped(self, surprises: Floats) -> Floats:
        """The returns that these surprises stand for, once they are bent."""
        return surprises / np.sqrt(1 + (surprises / self._constants.clip) ** 2) @ self._root.T

    def take(self, rows: Floats) -> None:
        """Learn from a week's (rows, currencies) of returns, which are NaN where missing."""
        seen: Mask = ~np.isnan(rows[:, self.ready])
        if not (used := seen.any(axis=1)).any():
            return
        rows, unknown = self._completed(rows[used][:, self.ready])
        # Each is (2, rows, ...): over one row, and over that row and the one before.
        both = np.stack([rows, (rows + np.vstack([self._last, rows[:-1]])) / np.sqrt(2)])
        before = np.concatenate([unknown[:1] * 0, unknown[:-1]])
        unknown, self._last = np.stack([unknown, (unknown + before) / 2]), rows[-1]
        self._learn_sizes(both, unknown, seen[used])
        self._learn_slowly(both @ self._whitener.T, unknown)
        self._renew()

    def _learn_sizes(self, both: Floats, unknown: Floats, seen: Mask) -> None:
        c = self._constants
        to_residuals = self._precision / np.sqrt(np.diag(self._precision))[:, None]
        surprises, residuals = both @ self._whitener.T, both @ to_residuals.T
        squares, residual_squares = (
            np.tensordot([1 - c.overlap[1], c.overlap[1]], v**2 + (by @ unknown * by).sum(-1), 1)
            for v, by in ((surprises, self._whitener), (residuals, to_residuals))
        )
        standard = _bent(residuals[int(any(c.overlap))] / np.sqrt(self._recent[1]), _MOMENT_CLIP)
        capped = _capped(squares, c.cap), _capped(residual_squares, c.cap)
        news = np.stack([*capped, _bent(surprises[0], 3), standard**3, standard**4], axis=1)
        common = _capped((squares * seen).sum(axis=1) / seen.sum(axis=1), _COMMON_CAP)
        for r in range(len(seen)):
            self._recent += seen[r] * (1 - self._keep) * (news[r] - self._recent)
            self._common += _gain(c.common.half_life) * (common[r] - self._common)

    def _learn_slowly(self, surprises: Floats, unknown: Floats) -> None:
        c, count = self._constants, surprises.shape[1]
        bent, week = self._clipped(surprises), self._clipped(surprises[0].sum(0) / np.sqrt(count))
        summed = np.outer(week, week) + unknown[0].mean(axis=0)
        self._slow[0] += _gain(c.summed[0]) * (summed - self._slow[0])
        products = bent[..., :, None] * bent[..., None, :] + unknown
        gains = np.array([_gain(half_life) for half_life, _ in c.slow])[:, None, None]
        for product in np.tensordot([1 - c.overlap[0], c.overlap[0]], products, 1):
            self._rows += 1
            self._slow[1:] += np.maximum(gains, 1 / self._rows) * (product - self._slow[1:])

    def shapes(self) -> tuple[Floats, Floats]:
        """The shape matrix of a full week from now, and the one of the long run."""
        c, (own, residual, fall, third, _) = self._constants, self._recent
        variance = self._common**c.common.power * own**c.own.power * residual**c.residual.power
        variance *= np.exp((c.fall.power + c.third.power * third.clip(-3, 3)) * fall)
        return c.scale * (self._root * variance) @ self._root.T, c.scale * self._slow[-1]

    def jumps(self) -> dict[str, Floats]:
        """Each currency's jumps: likelier if it has had some, and larger if it has been quiet."""
        _, residual, _, third, fourth = self._recent
        odds, size_power, skew = self._constants.jumps
        return {
            "jump_odds": odds * (fourth / _USUAL_FOURTH) ** self._constants.fourth.power,
            "jump_size": residual.clip(0.02) ** size_power,
            "jump_skew": np.clip(USUAL_SKEW + skew * third, -1.5, 1.5),
        }
