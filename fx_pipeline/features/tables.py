"""From raw factors and returns to the model's inputs, and from those to a History."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fx_pipeline import observations as obs
from fx_pipeline.arrays import Floats
from fx_pipeline.errors import DataError
from fx_pipeline.features import calendar, market
from fx_pipeline.features.history import CONSTANT, History
from fx_pipeline.features.raw import GIVEN, SHORT_RATE, long
from fx_pipeline.settings.data import Features

DEFAULT_SCALES = {"carry": 25.0}
TYPICAL_SIZE = (0.02, 20)
"""The priors expect factors of about 1. A given factor's median size must lie within these."""


def to_array(rows: pd.DataFrame, value: str = "value", **axes: pd.Index) -> Floats:
    """A long table as an array over the named columns' labels, NaN where it has no row."""
    array = np.full([len(labels) for labels in axes.values()], np.nan)
    place, inside = np.zeros(len(rows), np.int64), np.ones(len(rows), bool)
    for column, labels in axes.items():
        own = rows[column]
        codes, found = (
            (own.cat.codes, own.cat.categories) if own.dtype == "category" else pd.factorize(own)
        )
        position = labels.get_indexer(found.astype(labels.dtype))[codes]
        place, inside = place * len(labels) + position, inside & (position >= 0)
    array.reshape(-1)[place[inside]] = rows[value].to_numpy()[inside]
    return array


def _labels(column: pd.Series) -> pd.Index:
    return pd.Index(sorted(column.unique()), dtype="str")


def weekly_values(
    rows: pd.DataFrame, weeks: pd.DatetimeIndex, currencies: pd.Index
) -> pd.DataFrame:
    """Weeks x currencies, from one factor's rows of `raw_factors`."""
    if (rows["basis"] == GIVEN).any():
        return calendar.to_weekly(rows, weeks, currencies)
    # Its inputs were carried forward already.
    return pd.DataFrame(to_array(rows, date=weeks, currency=currencies), weeks, currencies)


def _weekly_factor(
    name: str, rows: pd.DataFrame, weeks: pd.DatetimeIndex, currencies: pd.Index, settings: Features
) -> pd.DataFrame:
    given = bool((rows["basis"] == GIVEN).any())
    span = calendar.fridays(min(weeks[0], rows["date"].min()), weeks[-1]) if len(rows) else weeks
    weekly = weekly_values(rows, span, currencies)
    if name in settings.z_scored:
        weekly = market.z_score(weekly)
    scale = (DEFAULT_SCALES | settings.scales).get(name, 1.0)
    scaled = weekly.reindex(weeks) * scale
    sizes = np.abs(scaled.to_numpy())
    if given and (sizes > 0).any():
        size = np.median(sizes[sizes > 0])
        if not TYPICAL_SIZE[0] <= size <= TYPICAL_SIZE[1]:
            raise DataError(
                f"The factor {name!r} has a typical size of {size:.3g} once scaled, and the priors "
                "expect about 1. Under [features], set scales = "
                f"{{ {name!r} = {scale / size:.2g} }}"
                f" or z_scored = [{name!r}]."
            )
    return scaled


def scaled_exogs(
    raw_factors: pd.DataFrame, availability: pd.DataFrame, names: Sequence[str], settings: Features
) -> pd.DataFrame:
    """`week, currency, factor, value, filled, from_short_rate`, wherever a currency can trade."""
    weeks = calendar.fridays(availability["week"].min(), availability["week"].max())
    currencies = _labels(availability["currency"])
    usable = availability[availability["lacks"].isna()].assign(value=1.0)
    ones = pd.DataFrame(to_array(usable, week=weeks, currency=currencies), weeks, currencies)
    parts = []
    for name in sorted(names):
        rows = raw_factors[raw_factors["factor"] == name]
        values = (
            ones if name == CONSTANT else _weekly_factor(name, rows, weeks, currencies, settings)
        )
        short = to_array(rows[rows["basis"] == SHORT_RATE], date=weeks, currency=currencies)
        marks = {"filled": values.isna(), "from_short_rate": pd.DataFrame(short).notna()}
        part = long(values.fillna(0) * ones, "week", **marks)
        parts.append(part.assign(factor=obs.label(name, len(part))))
    return obs.stack(parts)


