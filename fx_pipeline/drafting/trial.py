"""Loads drafted mappings beside a home's data, before they are written to its config."""

import datetime as dt
from collections.abc import Sequence

import pandas as pd

from fx_pipeline import observations as obs
from fx_pipeline.drafting.draft import Draft
from fx_pipeline.drafting.existing import ExistingData, list_priced_currencies
from fx_pipeline.drafting.standard import restrict_currencies
from fx_pipeline.errors import DataError, PipelineError
from fx_pipeline.settings import Settings
from fx_pipeline.settings.data import DOWNLOADED, File
from fx_pipeline.sources import guards, load, mapping
from fx_pipeline.sources.mapping import UNKNOWN
from fx_pipeline.sources.timing import LatePriceRemark, Tell
from fx_pipeline.sources.tracks import ObservationError


def check_beside(
    existing: ExistingData,
    files: Sequence[File],
    parts: list[pd.DataFrame],
    settings: Settings,
    now: dt.datetime,
    tell: Tell,
) -> None:
    """Run the guards on the `existing` data and the `parts` that were read from the new `files`."""
    data, source_parts = settings.data, existing.source_parts
    mapped_parts = [*existing.mapped_parts, *parts]
    available = {c for rows in (*source_parts, *mapped_parts) for c in rows["currency"].unique()}
    data = restrict_currencies(data, available)
    priced = list_priced_currencies([*source_parts, *mapped_parts])
    currencies = tuple(sorted(priced)) if data.source in DOWNLOADED else None
    if data.currencies:
        currencies = tuple(sorted(priced & {*data.currencies} | list_priced_currencies(parts)))
    data = data.model_copy(update={"currencies": currencies, "files": (*data.files, *files)})
    load.joined(source_parts, mapped_parts, settings.model_copy(update={"data": data}), now, tell)


def try_out(
    drafts: Sequence[Draft], existing: ExistingData, settings: Settings, now: dt.datetime
) -> None:
    """Read the `drafts` as a load would. What it refuses becomes a question.

    Args:
        existing: the data that they will join.
        settings: the home's, with the source of that data.
    """
    data, files, parts = settings.data, [], []
    for draft in drafts:
        series = {reading.keys.get("series") for reading in draft.used.values()}
        if data.source in DOWNLOADED and series <= {*obs.RATES, "equity"}:
            draft.layout.entry["lag_days"] = 1
            draft.remarks.append(
                "Its values count a day late, since the ECB fixes spot before the close."
            )
        files.append(file := File.model_validate(draft.entry | {"draft": False}))
        try:
            if all(spec.currency != UNKNOWN for spec in file.columns):
                parts.append(
                    mapping.read(draft.layout.table, file, data.closing_time, draft.remarks.append)
                )
        except DataError as error:
            draft.layout.questions.append(str(error))
        draft.layout.questions += [r for r in draft.remarks if isinstance(r, LatePriceRemark)]
    has_prices = list_priced_currencies([*existing.source_parts, *existing.mapped_parts, *parts])
    if not drafts or len(parts) < len(drafts) or not has_prices:
        return
    try:
        check_beside(existing, files, parts, settings, now, drafts[0].remarks.append)
    except PipelineError as error:
        if isinstance(error, guards.PegError) and [d for d in drafts if d.leave_out(error.pegs)]:
            return try_out([draft for draft in drafts if draft.used], existing, settings, now)
        source = error.source if isinstance(error, ObservationError) else None
        blamed = [draft for draft in drafts if draft.layout.table.name == source]
        (blamed or drafts)[0].layout.questions.append(str(error))
