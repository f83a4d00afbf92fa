"""Forecasts several weeks ahead, under exogs that the user supplies."""

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fx_pipeline.arrays import Floats
from fx_pipeline.backtesting.plan import Plan
from fx_pipeline.backtesting.rows import describe
from fx_pipeline.backtesting.segment import smoothed
from fx_pipeline.errors import DataError
from fx_pipeline.models.interface import Posterior, Tracker
from fx_pipeline.settings import MAX_HORIZON
from fx_pipeline.user_code.running import redirect_prints


def replay(plan: Plan, posterior: Posterior, fitted: int, week: int) -> tuple[Tracker, Floats]:
    """Take a fit forward to a week that it has forecast, and give the draws' weights there."""
    with threadpool_limits(1):
        history, log_weights = plan.history.cut(week), np.zeros(len(posterior))
        tracker = plan.model.track(posterior, history.cut(fitted))
        for n in range(fitted + 1, week + 1):
            log_weights += tracker.advance(history.cut(n))
    weighted = smoothed(log_weights)
    assert weighted is not None
    return tracker, weighted.weights


def forecast(tracker: Tracker, weights: Floats, changes: pd.DataFrame, name: str) -> pd.DataFrame:
    """`span` (`week` or `cumulative`), `horizon`, `currency`, and each forecast's summary.

    Args:
        changes: `horizon, currency, factor, value`, as scaled exogs. A value holds from its
            horizon until the next one given; before the first, the week's own value holds.
        name: what to call the scenario in a message.
    """
    history = tracker.history
    currencies = list(np.array(history.currencies)[history.active[tracker.week]])
    if changes.empty:
        raise DataError(f"{name} has no rows. Give horizon, currency, factor and value.")
    allowed = {
        "horizon": range(1, MAX_HORIZON + 1),
        "currency": currencies,
        "factor": history.factors,
    }
    for column, known in allowed.items():
        if len(unknown := changes[column][~changes[column].isin(known)]):
            raise DataError(
                f"{name}: the {column} {unknown.iloc[0]} is not one of "
                f"{', '.join(map(str, known))}."
            )
    exogs = tracker.held_exogs(int(changes["horizon"].max()))
    for row in changes.sort_values("horizon").to_dict("records"):
        place = currencies.index(row["currency"]), history.factors.index(row["factor"])
        exogs[int(row["horizon"]) - 1 :, *place] = row["value"]
    with redirect_prints():
        prediction = tracker.predict(exogs)
    return pd.concat(
        [
            pd.DataFrame(
                {"span": span, "horizon": h + 1, "currency": currencies, **describe(mixture)}
            )
            for h in range(len(exogs))
            for span, mixture in (
                ("week", prediction.week(h, weights)),
                ("cumulative", prediction.total(h + 1, weights)),
            )
        ],
        ignore_index=True,
    )
