"""Each fit's draws, stored and fetched by the key of what was fitted."""

import json
from dataclasses import asdict

import pandas as pd

from fx_pipeline import blobs
from fx_pipeline.backtesting.plan import Plan
from fx_pipeline.models.interface import Posterior
from fx_pipeline.sampling.diagnostics import Diagnostics
from fx_pipeline.store.database import Database, Session


def save(session: Session, plan: Plan, n: int, posterior: Posterior) -> None:
    """Keep the fit at week `n`."""
    details = {
        "method": posterior.method,
        "factors": posterior.factors,
        "diagnostics": asdict(posterior.diagnostics) if posterior.diagnostics else None,
        "seconds": posterior.seconds,
    }
    row = {
        "model": plan.model.name,
        "week": plan.history.weeks[n],
        "key": plan.posterior_key(n),
        "details": json.dumps(details),
        "draws": blobs.pack(posterior.draws),
    }
    session.replace("posteriors", pd.DataFrame([row]), key=row["key"])


def find(db: Database, key: str) -> Posterior | None:
    """The fit with that key, if it is stored."""
    rows = db.read("posteriors", key=key)
    if rows.empty:
        return None
    details = json.loads(rows["details"][0])
    diagnostics = details["diagnostics"] and Diagnostics(**details["diagnostics"])
    draws = blobs.unpack(rows["draws"][0])
    return Posterior(
        details["method"], tuple(details["factors"]), draws, diagnostics, details["seconds"]
    )
