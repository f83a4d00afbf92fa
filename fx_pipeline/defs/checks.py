"""Asset checks. Bad data is refused before it is written; these report on what is stored."""

from typing import Any

import dagster as dg
import pandas as pd

from fx_pipeline import clock
from fx_pipeline.backtesting.planner import NO_SUCH_WEEK, REMOVED
from fx_pipeline.defs import describe
from fx_pipeline.defs.resources import HomeResource
from fx_pipeline.errors import DataError
from fx_pipeline.home import notes
from fx_pipeline.home.folder import Home
from fx_pipeline.models import covariances
from fx_pipeline.sampling import diagnostics
from fx_pipeline.store import inputs, publications, queries
from fx_pipeline.store.database import Database

_WARN = dg.AssetCheckSeverity.WARN
CONVERGED = dg.AssetCheckSpec(
    "converged", asset="fits", description="No fit has failed, and every stored one converged."
)


@dg.asset_check(asset="market_data", description="The latest forecast week is fit to trade on.")
def fresh(home: HomeResource) -> dg.AssetCheckResult:
    """Warns when the data is stale."""
    with home.open() as at:
        latest = at.db.facts()["last_week"]
        stale = at.settings.portfolio.is_stale(pd.Timestamp(latest).date(), clock.now())
    return dg.AssetCheckResult(passed=not stale, severity=_WARN, metadata={"latest week": latest})


@dg.asset_check(
    asset="scaled_exogs",
    additional_deps=["ewma_covariance"],
    description="In the latest week nothing is filled, sits out or has a doubtful price.",
)
def covered(home: HomeResource) -> dg.AssetCheckResult:
    """Warns of gaps and doubtful prices."""
    with home.open() as at:
        with at.db.reading() as session:
            latest = pd.Timestamp(queries.extent(session, "scaled_exogs")["last"])
            gaps = queries.gaps(session, latest, latest).query("kind != 'short_rate'")
        doubts = notes.about_doubts(publications.doubts_about(at.db, latest))
    return dg.AssetCheckResult(
        passed=gaps.empty and not doubts,
        severity=_WARN,
        metadata={"gaps": describe.markdown(gaps), "doubts": "\n".join(doubts)},
    )


def _positive_definite(table: str) -> dg.AssetChecksDefinition:
    @dg.asset_check(
        asset=table,
        name="positive_definite",
        additional_deps=["scaled_exogs", "led_endos"],
        description="Every week's stored matrix is positive definite.",
    )
    def positive_definite(home: HomeResource) -> dg.AssetCheckResult:
        with home.open() as at:
            history = inputs.history(at.db, None, table)
        try:
            history.require_positive_definite("No week from then on can be fitted.")
        except DataError as error:
            return dg.AssetCheckResult(passed=False, description=str(error))
        return dg.AssetCheckResult(passed=True)

    return positive_definite


def converged(db: Database) -> dict[str, Any]:
    """The result of the `converged` check, which the step that makes the fits reports."""
    fits, failures = db.read("fits", method="sampled"), db.read("fit_failures")
    least_ess = fits[["ess_bulk", "ess_tail"]].min(axis=None)
    worst = {
        "largest R-hat": (fits["r_hat"].max(), fits["r_hat"].max() >= diagnostics.MAX_R_HAT),
        "smallest ESS": (least_ess, least_ess < diagnostics.MIN_ESS),
        "smallest E-BFMI": (fits["e_bfmi"].min(), fits["e_bfmi"].min() < diagnostics.MIN_E_BFMI),
        "largest share at the maximum tree depth": (
            fits["max_depth_share"].max(),
            fits["max_depth_share"].max() > diagnostics.MAX_DEEPEST_SHARE,
        ),
    }
    return {
        "check_name": CONVERGED.name,
        "asset_key": CONVERGED.asset_key,
        "passed": failures.empty and not any(fails for _, fails in worst.values()),
        "description": notes.about_failures(failures) if len(failures) else None,
        "metadata": {"fits": len(fits), "failed weeks": len(failures)}
        | {name: float(value) for name, (value, _) in worst.items() if pd.notna(value)},
    }


def outdated_weeks(home: Home) -> dict[str, Any]:
    """The result of the `up_to_date` check. A week that the data no longer has does not fail it."""
    fits = home.forecasts().fits()
    return {
        "passed": not (
            fits["outdated"] & ~fits["why_outdated"].isin([NO_SUCH_WEEK, REMOVED])
        ).any(),
        "severity": _WARN,
        "description": "\n".join(notes.about_outdated(fits)) or None,
        "metadata": {"out of date": describe.markdown(notes.outdated_weeks(fits))},
    }


@dg.asset_check(
    asset="forecasts",
    additional_deps=["scaled_exogs", "led_endos", *covariances.MAKERS, "research_forecasts"],
    description="Every stored week has the fingerprint that today's inputs and settings give.",
)
def up_to_date(home: HomeResource) -> dg.AssetCheckResult:
    """Says which weeks are out of date, and why."""
    with home.open() as at:
        return dg.AssetCheckResult(**outdated_weeks(at))


CHECKS = [
    fresh,
    covered,
    *map(_positive_definite, (covariances.EWMA, covariances.ROBUST)),
    up_to_date,
]
