"""One segment of a backtest: a fit, then the weeks that its draws can be reweighted to reach."""

import contextlib
import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fx_pipeline.arrays import Floats
from fx_pipeline.backtesting.parcels import Parcel
from fx_pipeline.backtesting.rows import Rows, Weighted
from fx_pipeline.errors import CodeError
from fx_pipeline.features.calendar import week_number
from fx_pipeline.features.history import History
from fx_pipeline.models.interface import Model, Posterior, Tracker
from fx_pipeline.models.supplied import Supplied
from fx_pipeline.sampling import chains
from fx_pipeline.user_code import isolation
from fx_pipeline.user_code.running import guarded

MAX_PARETO_K = 0.7
MIN_WEIGHTS_ESS = 200


@dataclass(frozen=True, eq=False)
class Segment:
    """All that a worker needs.

    Attributes:
        history: cut at the last wanted week.
        start: the week of the fit.
        wanted: each week to forecast, with its fingerprint.
        posterior_key: the name under which the fit is stored.
        posterior: the fit, if it has been made before.
    """

    model: Model
    history: History
    start: int
    wanted: Mapping[int, str]
    posterior_key: str
    exact: bool = False
    posterior: Posterior | None = None
    cores: int = 1

    def __reduce__(self) -> tuple[Any, ...]:
        """It reaches another process as a dict of its fields, with the model in a parcel."""
        return dict, (
            vars(self) | {"model": Parcel.of(self.model, self.model.get_timeout(self.history))},
        )


@dataclass(frozen=True, eq=False)
class SegmentResult:
    """The fit, the rows of the weeks reached, and the week at which the next segment must start.

    Attributes:
        failed: the weeks in which a user's code failed, each with its traceback.
    """

    posterior: Posterior
    tables: Mapping[str, pd.DataFrame]
    weeks: list[int]
    resume: int | None
    failed: Mapping[int, str] = field(default_factory=dict)


def smoothed(log_weights: Floats) -> Weighted | None:
    """Pareto-smoothed importance weights, or None if they cannot be trusted."""
    raw = np.exp(log_weights - log_weights.max())
    if np.ptp(log_weights) == 0:
        return Weighted(raw / raw.sum())
    if not raw.sum() ** 2 / (raw**2).sum() >= MIN_WEIGHTS_ESS:
        return None
    from arviz_stats.base import array_stats

    logs, pareto_k = array_stats.psislw(-log_weights)  # It negates its input, as LOO needs.
    return Weighted(np.exp(logs), float(pareto_k)) if pareto_k <= MAX_PARETO_K else None


def _trusted(
    tracker: Tracker, log_weights: Floats, max_error: float, is_wanted: bool
) -> Weighted | None:
    """The weights, unless a fresh fit is called for."""
    if (weighted := smoothed(log_weights)) is None:
        return None
    is_ample = weighted.ess >= len(log_weights) / 2
    if len(log_weights) == 1 or not tracker.reweights or (is_ample and not is_wanted):
        return weighted
    forecast = tracker.next_week()
    assert not isinstance(forecast, Supplied)
    errors = forecast.monte_carlo_errors(weighted.weights)
    if max(errors) > max_error and not is_ample:
        return None
    return replace(weighted, mcse_mean=errors[0], mcse_sd=errors[1])


def _fit(segment: Segment) -> Posterior:
    if segment.model.program and segment.model.samples:
        isolation.restart_timeout(None)
        chains.get_ready(segment.model.program)
    # The sampler has a timeout of its own, after the user's code has prepared its data.
    call_count = 2 if segment.model.program else 1
    isolation.restart_timeout(call_count * segment.model.get_timeout(segment.history))
    began, known = time.perf_counter(), segment.history.cut(segment.start)
    # Experiments on one program share their random numbers, which then cancel in a comparison.
    name = zlib.crc32(str(segment.model.program).encode())
    seed = (segment.model.settings.seed, name, int(week_number(known.weeks)[-1]) % 2**32)
    posterior = segment.model.fit(known, seed, segment.cores)
    return replace(posterior, seconds=time.perf_counter() - began)


def _next_usable(history: History, n: int) -> int | None:
    later = np.flatnonzero(history.active[n + 1 :].any(axis=1))
    return n + 1 + int(later[0]) if later.size else None


def _record(
    segment: Segment, rows: Rows, tracker: Tracker, weighted: Weighted, seconds: float
) -> None:
    n, horizon = tracker.week, segment.model.settings.horizon
    is_near = horizon <= tracker.weeks_ahead
    further = tracker.next_week() if is_near else tracker.predict(tracker.held_exogs(horizon))
    rows.add_fit(n, weighted, seconds, segment.wanted[n], segment.exact, tracker.reweights)
    rows.add_forecast(n, weighted, tracker.next_week(), further)


def _guard(model: Model) -> contextlib.AbstractContextManager[None]:
    if not model.code:
        return contextlib.nullcontext()
    return guarded(f"The model {model.name}", model.options)


def walk(segment: Segment | dict[str, Any]) -> SegmentResult:
    """Fit at `segment.start`, then forecast later weeks until the importance weights fail.

    A user's model runs in an isolated process, unless it is an object handed to a thread.
    """
    if isinstance(segment, Segment):
        model = segment.model
        if not (model.code and isinstance(model.settings.experiment(model.name).model, str)):
            return _walk_forward(segment)
        return isolation.call_isolated(f"The model {model.name}", _open_and_walk, segment)
    if (parcel := segment["model"]).code:
        return isolation.call_isolated(f"The model {parcel.name}", _open_and_walk, segment)
    return _open_and_walk(segment)


def _open_and_walk(fields: dict[str, Any]) -> SegmentResult:
    isolation.restart_timeout(fields["model"].timeout)
    return _walk_forward(Segment(**fields | {"model": fields["model"].opened()}))


def _walk_forward(segment: Segment) -> SegmentResult:
    timeout = segment.model.get_timeout(segment.history)
    # One thread gives the same sums in the same order, on any number of cores.
    with threadpool_limits(1), _guard(segment.model):
        history, posterior = segment.history, segment.posterior or _fit(segment)
        if posterior.shortfall:
            return SegmentResult(posterior, {}, [], _next_usable(history, segment.start))
        isolation.restart_timeout(timeout)
        rows = Rows(segment.model, history, posterior, segment.start, segment.posterior_key)
        reached, failed = list[int](), dict[int, str]()
        if segment.start in segment.wanted:
            rows.add_paths(segment.model.beta_paths(posterior, history.cut(segment.start)))
        tracker = segment.model.track(posterior, history.cut(segment.start))
        log_weights, began = np.zeros(len(posterior)), time.perf_counter()
        for n in range(segment.start, len(history)):
            isolation.restart_timeout(timeout)
            if n > segment.start:
                log_weights += tracker.advance(history.cut(n))
            if not history.active[n].any():
                continue
            weighted = _trusted(tracker, log_weights, segment.model.max_error, n in segment.wanted)
            if weighted is None:
                return SegmentResult(posterior, rows.tables(), reached, n, failed)
            if n in segment.wanted:
                seconds = posterior.seconds if n == segment.start else time.perf_counter() - began
                try:
                    with _guard(segment.model):
                        _record(segment, rows, tracker, weighted, seconds)
                    reached.append(n)
                except CodeError as error:
                    failed[n] = str(error)
            began = time.perf_counter()
        return SegmentResult(posterior, rows.tables(), reached, None, failed)
