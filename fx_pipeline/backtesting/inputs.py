"""The input tables in memory, made by the same functions as the assets of those names."""

import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from fx_pipeline import observations as obs
from fx_pipeline.errors import PipelineError, SettingsError
from fx_pipeline.evaluation.holdout import Holdouts
from fx_pipeline.features import coded, selection, tables
from fx_pipeline.features.history import CONSTANT, History
from fx_pipeline.features.raw import Market, long
from fx_pipeline.models import covariances
from fx_pipeline.settings import Settings


@dataclass
class Lab:
    """What a home's database would remember of research, for backtests in memory.

    Attributes:
        trials: each configuration that has made a forecast, with its model's name.
        variants: for each of those, the log scores by week that each different backtest gave.
        baselines: the last backtest's results for them, which the next of the same weeks shares.
    """

    trials: dict[str, str] = field(default_factory=dict)
    holdouts: Holdouts = field(default_factory=Holdouts.none)
    variants: dict[str, list[pd.Series]] = field(default_factory=dict)
    baselines: dict[object, Any] = field(default_factory=dict)

    def count(self, trial: str, model: str, scores: pd.Series) -> None:
        """Note a backtest. If the same code now scores a week otherwise, it is another trial.

        That is so when a value that a function reads has been changed, as in a notebook.
        """
        known = self.variants.setdefault(trial, [])
        if all(scores.sub(other).abs().max() > 1e-9 for other in known):
            self.trials[f"{trial} {len(known)}" if known else trial] = model
            known.append(scores)


@dataclass(frozen=True, eq=False, repr=False)
class Inputs:
    """Each table is worked out when it is first asked for.

    Attributes:
        first_factors: the factors that the data held when its home was made, if it has one.
        first_funded: whether returns could be funded at that time.
        lab: what backtests of these inputs have left behind.
    """

    market: Market
    settings: Settings
    first_factors: tuple[str, ...] | None = None
    first_funded: bool | None = None
    lab: Lab = field(default_factory=Lab, init=False)
    _covariances: dict[str, covariances.Tables] = field(default_factory=dict, init=False)
    _histories: dict[str, History] = field(default_factory=dict, init=False)

    @property
    def edited_factors(self) -> tuple[str, ...]:
        """None, since these inputs keep the values that they first worked out."""
        return ()

    @cached_property
    def funded(self) -> bool:
        """Whether returns include carry."""
        choices = (self.settings.data.funded, self.first_funded, self.market.can_be_funded)
        return next(choice for choice in choices if choice is not None)

    def under(self, settings: Settings) -> Inputs:
        """With other models and experiments. All that does not depend on those is shared."""
        if selection.listed_factors(settings) != selection.listed_factors(self.settings):
            other = replace(self, settings=settings)
            other._covariances.update(self._covariances)
            object.__setattr__(other, "lab", self.lab)
            return other
        other = copy.copy(self)
        object.__setattr__(other, "settings", settings)
        return other

    @cached_property
    def _data_factors(self) -> pd.DataFrame:
        return self.market.factors()

    @cached_property
    def held_factors(self) -> tuple[str, ...]:
        """The data's factors that have any values."""
        return tuple(sorted(self._data_factors["factor"].unique()))

    @cached_property
    def coded_factors(self) -> tuple[list[pd.DataFrame], dict[str, str]]:
        """The rows of each listed factor that is code, or else its problem.

        A problem is raised if the factor is one of the home's own.
        """
        parts, problems = [], {}
        if codes := selection.coded_factors(self.settings, self.held_factors):
            frames = coded.MarketFrames.of(self.market, *self._returns, self._data_factors)
        for name, code in codes.items():
            try:
                if name in (*self.held_factors, CONSTANT):
                    raise SettingsError(f"factors.{name}: the data has that factor. Rename yours.")
                rows = long(coded.compute_factor(name, code, frames, self.settings))
                parts.append(rows.assign(factor=name, basis="code")[[*self._data_factors]])
            except PipelineError as error:
                if name in (self.settings.data.factors or ()):
                    raise
                problems[name] = str(error)
        return parts, problems

    @cached_property
    def raw_factors(self) -> pd.DataFrame:
        """Every factor that the data gives, used or not, and those that are code."""
        parts = self.coded_factors[0]
        return obs.stack([self._data_factors, *parts]) if parts else self._data_factors

    @cached_property
    def usual_factors(self) -> tuple[str, ...]:
        """The factors to use by default: the home's first ones, and those in mapped files."""
        first = self.held_factors if self.first_factors is None else self.first_factors
        mapped = self.market.factors_from([file.path for file in self.settings.data.files])
        return tuple(sorted({*first, *mapped}))

    @cached_property
    def factors(self) -> tuple[str, ...]:
        """The home's own factors, the constant among them."""
        return selection.chosen_factors(self.held_factors, self.usual_factors, self.settings)

    @cached_property
    def _returns(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        return self.market.returns(self.settings.features, self.funded)

    @property
    def raw_returns(self) -> pd.DataFrame:
        """Each week's return."""
        return self._returns[0]

    @property
    def availability(self) -> pd.DataFrame:
        """What each currency lacks in each week, if anything."""
        return self._returns[1]

    @cached_property
    def _exogs(self) -> tuple[pd.DataFrame, dict[str, str]]:
        return selection.scaled_exogs(
            self.raw_factors, self.availability, self.factors, self.settings, self.coded_factors[1]
        )

    @property
    def scaled_exogs(self) -> pd.DataFrame:
        """The regressors of all the models."""
        return self._exogs[0]

    @property
    def factor_problems(self) -> dict[str, str]:
        """Why each factor that an experiment lists and `scaled_exogs` lacks is missing."""
        return self._exogs[1]

    @property
    def spot(self) -> pd.DataFrame:
        """`date, currency, value` of every spot price."""
        return self.market.spot

    @property
    def led_endos(self) -> pd.DataFrame:
        """Each week's outcome."""
        return tables.led_endos(self.raw_returns)

    @cached_property
    def returns(self) -> covariances.Returns:
        """What the covariances are made from."""
        spot = None if self.market.gives_returns else self.market.spot
        return covariances.Returns(self.raw_returns, self.availability, spot)

    @property
    def ewma_covariance(self) -> pd.DataFrame:
        """The exponentially weighted covariance known at each week."""
        return self.table(covariances.EWMA)

    def _made(self, covariance: str) -> covariances.Tables:
        if covariance not in self._covariances:
            self._covariances[covariance] = covariances.MAKERS[covariance](
                self.returns, self.settings
            )
        return self._covariances[covariance]

    def table(self, name: str) -> pd.DataFrame:
        """Any input table, by the name that it has in a home."""
        if name in covariances.WITH_ROBUST:
            return self._made(covariances.ROBUST)[name]
        if name in covariances.MAKERS:
            return self._made(name)[name]
        return self.market.observations if name == "market_data" else getattr(self, name)

    def history_with(self, covariance: str) -> History:
        """The inputs as arrays, with the covariance table of that name."""
        if covariance not in self._histories:
            extras = [self.table(name) for name in covariances.BY_CURRENCY.get(covariance, ())]
            self._histories[covariance] = tables.history(
                self.led_endos,
                self.scaled_exogs,
                self.table(covariance),
                self.settings.fitting.window,
                extras,
            )
        return self._histories[covariance]

    @cached_property
    def history(self) -> History:
        """With the home's own factors, and the EWMA covariance, which must be positive definite."""
        history = self.history_with(covariances.EWMA).with_factors(self.factors)
        history.require_positive_definite("Leave a pegged currency out of data.currencies.")
        return history
