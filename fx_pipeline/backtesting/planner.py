"""Gives each model, experiment and baseline its plan, and says which weeks are out of date."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Protocol

import numpy as np
import pandas as pd

from fx_pipeline.backtesting.plan import Plan, forecast_weeks
from fx_pipeline.digest import digest
from fx_pipeline.errors import CodeError, PipelineError, SettingsError, StoreError, unknown
from fx_pipeline.features import daily, selection
from fx_pipeline.features.history import CONSTANT, ENTRY_WEEKS, History
from fx_pipeline.features.selection import MAX_FACTORS
from fx_pipeline.models import catalogue, covariances
from fx_pipeline.models.interface import Model
from fx_pipeline.models.own import FunctionModel, StanModel, Unusable
from fx_pipeline.settings import Settings

NO_SUCH_WEEK = "the data no longer gives this forecast"
REMOVED = "the experiment is no longer in the settings"
CANNOT_RUN = "the experiment cannot run as it stands"


def _difference(
    stored: str, expected: str | None, has_code: bool, has_coded_factor: bool
) -> str | None:
    """What has changed between two fingerprints, in words, or None if nothing has."""
    if stored.count("-") != 2:
        return "it was made by release 0.1.0"
    if expected is None:
        return NO_SUCH_WEEK
    causes = (
        "the model's version",
        "the settings" + " or the code" * has_code,
        "the data" + " or a factor's code" * has_coded_factor,
    )
    parts = zip(causes, stored.split("-"), expected.split("-"), strict=True)
    changed = [cause for cause, then, now in parts if then != now]
    return f"{' and '.join(changed)} changed" if changed else None


def _first_values(history: History) -> str:
    """A digest that changes when a factor's file is rewritten, but not as it grows."""
    parts = []
    for exogs in np.moveaxis(history.exogs[:, :, np.array(history.factors) != CONSTANT], 2, 0):
        if len(own := exogs[exogs.any(axis=1)][:ENTRY_WEEKS]) == ENTRY_WEEKS:
            parts.append(own[own != 0].astype(np.float32).tobytes())
    return digest(*parts)


class Sources(Protocol):
    """The input tables, in memory or stored."""

    @property
    def settings(self) -> Settings:
        """The settings under which the tables are to be used."""

    @property
    def factors(self) -> Sequence[str]:
        """The factors of the built-in models and the baselines, the constant among them."""

    @property
    def factor_problems(self) -> Mapping[str, str]:
        """Why each factor that an experiment lists and `scaled_exogs` lacks is missing."""

    @property
    def edited_factors(self) -> Collection[str]:
        """The factors whose code has changed since their values were worked out."""

    @property
    def funded(self) -> bool:
        """Whether returns include carry."""

    @property
    def spot(self) -> pd.DataFrame:
        """`date, currency, value` of every spot price."""

    def history_with(self, covariance: str) -> History:
        """All the factors and currencies as arrays, with the covariance table of that name."""


