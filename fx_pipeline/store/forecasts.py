"""The stored fits and forecasts, and which of them are up to date."""

import contextlib
import datetime as dt
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fx_pipeline import clock
from fx_pipeline.backtesting import runner
from fx_pipeline.backtesting.archive import Archive
from fx_pipeline.backtesting.planner import Planner
from fx_pipeline.digest import digest, file_digest
from fx_pipeline.errors import SettingsError
from fx_pipeline.evaluation import scores
from fx_pipeline.evaluation.holdout import Holdouts
from fx_pipeline.models import catalogue, covariances
from fx_pipeline.models.interface import Posterior
from fx_pipeline.settings import Settings
from fx_pipeline.settings.research import BUILT_IN_MODELS
from fx_pipeline.store import inputs, posteriors, publications, schema
from fx_pipeline.store.database import Database, stored_time
from fx_pipeline.user_code import running

_PLACE = ["model", "week"]


def _places(rows: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(rows[_PLACE])


class Forecasts(Archive):
    """A database's forecasts, judged against its stored inputs and the given settings.

    It reads each input table once, so make another after the inputs have changed.
    """

    def __init__(self, db: Database, settings: Settings) -> None:
        self.db, self.settings = db, settings
        self._inputs = inputs.Stored(db, settings)
        self.planner = Planner(self._inputs)

    @cached_property
    def input_stamp(self) -> str:
        """A quick checksum of all that the fingerprints are made from."""
        names = catalogue.with_baselines(BUILT_IN_MODELS, ["carry"])
        versions = [catalogue.build(name, self.settings).version for name in names]
        own = self.settings.model_dump_json(
            exclude={"base", "portfolio", "risk", "schedule", "compute", "data"}
        )
        sums = self.db.checksums("led_endos", "scaled_exogs", *covariances.TABLES)
        factors = (self._inputs.factors, self._inputs.edited_factors)
        return digest(versions, own, sums, factors, self._experiments_files())

    def _experiments_files(self) -> list[object]:
        """Changes with their code and their covariance files, none of which is run or parsed."""
        folder, found = self.settings.research.code_folder, list[object]()
        for own in self.settings.experiments.values():
            if not own.is_built_in:
                found.append(running.fingerprint(own.model, folder))
            elif file := own.options.get("covariance_file"):
                found.append(file_digest(Path(file)))
        return found

    @property
    def score_stamp(self) -> str:
        """Changes whenever the scores or the verdicts might."""
        sums = self.db.checksums("forecasts", "forecast_covariance")
        return digest(
            scores.VERSION, self.input_stamp, sums, self.holdouts.start, len(self.trials())
        )

    def is_scored(self) -> bool:
        """Whether the scores and verdicts are those of the forecasts as they now stand."""
        return bool(self.db.facts().get("scored") == self.score_stamp)

    def fits(self, **filters: Any) -> pd.DataFrame:
        """The `fits` table, with `outdated` and `why_outdated` as they are now."""
        rows = self.db.remembered("fits", partial(self.db.read, "fits"))
        for name, wanted in filters.items():
            rows = rows[rows[name].isin(wanted if pd.api.types.is_list_like(wanted) else [wanted])]
        rows = rows.reset_index(drop=True)
        if rows.empty or self.db.facts().get("flagged") == self.input_stamp:
            return rows
        why = pd.array(self.planner.why_outdated(rows), dtype="str")
        return rows.assign(outdated=pd.notna(why), why_outdated=why)

    def flag_outdated(self) -> None:
        """Store those two columns for readers who use SQL, with the settings that they rest on."""
        facts, stamp = self.db.facts(), self.input_stamp
        self.declare_holdout()
        if (facts.get("flagged"), facts.get("settings")) != (
            stamp,
            self.settings.recorded(defaults=False),
        ):
            fits = self.fits()
            with self.db.writing() as session:
                session.replace("fits", fits)
                session.remember(flagged=stamp, settings=self.settings.recorded(defaults=False))

    def current(self, *tables: str, **filters: Any) -> list[pd.DataFrame]:
        """Each table's rows, for the weeks whose forecasts are up to date."""
        fits = self.fits(**{name: filters[name] for name in _PLACE if name in filters})
        with self.db.reading() as session:
            frames = [session.read(table, **filters) for table in tables]
        if fits["outdated"].any():
            places = _places(fits[~fits["outdated"]])
            return [rows[_places(rows).isin(places)].reset_index(drop=True) for rows in frames]
        return frames

    def rows(self, table: str, **filters: Any) -> pd.DataFrame:
        """A table's rows, without whatever is out of date or any results that are held out."""
        if table in schema.FORECAST_TABLES:
            return self.current(table, **filters)[0]
        if table in schema.FINGERPRINTED_BY:
            rows = self.marked(table, outdated=False, **filters)
            return rows.drop(columns=["outdated", "forecast_fingerprint"], errors="ignore")
        return self.db.read(table, ordered=False, **filters)

    def book(self, model: str) -> pd.DataFrame:
        """A model's rows of `portfolio_returns` that are up to date and not held out."""
        return self.rows("portfolio_returns", model=model)

    def trials(self) -> Mapping[str, str]:
        """The model's name, by the `Planner.trial` of all that have ever made a forecast here."""
        rows = self.db.remembered("trials", partial(self.db.read, "configurations"))
        # A key from before format 4 is the first part of the key that its configuration now has.
        rows = rows[~rows["key"].isin([key.rpartition("-")[0] for key in rows["key"]])]
        return dict(zip(rows["key"], rows["model"], strict=True))

    @cached_property
    def holdouts(self) -> Holdouts:
        """The hold-outs on record, and any new one that the settings declare."""
        known, day = (
            Holdouts(self.db.remembered("holdouts", partial(self.db.read, "holdouts"))),
            self.settings.research.holdout_from,
        )
        return (
            known.declared(day, self.db.read("scores", ["week"])["week"], clock.now())
            if day
            else known
        )

    @property
    def _has_new_holdout(self) -> bool:
        return len(self.holdouts.rows) > len(self.db.read("holdouts"))

    def declare_holdout(self) -> None:
        """Record any new hold-out, and drop the verdicts, which may have seen its weeks."""
        if self._has_new_holdout:
            with self.db.writing() as session:
                session.replace("holdouts", self.holdouts.rows)
                session.remember(scored=None)
                for table in schema.VERDICT_TABLES:
                    session.delete(table)

    @contextlib.contextmanager
    def opening_holdout(self, now: dt.datetime) -> Iterator[None]:
        """Show the held-out weeks in a block. Unless that fails, they then stay open for good."""
        closed = self.holdouts
        self.__dict__["holdouts"] = opened = closed.opened(now)
        try:
            yield
        finally:
            self.__dict__["holdouts"] = closed
        if closed.start is not None:
            with self.db.writing() as session:
                session.replace("holdouts", opened.rows)
            self.__dict__["holdouts"] = opened

    @property
    def funded(self) -> bool:
        """Whether returns include carry."""
        return self._inputs.funded

    def doubts(self, week: pd.Timestamp) -> list[str]:
        """What is wrong with any price that holds the week back from publication."""
        return list(publications.doubts_about(self.db, week)["problem"])

    def is_restated(self, model: str, week: pd.Timestamp) -> bool:
        """Return whether `model`'s forecast at `week` differs from the one that it published."""
        published = self.db.read("publications", ["fingerprint"], model=model, week=week)
        if published.empty:
            return False
        if {*published["fingerprint"]} != {*self.fits(model=model, week=week)["fingerprint"]}:
            return True
        then, now = (
            self.db.read(table, ["currency", "mean", "sd"], model=model, week=week, horizon=1)
            .set_index("currency")
            .to_numpy()
            for table in ("published_forecasts", "forecasts")
        )
        return then.shape != now.shape or not np.allclose(then, now, rtol=1e-9, atol=1e-12)

    def posterior(
        self, model: str, week: pd.Timestamp | None = None
    ) -> tuple[Posterior, pd.Series]:
        """The draws behind a week's forecast, and its row of `fits`.

        The week defaults to the latest that is up to date.
        """
        fits = self.fits(model=self.settings.chosen([model]))
        chosen = ~fits["outdated"] if week is None else fits["week"] == week
        rows = fits[(fits["model"] == model) & chosen].dropna(subset="posterior_key")
        if rows.empty or not (found := posteriors.find(self.db, rows["posterior_key"].iloc[-1])):
            raise SettingsError(
                f"There is no such fit of {model}. Make it with `fx-pipeline forecast`."
            )
        return found, rows.iloc[-1]

    def marked(self, table: str, **filters: Any) -> pd.DataFrame:
        """A table's rows that are not held out. One made from forecasts gains `outdated`."""
        rows = self.unhidden(table, **filters)
        if table in schema.VERDICT_TABLES and self._has_new_holdout:
            return rows[:0]
        return self.holdouts.shown(rows) if table in schema.HELD_OUT else rows

    def unhidden(self, table: str, **filters: Any) -> pd.DataFrame:
        """As `marked`, but with the held-out weeks. Production needs them; no reader sees them."""
        flags = {k: filters.pop(k) for k in ("outdated", "why_outdated") if k in filters}
        rows = self.db.read(table, **filters)
        if table in schema.VERDICT_TABLES:
            rows["outdated"] = not self.is_scored()
        elif table == "posteriors":
            rows["outdated"] = ~self._is_of_todays_inputs(rows)
        elif owner := schema.FINGERPRINTED_BY.get(table):
            fits = self.fits()
            stale = self.db.remembered((owner, self.input_stamp), partial(self._stale, owner))
            rows["outdated"] = _places(rows).isin(stale) if len(stale) else False
            if owner in schema.UNDER_PORTFOLIO_SETTINGS:
                rows["outdated"] |= self.db.facts().get(f"{owner} settings") != self.settings.book
            if table == "fits":
                rows["why_outdated"] = rows[_PLACE].merge(fits, "left")["why_outdated"]
        for name, value in flags.items():
            if name not in rows:
                raise SettingsError(f"The table {table} has no column {name!r}.")
            rows = rows[rows[name].isin(np.atleast_1d(value))].reset_index(drop=True)
        return rows

    def _stale(self, owner: str) -> pd.MultiIndex:
        """The models and weeks in that table which no up-to-date forecast made."""
        fits = self.fits()
        if owner == "fits":
            return _places(fits[fits["outdated"]])
        made = self.db.read(
            owner, [*_PLACE, "forecast_fingerprint"], ordered=False
        ).drop_duplicates()
        valid = fits[~fits["outdated"]].rename(columns={"fingerprint": "forecast_fingerprint"})
        both = made.merge(valid[[*made]], "left", indicator=True)
        return _places(both[both["_merge"] == "left_only"])

    def _is_of_todays_inputs(self, fitted: pd.DataFrame) -> pd.Series:
        def key_now(model: str, week: pd.Timestamp) -> str | None:
            if model not in self.settings.all_models:
                return None
            plan = self.planner.plan(model)
            n = plan.history.place_of(week)
            return plan.posterior_key(n) if n < len(plan.history) else None

        return fitted["key"] == list(map(key_now, fitted["model"], fitted["week"], strict=True))

    def pending(
        self, wanted: Mapping[str, Collection[int]], exact: bool = False
    ) -> list[runner.Task]:
        """The work needed before each model's wanted weeks are all up to date."""
        fits, tasks = self.fits(), []
        whole = _places(fits).isin(_places(self.db.read("forecasts", _PLACE, ordered=False)))
        fits = fits[~fits["outdated"] & whole]
        for name, weeks in wanted.items():
            plan, own = self.planner.plan(name), fits[fits["model"] == name]
            afresh = exact and plan.model.program is not None
            done = own["week"][own["fit_week"] == own["week"] if afresh else ~own["exact"]]
            left = {*weeks} - {*plan.history.weeks.get_indexer(pd.DatetimeIndex(done))}
            tasks += runner.tasks(plan, left, afresh)
        return tasks

    def forget_failures(self, wanted: Mapping[str, Sequence[int]]) -> None:
        """Clear the failures of weeks that have been asked for again, and of removed models."""
        if failed := {*self.db.read("fit_failures", ["model"])["model"]}:
            with self.db.writing() as session:
                for name, weeks in wanted.items():
                    dates = self.planner.history.weeks[list(weeks)]
                    session.delete("fit_failures", model=name, week=dates)
                session.delete("fit_failures", model=[*failed - {*self.settings.known_names}])

    def save(self, finished: runner.Finished, now: dt.datetime) -> None:
        """Store a segment in one transaction. A week that failed keeps any forecast that it had."""
        plan, name = finished.task.plan, finished.task.plan.model.name
        place = {
            "model": [name, catalogue.zero_mean(name)],
            "week": plan.history.weeks[list(finished.done)],
        }
        tried = self._configuration(name) if finished.done and catalogue.is_model(name) else {}
        with self.db.writing() as session:
            if finished.new_posterior:
                posteriors.save(session, plan, finished.task.start, finished.new_posterior)
            for table in schema.FORECAST_TABLES if finished.done else ():
                session.replace(table, finished.rows.get(table, pd.DataFrame()), **place)
            session.insert("fit_failures", finished.failures)
            if tried and session.read("configurations", model=name, key=tried["key"]).empty:
                row = tried | {"first_tried": stored_time(now)}
                session.insert("configurations", pd.DataFrame([row]))

    def _configuration(self, model: str) -> dict[str, Any]:
        own = {"experiment": self.settings.recorded()["experiments"].get(model)}
        recorded = json.loads(self.planner.trial_settings(model)) | own
        return {"model": model, "key": self.planner.trial(model), "settings": json.dumps(recorded)}

    def drop_unused_posteriors(self) -> None:
        """Delete the fits that no stored forecast rests on and today's inputs would not give."""
        fitted = self.db.read("posteriors", [*_PLACE, "key"])
        unused = fitted[
            ~fitted["key"].isin(self.db.read("fits", ["posterior_key"])["posterior_key"])
        ]
        if len(stale := unused["key"][~self._is_of_todays_inputs(unused)]):
            with self.db.writing() as session:
                session.delete("posteriors", key=stale)
