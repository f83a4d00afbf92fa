"""Spares an asset its work when nothing that it reads or writes has changed since it last ran."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import dagster as dg

from fx_pipeline.defs.resources import HomeResource
from fx_pipeline.digest import digest
from fx_pipeline.home.folder import Home
from fx_pipeline.store.schema import TABLES

Metadata = dict[str, Any]
Work = Callable[[dg.AssetExecutionContext, Home], Metadata]
_STAMPS = "asset stamps"


@cache
def _release() -> str:
    """Changes with any of this package's code."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return digest([(file.name, file.stat().st_mtime_ns) for file in files])


def _stamp(at: Home, asset: str, tables: Sequence[str], facts: Sequence[str]) -> str | None:
    if not (known := at.db.facts()):
        return None
    return digest(
        _release(),
        at.settings.model_dump_json(exclude={"schedule", "compute"}),
        (at.input_stamp, at.bounds, known.get("made", {}).get(asset)),
        [known.get(name) for name in facts],
        at.db.checksums(*tables),
        at.forecasts().score_stamp if "fits" in tables else None,
    )


def unless_unchanged(
    context: dg.AssetExecutionContext,
    at: Home,
    work: Callable[[], Metadata],
    tables: Sequence[str],
    facts: Sequence[str] = (),
    *,
    force: bool = False,
) -> dg.MaterializeResult:
    """Do the work, or else show again what it showed the last time.

    Args:
        tables: all that it reads or writes. Naming `fits` brings in all that makes a week outdated.
        facts: likewise, the entries of `meta`.
    """
    asset = context.asset_key.to_user_string()
    last = at.db.facts().get(_STAMPS, {}).get(asset)
    if last and not force and last == _stamp(at, asset, tables, facts):
        if asset == "market_data":  # The rest are likely unchanged too. One query serves them all.
            at.db.checksums(*TABLES)
        event = context.instance.get_latest_materialization_event(context.asset_key)
        if event and event.asset_materialization:
            return dg.MaterializeResult(metadata=dict(event.asset_materialization.metadata))
    shown = work()
    with at.db.reusing():
        stamps = at.db.facts().get(_STAMPS, {}) | {asset: _stamp(at, asset, tables, facts)}
        with at.db.writing() as session:
            session.remember(**{_STAMPS: stamps})
    return dg.MaterializeResult(metadata=shown)


def of(
    *tables: str, facts: Sequence[str] = (), runs_code: bool = False
) -> Callable[[Work], Callable[..., Any]]:
    """Makes an asset's function from its work on an open home, as `unless_unchanged` does.

    Args:
        runs_code: whether it runs users' factors. If there are any, they might read anything.
    """

    def wrap(work: Work) -> Callable[..., Any]:
        def compute(context: dg.AssetExecutionContext, home: HomeResource) -> dg.MaterializeResult:
            with home.open() as at:
                force = runs_code and bool(at.settings.factors)
                return unless_unchanged(
                    context, at, lambda: work(context, at), tables, facts, force=force
                )

        compute.__name__, compute.__doc__ = work.__name__, work.__doc__
        return compute

    return wrap