class Planner:
    """Makes each model's plan, and each history, once."""

    def __init__(self, sources: Sources) -> None:
        self.settings, self._sources = sources.settings, sources
        self._history_with, self.plan = cache(sources.history_with), cache(self._plan)
        self._own_history = cache(
            lambda name: self._history_with(name).with_factors(sources.factors)
        )

    @property
    def history(self) -> History:
        """The inputs with the home's own factors and the EWMA covariance."""
        return self._own_history(covariances.EWMA)

    def factors_of(self, name: str) -> tuple[str, ...]:
        """A model's factors, the constant among them."""
        own = self.settings.experiment(name).factors
        return tuple(sorted({*(self._sources.factors if own is None else own), CONSTANT}))

    def narrowed(self, name: str, covariance: str = covariances.EWMA) -> History:
        """The history with a model's own factors and currencies."""
        own = self.settings.experiments.get(name)
        if own is None or own.factors is own.currencies is None:
            return self._own_history(covariance)
        whole, factors = self._history_with(covariance), self.factors_of(name)
        if lacking := sorted({*factors} - {*whole.factors}):
            problem = self._sources.factor_problems.get(lacking[0])
            raise CodeError(problem or f"The factor {lacking[0]!r} is not loaded. Run `load`.")
        if strays := sorted({*(own.currencies or ())} - {*whole.currencies}):
            raise SettingsError(unknown("currency", strays[0], whole.currencies))
        if len(factors) > MAX_FACTORS:
            raise SettingsError(f"{len(factors)} factors is over the limit of {MAX_FACTORS}.")
        currencies = np.isin(whole.currencies, own.currencies or whole.currencies)
        return whole.only(currencies, np.isin(whole.factors, factors))

    def _history_of(self, model: Model) -> History:
        chosen = ("covariance", "covariance_file")
        is_stored = model.covariance != covariances.GP or all(
            getattr(model.settings.gp, key) == getattr(self.settings.gp, key) for key in chosen
        )
        history = self.narrowed(model.name, model.covariance if is_stored else covariances.EWMA)
        if not is_stored:
            returns = pd.DataFrame(history.returns, history.weeks, [*history.currencies])
            history = replace(history, covariance=covariances.gp_matrices(returns, model.settings))
        if (
            isinstance(model, FunctionModel | StanModel)
            and self.settings.experiments[model.name].factors
        ):
            history = replace(history, waits_for_factors=False)  # Its code may look any up by name.
        if model.reads_days:
            prices = daily.log_prices(
                self._sources.spot, history.weeks, pd.Index(history.currencies)
            )
            history = replace(history, days=daily.changes(prices))
        if model.name in self.settings.experiments:
            forecast_weeks(history, self.settings)
        return history

    def _plan(self, name: str) -> Plan:
        try:
            model = catalogue.build(name, self.settings)
            return Plan(model, self._history_of(model))
        except PipelineError as error:
            if name not in self.settings.experiments or isinstance(error, StoreError):
                raise
            problem = type(error)(f"The experiment {name} cannot run. {error}")
            return Plan(Unusable(self.settings, name, problem), self.history)

    def trial(self, name: str) -> str:
        """Names a model's configuration. Each new one is another chance of a lucky result."""
        own, plan = self.settings.experiment(name), self.plan(name)
        factors = self.factors_of(name)
        parts: list[object] = [self.trial_settings(name), factors, self._sources.funded]
        code = [
            pair for pair in selection.code_stamp(self.settings) if pair[0] in factors and pair[1]
        ]
        if code or own.currencies or plan.model.code:
            parts += [code, sorted(own.currencies or ()), Model.identity(plan.model)]
        return f"{digest(*parts)}-{_first_values(plan.history)}"

    def trial_settings(self, name: str) -> str:
        """As JSON, the settings that tell one configuration of a model from another."""
        own = self.settings.experiment(name)
        parts: dict[str, Any] = {"fitting": {"window"}, "data": {"currencies", "files"}}
        parts |= {str(own.model): True} if own.is_built_in else {}
        return self.settings.of(name).model_dump_json(include={"features": True, **parts})

    def with_baselines(self, names: Iterable[str]) -> list[str]:
        """The models, and the baselines that they are judged by."""
        has_carry = self._history_with(covariances.DAILY).extras["carry"].any()
        return catalogue.with_baselines(names, self.history.factors, bool(has_carry))

    def wanted(self, weeks: Mapping[str, Collection[int]]) -> dict[str, list[int]]:
        """For each model the weeks that it can forecast, and for the baselines all the weeks."""
        everything = sorted({n for own in weeks.values() for n in own})
        wanted = dict.fromkeys(self.with_baselines(weeks), everything)
        for name in filter(catalogue.is_model, weeks):
            possible = self.plan(name).history.forecast_weeks(self.settings.features.train_weeks)
            wanted[name] = sorted({*weeks[name]} & {*possible})
        return wanted

    def why_outdated(self, fits: pd.DataFrame) -> list[str | None]:
        """For each stored `model, week, fingerprint`, why it is out of date; None if it is not."""
        sources = [catalogue.source_of(name) for name in fits["model"]]
        expected: dict[tuple[str, pd.Timestamp], str] = {}
        for name in {*sources} & {*self.with_baselines(self.settings.all_models)}:
            plan = self.plan(name)
            usable = plan.history.forecast_weeks(self.settings.features.train_weeks)
            dates = plan.history.weeks[usable]
            expected |= {(name, w): plan.fingerprint(n) for n, w in zip(usable, dates, strict=True)}
        rows = zip(sources, fits["week"], fits["fingerprint"], strict=True)
        coded = {name for name, own in self.settings.experiments.items() if not own.is_built_in}
        whole = dict.fromkeys({*sources} - {*self.settings.known_names}, REMOVED)
        edited, with_code = {*self._sources.edited_factors}, set[str]()
        for name in {name for name, _ in expected}:
            factors = {*self.plan(name).history.factors}
            whole |= {name: "a factor's code changed"} if factors & edited else {}
            with_code |= {name} if factors & {*self.settings.factors} else set()
        whole |= {
            name: CANNOT_RUN for name, _ in expected if isinstance(self.plan(name).model, Unusable)
        }
        return [
            whole.get(name)
            or _difference(stored, expected.get((name, week)), name in coded, name in with_code)
            for name, week, stored in rows
        ]
