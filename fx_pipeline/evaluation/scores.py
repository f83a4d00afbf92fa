"""Scores forecasts against their outcomes."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fx_pipeline.arrays import Floats
from fx_pipeline.columns import Columns
from fx_pipeline.digest import digest
from fx_pipeline.features.calendar import week_number
from fx_pipeline.features.tables import wide_returns
from fx_pipeline.models import catalogue, stored
from fx_pipeline.models.mixture import Mixture
from fx_pipeline.models.outlook import Outlook
from fx_pipeline.models.rivals import DAILY_EWMA
from fx_pipeline.models.supplied import Supplied

VERSION = 2
"""Raise it whenever a forecast would get other scores. Weeks are then rescored, not refitted."""
DRAWS = 1000
SPANS = (4, 13)
"""The numbers of weeks over which summed returns are scored too."""
_BATCH_WEEKS = 104


def _is_scored_further(model: str) -> bool:
    return catalogue.is_model(model) or model == DAILY_EWMA


@dataclass(frozen=True)
class Score:
    """The log score and the PIT are exact for the mixture; CRPS and energy use its draws.

    Attributes:
        clark_west: the adjusted gain in squared error over a zero mean, in the metric of the
            forecast's covariance. Its expectation is 0 if the means hold no information.
        clark_west_without: (currencies,), the same had that currency been left out.
        crps: (currencies,).
        pit: (currencies,).
    """

    log_score: float
    energy_score: float
    clark_west: float
    clark_west_without: Floats
    crps: Floats
    pit: Floats


def draws_of(forecast: Mixture, seed: int, week: pd.Timestamp) -> Floats:
    """(DRAWS, currencies). All models get the same random numbers, which cancel in a test."""
    number = int(week_number(week)) % 2**32
    return forecast.sample(DRAWS, np.random.default_rng([seed, number]))


def score(forecast: Mixture, draws: Floats, outcome: Floats) -> Score:
    """Draws are (count, currencies), each independent of its neighbours."""
    count, ranked = len(draws), np.sort(draws.T.copy())
    # Each score is the mean distance to the outcome, less half of that between two draws.
    between = ranked @ (2 * np.arange(count) - count + 1) / (count * (count - 1))
    missed, apart = (
        np.linalg.norm(draws - v, axis=1).mean() for v in (outcome, np.roll(draws, 1, 0))
    )
    precision = np.linalg.inv(forecast.covariance)
    called, came = precision @ forecast.mean, precision @ outcome
    return Score(
        log_score=forecast.log_density(outcome),
        energy_score=float(missed - apart / 2),
        clark_west=float(2 * called @ outcome),
        clark_west_without=2 * (called @ outcome - called * came / np.diag(precision)),
        crps=np.abs(ranked - outcome[:, None]).mean(axis=1) - between,
        pit=forecast.cdf(outcome),
    )


@dataclass(frozen=True, eq=False)
class Case:
    """A forecast whose outcome is in.

    Attributes:
        normal: has the forecast's mean and covariance.
        outcome: (currencies,), NaN where a return is missing.
        totals: (spans, currencies), the returns summed over each of `SPANS`; likewise.
        forecast_fingerprint: as in `fits`.
    """

    model: str
    week: pd.Timestamp
    normal: Mixture
    outcome: Floats
    totals: Floats
    forecast_fingerprint: str

    @cached_property
    def fingerprint(self) -> str:
        """Names the scores: the forecast as it is stored, its outcome, and how it is scored."""
        values = (self.normal.means, self.normal.covariances, self.outcome, self.totals)
        return digest(
            (VERSION, self.model, self.forecast_fingerprint), *(v.tobytes() for v in values)
        )


def cases(
    normals: Mapping[str, stored.ByWeek], fits: pd.DataFrame, led_endos: pd.DataFrame
) -> list[Case]:
    """The forecasts that have an outcome, each paired with it."""
    returns = wide_returns(led_endos.rename(columns={"week": "date"}))
    ahead = np.pad(returns.to_numpy(), ((0, max(SPANS)), (0, 0)), constant_values=np.nan)
    place, column = ({label: i for i, label in enumerate(axis)} for axis in returns.axes)
    found = []
    for model, week, fingerprint in fits[["model", "week", "fingerprint"]].itertuples(index=False):
        if (normal := normals.get(model, {}).get(week)) and week in place:
            n, columns = place[week], [column[name] for name in normal.currencies]
            sums = ahead[n : n + max(SPANS), columns].cumsum(axis=0)
            totals = sums[[span - 1 for span in SPANS if _is_scored_further(model)]]
            if not np.isnan(sums[0]).all():
                found.append(Case(model, week, normal, sums[0], totals, fingerprint))
    return found


def _pairs(case: Case, forecast: Mixture, outcome: Floats, weeks: int) -> dict[str, Any]:
    """Each currency against USD and, for a model's next week, against each other one."""
    names = np.array([*forecast.currencies, "USD"])
    a, b = np.triu_indices(len(names), 1)
    if weeks > 1 or not catalogue.is_model(case.model):
        a, b = a[b == b.max()], b[b == b.max()]
    legs = np.eye(len(names), len(outcome))
    amounts = legs[a] - legs[b]
    pit = forecast.probability_below(amounts, amounts @ outcome)
    return {
        "horizon": weeks,
        "currency": names[a],
        "against": names[b],
        "outcome": amounts @ outcome,
        "pit": pit,
    }


