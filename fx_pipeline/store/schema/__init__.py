"""Every table and column. The DDL, the UI's schemas and the manual all come from here."""

from fx_pipeline.store.schema import books, forecasts, inputs, scores
from fx_pipeline.store.schema.columns import Table

_TABLES = inputs.TABLES | forecasts.TABLES | scores.TABLES | books.TABLES
TABLES = {name: Table(name, text, tuple(columns)) for name, (text, columns) in _TABLES.items()}

FORECAST_TABLES = (
    "fits",
    "fit_parameters",
    "betas",
    "beta_paths",
    "forecasts",
    "forecast_covariance",
    "forecast_draws",
    "forecast_components",
    "forecast_contributions",
)
"""A model's week is replaced in all of these at once."""
SCORE_TABLES = ("scores", "currency_scores", "horizon_scores", "pair_scores")
VERDICT_TABLES = ("score_summary", "band_coverage", "comparisons", "verdicts")
PNL_TABLES = ("portfolio_returns", "pnl_by_currency", "pnl_by_factor", "benchmark_returns")
HELD_OUT = (*SCORE_TABLES, *PNL_TABLES)
"""The results that a hold-out hides."""
UNDER_PORTFOLIO_SETTINGS = ("positions", "portfolio_returns")
FINGERPRINTED_BY = {
    **dict.fromkeys(FORECAST_TABLES, "fits"),
    **dict.fromkeys(SCORE_TABLES, "scores"),
    "positions": "positions",
    **dict.fromkeys(PNL_TABLES, "portfolio_returns"),
}
"""For each table that follows from the weekly forecasts, the table that says from which ones."""
