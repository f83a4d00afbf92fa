"""What `robust` knows at each week before any fit: shape matrices, drifts and jumps."""

import numpy as np

from fx_pipeline.arrays import Floats
from fx_pipeline.features import daily
from fx_pipeline.models.robust import volatility

START_WEEKS = 40
"""A currency is followed once it has this many weekly returns."""
DAILY_ROWS = 3
"""A week counts as daily if it has prices on this many days."""
DRIFT_HALF_LIVES = np.array([10, 370])
DRIFT_SHARES = np.array([0.08, 0.92])
DRIFT_THRESHOLD = 2.5
"""Standard errors. A drift counts by half here, and hardly at all below."""
DRIFT_CLIP = 5.5


class _Drifts:
    """Each currency's own steady move, where the other currencies' moves do not explain it.

    Few currencies have one. So the trailing means are judged each given the others, the one that
    stands out most is taken out first, and each is kept only as far as it stands out.
    """

    def __init__(self, size: int) -> None:
        self.own, self._gain = np.zeros(size), 1 - 0.5 ** (1 / DRIFT_HALF_LIVES)
        self._means = np.zeros((2, size))
        gains = np.outer(self._gain, self._gain) / np.add.outer(self._gain, self._gain)
        self._weeks = 1 / (DRIFT_SHARES @ gains @ DRIFT_SHARES)

    def take(self, ready: Floats, moves: Floats, shape: Floats) -> None:
        """Learn from a week's moves of the ready currencies."""
        own, sd = self.own[ready], np.sqrt(np.diag(shape))
        values, vectors = np.linalg.eigh(shape / np.outer(sd, sd))
        root = sd[:, None] * (vectors * np.sqrt(values)) @ vectors.T
        surprise = np.linalg.solve(root, np.nan_to_num(moves - own))
        bent = own + root @ (surprise / np.sqrt(1 + (surprise / DRIFT_CLIP) ** 2))
        self._means[:, ready] += self._gain[:, None] * (bent - self._means[:, ready])
        precision, drifts = np.linalg.inv(shape), np.zeros(len(ready))
        pulls, diagonal = precision @ (DRIFT_SHARES @ self._means[:, ready]), np.diag(precision)
        for _ in ready:
            squares = (drifts == 0) * pulls**2 / diagonal * self._weeks / DRIFT_THRESHOLD**2
            if squares[c := squares.argmax()] < 0.25:
                break
            drifts[c] = pulls[c] / diagonal[c] * squares[c] ** 2 / (1 + squares[c] ** 2)
            pulls -= precision[c] * drifts[c]
        self.own[ready] = (own + drifts) / 2


def walk(moves: Floats, prices: Floats, days: Floats) -> tuple[Floats, Floats, dict[str, Floats]]:
    """Each week's shape matrix, its long-run one, and the currencies' traits, from the past alone.

    Daily prices are used while there are any, and otherwise the weekly moves.

    Args:
        moves: (weeks, currencies), weekly returns less their carry; NaN where missing.
        prices: (weeks, 5, currencies), log spot; NaN where missing. It may run on past the moves.
        days: (weeks,), the trading days of the following week.

    Returns:
        Two arrays of (rows, currencies, currencies), and the columns of `robust_traits` as (rows,
        currencies). There is a row for each week of the prices, and all is NaN until a currency has
        40 returns. A week without moves may be incomplete: its row is as of its latest price.
    """
    weeks, size = moves.shape
    changes = daily.changes(prices)
    has_days = (~np.isnan(changes)).any(axis=2).sum(axis=1) >= DAILY_ROWS
    seen = (~np.isnan(moves)).cumsum(axis=0)
    by_week, by_day = volatility.Filter(volatility.WEEKLY), volatility.Filter(volatility.DAILY)
    drifts, shapes = _Drifts(size), np.full((2, len(prices), size, size), np.nan)
    traits = {
        name: np.full((len(prices), size), np.nan)
        for name in ("drift", "jump_odds", "jump_size", "jump_skew", "days")
    }
    used = by_week

    def record(n: int, trading_days: float) -> None:
        shapes[:, n, used.ready[:, None], used.ready] = used.shapes()
        known = {"drift": drifts.own[used.ready], "days": trading_days}
        for name, values in (known | used.jumps()).items():
            traits[name][n, used.ready] = values

    for n in range(weeks):
        by_week.take(moves[n : n + 1] - drifts.own)
        if has_days[n]:
            by_day.take(changes[n] - drifts.own / daily.DAYS)
        ready, recent = (
            np.flatnonzero(seen[n] >= START_WEEKS),
            slice(max(n + 1 - START_WEEKS, 0), n + 1),
        )
        if not len(ready):
            continue
        if len(ready) > len(by_week.ready):
            by_week.admit(
                np.setdiff1d(ready, by_week.ready), _latest(moves[: n + 1], ready, by_week)
            )
        is_daily = has_days[recent].mean() > 0.8 and has_days[n - 1 : n + 1].any()
        if is_daily and len(ready) > len(by_day.ready):
            new, rows = np.setdiff1d(ready, by_day.ready), changes[recent].reshape(-1, size)
            if (~np.isnan(rows[:, new])).mean(axis=0).min() < 0.5:
                rows = _latest(moves[: n + 1], ready, by_day) / np.sqrt(daily.DAYS)
            by_day.admit(new, rows[~np.isnan(rows).all(axis=1)])
        used = by_day if is_daily else by_week
        if n and not np.isnan(before := shapes[0, n - 1][np.ix_(used.ready, used.ready)]).any():
            drifts.take(used.ready, moves[n, used.ready], before)
        record(n, days[n] if is_daily else daily.DAYS)
    for n in range(weeks, len(prices) if used is by_day else 0):
        by_day.take(changes[n] - drifts.own / daily.DAYS)
        record(n, daily.DAYS)
    return shapes[0], shapes[1], traits


def _latest(moves: Floats, ready: Floats, follower: volatility.Filter) -> Floats:
    """The weeks in which the currencies that are new to a filter have returns, 40 or more."""
    has = (~np.isnan(moves[:, np.setdiff1d(ready, follower.ready)])).any(axis=1)
    return moves[has][-2 * START_WEEKS :]
