"""Puts the definitions together for one home."""

import dagster as dg

from fx_pipeline.defs import automation, book, checks, forecasts, inputs, production, results, runs
from fx_pipeline.defs.resources import HomeResource
from fx_pipeline.home.folder import Home

_assets = dg.AssetSelection.assets
JOBS = {
    "load": (
        dg.AssetSelection.groups("data") | dg.AssetSelection.checks(checks.up_to_date),
        "Reads the data, and works out the models' inputs.",
    ),
    "backtest": (
        _assets("compiled_model", *forecasts.WEEKLY, "scores", "positions", "portfolio_returns"),
        "Forecasts and scores a range of weeks, and works out what their books earned.",
    ),
    "score": (
        _assets("scores", "positions", "portfolio_returns"),
        "Scores the stored forecasts, and works out what their books earned.",
    ),
    "write_report": (
        _assets("scores", "positions", "portfolio_returns", "live_record", "book_risk", "report"),
        "Scores, positions and the report. It samples nothing.",
    ),
    runs.PRODUCTION_JOB: (
        _assets("report").upstream(),
        "The production run, and the only one that publishes. Launch it for the latest week.",
    ),
}


def definitions(home: Home) -> dg.Definitions:
    """Every asset, check, job, schedule and sensor."""
    weekly = [forecasts.compiled_model, forecasts.weekly(home), forecasts.research_forecasts]
    return dg.Definitions(
        assets=[*inputs.ASSETS, *weekly, *results.ASSETS, *production.ASSETS, book.book_risk],
        asset_checks=[*checks.CHECKS, production.published],
        jobs=[
            dg.define_asset_job(name, assets, description=text)
            for name, (assets, text) in JOBS.items()
        ],
        schedules=[automation.weekly_schedule(home)],
        sensors=automation.sensors(home),
        resources={"home": HomeResource(path=str(home.path))},
        executor=dg.in_process_executor,
    )
