"""`fx-pipeline explain`."""

import datetime as dt
from typing import Any

from fx_pipeline.cli import options


@options.command
@options.week
@options.models
def explain(week: dt.datetime | None, models: tuple[str, ...], **where: Any) -> None:
    """Show what went into a forecast, and how it differs from the one first published."""
    from fx_pipeline.cli import views
    from fx_pipeline.cli.homes import HomeOptions

    with HomeOptions(**where).with_forecast(models, week) as (home, chosen, as_of):
        for model in chosen:
            views.explanation(home, model, as_of)
