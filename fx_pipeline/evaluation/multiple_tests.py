"""Tests of several models at once, by a studentised block bootstrap of their weekly scores."""

import numpy as np

from fx_pipeline.arrays import Floats, Mask

RESAMPLES = 4000
MIN_BLOCK_COUNT = 4


class Bootstrap:
    """Resamples blocks of weeks. All series share the blocks, which keeps their correlation."""

    def __init__(self, weeks: int, seed: int = 0) -> None:
        # A block is 5 weeks of 26, and 12 of 400: long enough for an autocorrelation of 0.3.
        block_length = int(np.ceil(1.5 * weeks ** (1 / 3)))
        blocks = max(weeks // block_length, min(MIN_BLOCK_COUNT, weeks))
        self._starts = np.arange(blocks) * weeks // blocks
        rng = np.random.default_rng(seed)
        self._shares = rng.multinomial(blocks, np.full(blocks, 1 / blocks), RESAMPLES) / blocks

    def statistics(self, series: Floats) -> tuple[Floats, Floats]:
        """For (weeks, series): the t-statistic of each mean, and (resamples, series) of it.

        The resamples are of series whose true means are zero. One that never varies has zeros.
        """
        mean, blocks = series.mean(axis=0), len(self._starts)
        sums = np.add.reduceat(series - mean, self._starts) * blocks / len(series)
        shifts = self._shares @ sums
        variances = np.vstack([(sums**2).mean(axis=0), self._shares @ sums**2 - shifts**2])
        errors = np.sqrt(np.where(variances > 1e-24, variances, np.inf) / (blocks - 1))
        return mean / errors[0], shifts / errors[1:]


def _chance(resampled: Floats, observed: float) -> float:
    return float((1 + (resampled >= observed).sum()) / (1 + len(resampled)))


def stepwise_p_values(gains: Floats, bootstrap: Bootstrap) -> Floats:
    """(models,): Romano and Wolf's one-sided p-values that each of (weeks, models) gains is > 0.

    If all those under a level are called better, that level bounds the chance of any false call.
    """
    observed, resampled = bootstrap.statistics(gains)
    order, p_values = np.argsort(-observed), np.ones(len(observed))
    largest = np.maximum.accumulate(resampled[:, order[::-1]], axis=1)[:, ::-1]
    steps = [_chance(largest[:, i], observed[model]) for i, model in enumerate(order)]
    p_values[order] = np.maximum.accumulate(steps)
    return p_values


def confidence_set(scores: Floats, bootstrap: Bootstrap, level: float) -> Mask:
    """(models,): Hansen, Lunde and Nason's set, which holds the best with a chance of 1 - level.

    The worst model is dropped for as long as some pair of those left differs beyond chance.
    """
    size = scores.shape[1]
    a, b = np.triu_indices(size, 1)
    observed, resampled = bootstrap.statistics(scores[:, a] - scores[:, b])
    kept = np.ones(size, bool)
    while (pairs := np.flatnonzero(kept[a] & kept[b])).size:
        widest = pairs[np.abs(observed[pairs]).argmax()]
        if _chance(np.abs(resampled[:, pairs]).max(axis=1), abs(observed[widest])) >= level:
            break
        kept[b[widest] if observed[widest] > 0 else a[widest]] = False
    return kept
