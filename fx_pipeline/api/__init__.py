"""The Python interface. It calls the same functions as the assets, without Dagster."""

from fx_pipeline.api.data import dataset
from fx_pipeline.api.functions import backtest, fit, forecast
from fx_pipeline.api.plots import plot
from fx_pipeline.api.reader import open_home
from fx_pipeline.api.results import Results
from fx_pipeline.models.distribution import Distribution
from fx_pipeline.models.own import StanModel
from fx_pipeline.risk.analysis import Risk
from fx_pipeline.settings import Settings

__all__ = [
    "Distribution",
    "Results",
    "Risk",
    "Settings",
    "StanModel",
    "backtest",
    "dataset",
    "fit",
    "forecast",
    "open_home",
    "plot",
]
