"""The risk of the standing book."""

from typing import Any

import dagster as dg

from fx_pipeline import clock
from fx_pipeline.defs import describe, runs
from fx_pipeline.defs.resources import HomeResource
from fx_pipeline.digest import digest
from fx_pipeline.home import alerts, standing
from fx_pipeline.home.folder import Home
from fx_pipeline.report import text
from fx_pipeline.risk.analysis import Risk

_PUBLISHED, _SENT = "book_risk published", "book_risk sent"


def _publish(home: Home, found: Risk, run_id: str) -> None:
    """Add the risk to the record and post it to the webhook, unless these very figures were."""
    lines = standing.in_words(rows := standing.latest(home))
    if home.db.facts().get(_PUBLISHED) != digest(lines):
        with home.db.writing() as session:
            now = clock.now().replace(tzinfo=None)
            session.insert("published_book_risk", rows.assign(published_at=now))
            session.remember(**{_PUBLISHED: digest(lines)})
    if home.settings.schedule.send_forecasts and home.db.facts().get(_SENT) != digest(lines):
        body = {
            "text": "\n".join(["fx-pipeline:", *lines, *found.record_in_words(), *found.notes]),
            "job": runs.PRODUCTION_JOB,
            "run_id": run_id,
            "as_of": f"{found.as_of:%Y-%m-%d}",
            "base": found.base,
            "risk": text.records(found.risk),
            "contributions": text.records(found.contributions),
        }
        home.db.release()
        alerts.send(home, body)
        with home.db.writing() as session:
            session.remember(**{_SENT: digest(lines)})


@dg.asset(
    deps=["forecasts", "raw_returns", "market_data", "robust_covariance"],
    **describe.declared("book_risk", "production"),
)
def book_risk(context: dg.AssetExecutionContext, home: HomeResource) -> dg.MaterializeResult:
    """Values `risk.holdings` at the latest prices, and stores its risk under their date.

    A fault in that file fails the production run at its end, so that it holds nothing else back.
    """
    with home.open() as at:
        found, problems = standing.assess(at, clock.now())
        if found or problems != at.db.facts().get(standing.PROBLEMS, []):
            with at.db.writing() as session:
                session.remember(**{standing.PROBLEMS: problems})
                if found:
                    day, about = {"as_of": found.as_of}, {"model": found.model, "base": found.base}
                    session.replace("book_risk", found.risk.assign(**day, **about), **day)
                    session.remember(**{standing.NOTES: [*found.record_in_words(), *found.notes]})
                    session.replace("book_record", found.record)
                    session.replace("book_contributions", found.contributions.assign(**day), **day)
        if found is None:
            said = "".join(problems) or "No book is named. Set `holdings` under [risk]."
            context.log.info(said)
            return dg.MaterializeResult(metadata={"notes": said})
        if runs.is_production(context, at):
            _publish(at, found, context.run.run_id)
        shown: dict[str, Any] = {
            f"risk in {found.base}": describe.markdown(text.risk(found.risk)),
            "notes": "\n".join([*found.record_in_words(), *found.notes]),
        }
        return dg.MaterializeResult(metadata=describe.extent(at.db, "book_risk") | shown)