def _rows(case: Case, shape: stored.Shape, seed: int) -> Iterator[tuple[str, dict[str, Any]]]:
    whole, seen = stored.distribution(case.model, case.normal, shape), ~np.isnan(case.outcome)
    forecast, outcome = whole.only(seen), case.outcome[seen]
    result = vars(score(forecast, draws_of(whole, seed, case.week)[:, seen], outcome))
    made = {"fingerprint": case.fingerprint, "forecast_fingerprint": case.forecast_fingerprint}
    yield "scores", {name: v for name, v in result.items() if np.ndim(v) == 0} | made
    each = {"currency": forecast.currencies, "outcome": outcome, "mean": case.normal.mean[seen]}
    yield "currency_scores", each | {name: v for name, v in result.items() if np.ndim(v)}
    if _is_scored_further(case.model):
        yield "pair_scores", _pairs(case, forecast, outcome, 1)
    for weeks, total in zip(SPANS, case.totals, strict=False):
        if isinstance(shape, Outlook | Supplied) and (seen := ~np.isnan(total)).any():
            summed = replace(shape.total(weeks, np.ones(1)), currencies=whole.currencies).only(seen)
            yield "horizon_scores", {"horizon": weeks, "log_score": summed.log_density(total[seen])}
            yield "pair_scores", _pairs(case, summed, total[seen], weeks)


def tables(
    due: list[Case],
    components: Callable[[list[pd.Timestamp]], pd.DataFrame],
    seed: int,
    threads: int = 2,
) -> dict[str, pd.DataFrame]:
    """The cases' rows, for each table of scores that has any.

    Args:
        components: gives some weeks' rows of `forecast_components`, which are large.
    """
    by_week, rows = collections.defaultdict(list), Columns()
    for case in due:
        by_week[case.week].append(case)
    weeks = sorted(by_week)

    def of_week(week: pd.Timestamp) -> list[tuple[Case, str, dict[str, Any]]]:
        shape = functools.cache(lambda model: stored.unpacked(packed.get((model, week))))
        own = [(case, shape(catalogue.source_of(case.model))) for case in by_week[week]]
        return [(case, *row) for case, parts in own for row in _rows(case, parts, seed)]

    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        for first in range(0, len(weeks), _BATCH_WEEKS):
            some = weeks[first : first + _BATCH_WEEKS]
            packed = components(some).set_index(["model", "week"])["components"].to_dict()
            for case, table, columns in itertools.chain(*pool.map(of_week, some)):
                rows.add(table, model=case.model, week=case.week.to_datetime64(), **columns)
    return rows.tables()
