"""What a step can tell about the run that it is part of."""

from typing import Any

import dagster as dg

from fx_pipeline.home.folder import Home

PRODUCTION_JOB = "weekly"
LOOK = "fx_pipeline/look"
"""Tags a scheduled run with the number of earlier runs for the same week."""
WAITING = "fx_pipeline/waiting"
"""Tags a run that ended without its data, which may yet come."""
HOME = "fx_pipeline/home"
"""Tags a run with the path of its home."""
Context = dg.AssetExecutionContext | dg.AssetCheckExecutionContext


def weeks_of(context: Context) -> tuple[str, str] | None:
    """The first and last partition that the run was launched for, if any."""
    tags = context.run.tags
    first, last = (
        tags.get(f"dagster/asset_partition_range_{side}", tags.get("dagster/partition"))
        for side in ("start", "end")
    )
    return (first, last) if first and last else None


def is_production(context: Context, home: Home) -> bool:
    """Whether this is the `weekly` job, unless it was launched for a week before the latest."""
    if context.run.job_name != PRODUCTION_JOB:
        return False
    chosen, offered = weeks_of(context), context.job_def.partitions_def
    if not (chosen and offered and home.bounds):
        return True
    # The run itself may have loaded weeks later than the last one that was on offer.
    return chosen[1] >= f"{home.bounds[1]}" or chosen[1] == offered.get_last_partition_key()


def get_requested_models(context: Context) -> list[str]:
    """Return `models` from the run's config of `fits_and_forecasts`; empty for the default."""
    run_config: Any = context.run.run_config
    operation = run_config.get("ops", {}).get("fits_and_forecasts", {})
    return list(operation.get("config", {}).get("models", ()))


def ask_for_another_look(context: Context) -> None:
    """Have the `late_data` sensor start this run again, if the schedule started it."""
    context.instance.add_run_tags(context.run.run_id, {WAITING: "true"})