def led_endos(raw_returns: pd.DataFrame) -> pd.DataFrame:
    """`week, currency, value`: the return of the following week."""
    led = raw_returns.assign(week=raw_returns["date"] - calendar.WEEK)
    return led[["week", "currency", "value"]]


def wide_returns(raw_returns: pd.DataFrame) -> pd.DataFrame:
    """Consecutive weeks x currencies, NaN where a return is missing."""
    weeks = calendar.fridays(raw_returns["date"].min(), raw_returns["date"].max())
    currencies = _labels(raw_returns["currency"])
    return pd.DataFrame(to_array(raw_returns, date=weeks, currency=currencies), weeks, currencies)


def covariance_rows(
    matrices: Floats, returns: pd.DataFrame, settings: Features, **others: Floats
) -> pd.DataFrame:
    """`week, currency_a, currency_b, value`, among the currencies with enough returns to join.

    Args:
        matrices: (weeks, currencies, currencies), lined up with the wide `returns`.
        others: more columns, of the same shape.
    """
    joined = returns.notna().cumsum().to_numpy() >= settings.join_weeks
    both, codes = joined[:, :, None] & joined[:, None, :], np.arange(joined.shape[1], dtype=np.int8)
    a, b = (np.broadcast_to(axis, both.shape)[both] for axis in (codes[:, None], codes))
    columns = {
        "week": returns.index.repeat(joined.sum(axis=1) ** 2),
        "currency_a": pd.Categorical.from_codes(a, returns.columns),
        "currency_b": pd.Categorical.from_codes(b, returns.columns),
        **{name: values[both] for name, values in {"value": matrices, **others}.items()},
    }
    return pd.DataFrame(columns, copy=False)


def covariance_array(
    rows: pd.DataFrame, weeks: pd.Index, currencies: Sequence[str], value: str = "value"
) -> Floats:
    """(weeks, currencies, currencies), from a long table that holds either triangle or both."""
    labels = pd.Index(currencies)
    array = to_array(rows, value, week=weeks, currency_a=labels, currency_b=labels)
    return np.where(np.isnan(array), array.mT, array)


def history(
    endos: pd.DataFrame,
    exogs: pd.DataFrame,
    covariance: pd.DataFrame,
    window: int | None,
    by_currency: Sequence[pd.DataFrame] = (),
) -> History:
    """The three tables as arrays. A currency has joined once the covariance has a row for it.

    Args:
        by_currency: tables of `week, currency`, whose numbers become the history's extras. So do
            any further columns of the covariance.
    """
    returns = wide_returns(endos.assign(date=endos["week"] + calendar.WEEK))
    weeks, currencies = pd.DatetimeIndex(returns.index), returns.columns
    factors = _labels(exogs["factor"])
    values = to_array(exogs, week=weeks, currency=currencies, factor=factors)
    matrices = covariance_array(covariance.fillna({"value": np.inf}), weeks, list(currencies))
    joined = ~np.isnan(np.diagonal(matrices, axis1=1, axis2=2))
    matrices[np.isinf(matrices)] = np.nan
    active = joined & ~np.isnan(values).all(axis=2)
    extras = {
        name: covariance_array(covariance, weeks, list(currencies), name)
        for name in covariance.select_dtypes("float").columns.drop("value", errors="ignore")
    } | {
        name: np.nan_to_num(to_array(rows, name, week=weeks, currency=currencies))
        for rows in by_currency
        for name in rows.select_dtypes("float")
    }
    return History(
        weeks=weeks,
        currencies=(*currencies,),
        factors=(*factors,),
        returns=np.ascontiguousarray(returns),
        exogs=np.where(active[:, :, None], np.nan_to_num(values), 0),
        active=active,
        covariance=matrices,
        window=window,
        extras=dict(sorted(extras.items())),
    )
