"""Users' own models: a function from history to a `Distribution`, or a Stan program."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fx_pipeline.arrays import Floats
from fx_pipeline.errors import CodeError, PipelineError, SettingsError
from fx_pipeline.features.history import History
from fx_pipeline.models.bayesian import BayesianModel, Draws, thinned
from fx_pipeline.models.distribution import Distribution
from fx_pipeline.models.interface import Model, Posterior, Tracker
from fx_pipeline.models.mixture import Mixture
from fx_pipeline.models.supplied import Supplied
from fx_pipeline.sampling.chains import Target
from fx_pipeline.settings import MAX_HORIZON, Settings

FORECAST_DRAWS = 100
"""How many of a fit's draws go into a forecast, each of which may be a stored component."""


@dataclass(frozen=True, eq=False)
class Past:
    """All that was known at a Friday's close, for the currencies that are to be forecast.

    Every frame is a copy, so nothing later can be reached through it.

    Attributes:
        returns: Fridays x currencies, of log returns against USD; NaN where missing.
        daily_returns: weekdays x currencies, of log changes in spot; NaN without a new price. It is
            empty if the data has no prices.
        exogs: Fridays x (factor, currency), the scaled factors. `exogs["carry"]` is like `returns`.
        covariance: the exponentially weighted covariance of the weekly returns.
    """

    week: pd.Timestamp
    returns: pd.DataFrame
    daily_returns: pd.DataFrame
    exogs: pd.DataFrame
    covariance: pd.DataFrame

    @classmethod
    def of(cls, history: History) -> Past:
        """From a history that has been cut at the week."""
        on, fridays = np.flatnonzero(history.active[-1]), history.weeks.to_numpy().copy()
        names = pd.Index([history.currencies[c] for c in on], "str", name="currency")
        weeks, factors = pd.DatetimeIndex(fridays, name="week"), len(history.factors)
        assert history.days is not None
        days = (fridays[:, None] + np.arange(-4, 1) * np.timedelta64(1, "D")).ravel()
        changes = history.days.reshape(len(days), -1)
        priced = ~np.isnan(changes).all(axis=1)
        columns = pd.MultiIndex(
            [pd.Index(history.factors, "str"), names],
            np.divmod(np.arange(factors * len(on)), len(on)),
            names=["factor", "currency"],
            verify_integrity=False,
        )
        frame = partial(pd.DataFrame, copy=False)  # Each `take` has made a copy.
        return cls(
            week=weeks[-1],
            returns=frame(history.returns.take(on, 1), weeks, names),
            daily_returns=frame(changes[priced].take(on, 1), pd.DatetimeIndex(days[priced]), names),
            exogs=frame(history.exogs.mT.take(on, 2).reshape(len(weeks), -1), weeks, columns),
            covariance=frame(history.covariance[-1].take(on, 0).take(on, 1), names, names),
        )


def _checked(found: object, names: tuple[str, ...]) -> Mixture:
    """The forecast of just these currencies against USD, in their order."""
    if not isinstance(found, Distribution):
        raise CodeError(f"It gave a {type(found).__name__}. Return an fx.Distribution.")
    if found.horizon != 1:
        raise CodeError(f"It gave a forecast of {found.horizon} weeks. Return next week's.")
    mixture = found.against("USD").mixture
    if lacking := [name for name in names if name not in mixture.currencies]:
        raise CodeError(
            f"Its forecast has no {', '.join(lacking)}. Forecast every column of history.returns, "
            "or list the experiment's `currencies`."
        )
    if mixture.currencies != names:
        mixture = mixture.sums(np.equal.outer(names, mixture.currencies).astype(float))
    return replace(mixture, currencies=names)


class _Caller(Tracker):
    """Asks the user's code for each week's forecast."""

    weeks_ahead, reweights = MAX_HORIZON, False

    def __init__(self, history: History, forecast: Callable[[Past], object]) -> None:
        super().__init__(history)
        self._forecast = forecast

    def _learn(self, latest: History) -> Floats:
        return np.zeros(1)

    def next_week(self) -> Supplied:
        """What the code gives, once it has been checked."""
        if not isinstance(self._next, Supplied):
            past = Past.of(self.history)
            names = (*past.returns.columns,)
            self._next = Supplied(_checked(self._forecast(past), names))
        return self._next

    def predict(self, exogs: Floats) -> Supplied:
        """There is no way to hand the code other exogs."""
        raise SettingsError("A scenario needs a model with betas, such as robust or gp.")


class FunctionModel(Model):
    """A function that is called afresh for each week."""

    version, reads_days = 1, True

    def __init__(self, settings: Settings, name: str, function: Callable[..., object]) -> None:
        super().__init__(settings, name)
        self._function = function

    def fit(self, history: History, seed: Sequence[int], cores: int) -> Posterior:
        """The function does any fitting itself."""
        return Posterior("function", history.factors)

    def track(self, posterior: Posterior, history: History) -> Tracker:
        """Stand at the history's last week, ready to advance."""
        return _Caller(history, partial(self._function, **self.options))


class StanModel(BayesianModel):
    """Subclass this for a Stan program of your own, and write `data` and `forecast`.

    It is sampled as `gp` and `robust` are, to the same tests of convergence. Between fits its draws
    are held, while the history that `forecast` is handed moves on.

    Attributes:
        program: the Stan file, relative to the subclass's module.
        refit_weeks: how often to sample.
        options: the experiment's other keys.
    """

    version, reads_days, refit_weeks = 1, True, 26

    def __init__(self, settings: Settings, name: str) -> None:
        super().__init__(settings, name)
        self.fit_spacing = ((np.inf, self.refit_weeks),)

    @abstractmethod
    def data(self, history: Past) -> Mapping[str, Any]:
        """The program's data block."""

    @abstractmethod
    def forecast(self, draws: Draws, history: Past) -> Distribution:
        """Next week's returns, from up to 100 draws of each parameter, each (draws, ...)."""

    def target(self, history: History) -> Target:
        """What Stan needs to sample the posterior."""
        return Target(self.program, self.data(Past.of(history)))

    def sample(
        self, target: Target, history: History, seed: Sequence[int], cores: int
    ) -> Posterior:
        """Run the chains. The parameters' axes are numbered, since they need not be factors."""
        return replace(super().sample(target, history, seed, cores), factors=())

    def track(self, posterior: Posterior, history: History) -> Tracker:
        """Stand at the history's last week, where the posterior was fitted, ready to advance."""
        return _Caller(history, partial(self.forecast, thinned(posterior, FORECAST_DRAWS).draws))


class Unusable(Model):
    """Stands in for an experiment that cannot be set up, so that it holds no other back."""

    version = 0

    def __init__(self, settings: Settings, name: str, problem: PipelineError) -> None:
        super().__init__(settings, name)
        self.problem = problem

    def require_usable(self, history: History, until: int) -> None:
        """Raise the error that kept the experiment from being set up."""
        raise self.problem

    def fit(self, history: History, seed: Sequence[int], cores: int) -> Posterior:
        """Raise the error that kept the experiment from being set up."""
        raise self.problem

    def track(self, posterior: Posterior, history: History) -> Tracker:
        """Raise the error that kept the experiment from being set up."""
        raise self.problem
