"""Charts that show in a notebook."""

import pandas as pd

from fx_pipeline.backtesting.rows import describe
from fx_pipeline.errors import SettingsError
from fx_pipeline.models.distribution import Distribution
from fx_pipeline.report import charts, risk_charts
from fx_pipeline.report.figures import Figure
from fx_pipeline.risk.analysis import Risk


def plot(result: Distribution | Risk | pd.DataFrame) -> Figure:
    """A chart of a forecast's bands, of a book's risk, or of the rows that `pairs` gave."""
    if isinstance(result, Distribution):
        rows = pd.DataFrame({"currency": result.currencies, **describe(result.mixture)})
        return charts.forecast(rows, result.base, result.horizon)
    if isinstance(result, Risk):
        return risk_charts.book(result.contributions, result.record, result.base, result.condition)
    if isinstance(result, pd.DataFrame) and {"pair", "spot", "q50"} <= {*result}:
        return risk_charts.rates(result)
    raise SettingsError("`plot` takes what `distribution`, `risk` or `pairs` gives.")
