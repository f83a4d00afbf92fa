"""Log scores that can be compared: a joint density depends on the currencies that it is of."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from fx_pipeline.backtesting.archive import Archive
from fx_pipeline.errors import SettingsError
from fx_pipeline.models import catalogue

Span = tuple[pd.Timestamp | None, pd.Timestamp | None]


def within(rows: pd.DataFrame, span: Span | None) -> pd.DataFrame:
    """The rows whose week is between two dates. None leaves an end open."""
    first, last = span or (None, None)
    return rows[rows["week"].between(first or pd.Timestamp.min, last or pd.Timestamp.max)]


def basket(archive: Archive, name: str) -> frozenset[str] | None:
    """The currencies that a model is confined to, if it is."""
    experiment = archive.settings.experiments.get(catalogue.source_of(name))
    return frozenset(experiment.currencies) if experiment and experiment.currencies else None


def _rescored(archive: Archive, rows: pd.DataFrame, currencies: Collection[str]) -> pd.DataFrame:
    """One model's rows of `scores`, with the log score of its forecast of only these currencies."""
    name, weeks = rows["model"].iloc[0], pd.DatetimeIndex(rows["week"])
    cells = archive.rows("currency_scores", model=name, currency=[*currencies])
    outcomes, found = cells.pivot(index="week", columns="currency", values="outcome"), {}
    for week, forecast in archive.each_week(name, weeks.intersection(outcomes.index)):
        outcome = outcomes.loc[week].reindex(forecast.currencies).to_numpy()
        seen = ~np.isnan(outcome)
        found[week] = forecast.only(seen).log_density(outcome[seen])
    return rows.assign(log_score=rows["week"].map(found)).dropna(subset="log_score")


def on_common_currencies(archive: Archive, names: Sequence[str], span: Span | None) -> pd.DataFrame:
    """The models' rows of `scores`, with log scores of the currencies that all of them have."""
    rows = within(archive.rows("scores", model=names), span)
    if not (baskets := [own for name in names if (own := basket(archive, name))]) or rows.empty:
        return rows
    if not (common := frozenset.intersection(*baskets)):
        raise SettingsError(f"{', '.join(names)} have no currency in common. Compare fewer.")
    return pd.concat(
        own if basket(archive, str(name)) == common else _rescored(archive, own, common)
        for name, own in rows.groupby("model")
    )


def beside(archive: Archive, model: str, span: Span | None = None) -> pd.DataFrame:
    """The scores of a model, its zero-mean twin and the baselines, on the model's currencies."""
    names = [model, catalogue.zero_mean(model), *catalogue.BASELINE_NAMES]
    return on_common_currencies(archive, names, span)
