"""Rebuilds each forecast's `Mixture` from the rows that hold it.

`forecasts.mean` and `forecast_covariance` give its moments, and `forecast_components` its shape.
So a step that adjusts the first two tables is felt by scores, positions and publications alike.
"""

import itertools

import numpy as np
import pandas as pd

from fx_pipeline import blobs
from fx_pipeline.features.tables import covariance_array, to_array
from fx_pipeline.models import catalogue
from fx_pipeline.models.mixture import Mixture
from fx_pipeline.models.outlook import Outlook
from fx_pipeline.models.prediction import Prediction
from fx_pipeline.models.supplied import Supplied

Shape = Outlook | Supplied | Mixture | None
ByWeek = dict[pd.Timestamp, Mixture]


def normals(forecasts: pd.DataFrame, covariance: pd.DataFrame) -> dict[str, ByWeek]:
    """By model and week, the normal with the mean and covariance of next week's returns."""
    pairs = dict(iter(covariance[covariance["horizon"] == 1].groupby("model")))
    found: dict[str, ByWeek] = {}
    for model, rows in forecasts[forecasts["horizon"] == 1].groupby("model"):
        weeks = pd.DatetimeIndex(rows["week"].unique()).sort_values()
        names = sorted(rows["currency"].unique())
        means = to_array(rows, "mean", week=weeks, currency=pd.Index(names))
        matrices = covariance_array(pairs[model], weeks, names)
        found[str(model)] = {
            week: Mixture(
                np.ones(1),
                mean[None, on],
                matrix[None, on][:, :, on],
                currencies=tuple(itertools.compress(names, on)),
            )
            for week, mean, matrix, on in zip(weeks, means, matrices, ~np.isnan(means), strict=True)
        }
    return found


def unpacked(components: bytes | None) -> Shape:
    """A row of `forecast_components`: every week of a quarter, or next week alone."""
    if components is None:
        return None
    parts = blobs.unpack(components)
    if "covariances" in parts:
        return Supplied.of(parts)
    return Outlook.of(parts) if "outlook" in parts else Prediction.first_week(parts)


def distribution(model: str, normal: Mixture, shape: Shape) -> Mixture:
    """Next week's whole forecast. One without components, as most baselines' are, is its normal."""
    if shape is None:
        return normal
    if isinstance(shape, Outlook | Supplied):
        shape = shape.week(0, np.ones(1))
    elif catalogue.source_of(model) != model:
        shape = shape.with_zero_means()
    return shape.with_moments_of(normal)
