"""The model interface: fit; advance by a week and give its density; predict."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fx_pipeline.arrays import Floats
from fx_pipeline.errors import SettingsError
from fx_pipeline.features.history import History
from fx_pipeline.models import covariances
from fx_pipeline.models.outlook import Outlook
from fx_pipeline.models.prediction import Prediction
from fx_pipeline.models.supplied import Supplied
from fx_pipeline.sampling.diagnostics import CHAINS, Diagnostics, scalars
from fx_pipeline.sampling.programs import Source
from fx_pipeline.settings import Settings
from fx_pipeline.user_code.arguments import find_unresolved_variables
from fx_pipeline.user_code.isolation import DEFAULT_TIMEOUT

Forecast = Prediction | Outlook | Supplied
"""What a tracker expects of the coming weeks."""


@dataclass(frozen=True, eq=False)
class Posterior:
    """What a fit learnt. Only its model knows what the draws mean.

    Attributes:
        method: `sampled`, `mode`, or `filter` or `function` for a model with nothing to fit.
        draws: arrays of (draws, ...), chain after chain; any further axis is over factors, if
            there are any.
    """

    method: str
    factors: tuple[str, ...]
    draws: Mapping[str, Floats] = field(default_factory=dict)
    diagnostics: Diagnostics | None = None
    seconds: float = 0.0

    def __len__(self) -> int:
        return max(map(len, self.draws.values()), default=1)

    @property
    def chains(self) -> int:
        """How many chains the draws come from."""
        return CHAINS if self.diagnostics else 1

    @property
    def shortfall(self) -> str:
        """Why the fit must not be used, or nothing."""
        return self.diagnostics.shortfall if self.diagnostics else ""

    def parameters(self) -> dict[str, Floats]:
        """Each scalar's draws, under a name such as `alpha[carry]`."""

        def label(i: int) -> str:
            return self.factors[i] if self.factors else str(i + 1)

        return {
            f"{name}[{','.join(map(label, index))}]" if index else name: values
            for (name, index), values in scalars(self.draws).items()
        }


class Tracker(ABC):
    """A posterior's draws, moving on from the week of their fit. It is told one week at a time."""

    weeks_ahead = 1
    """How far `next_week` sees. One that is cheap to take further sees a quarter."""
    reweights = True
    """Whether `advance` tells the draws apart. If not, they are held until the next fit."""

    def __init__(self, history: History) -> None:
        self.history = history
        self._next: Forecast | None = None

    @property
    def week(self) -> int:
        """The week at which it stands, which is its history's last."""
        return len(self.history) - 1

    @abstractmethod
    def _learn(self, latest: History) -> Floats:
        """Take in the last week of a history of two, and give each draw's log density of it.

        That may be less a constant. The tracker still stands at the first of the two weeks.
        """

    @abstractmethod
    def predict(self, exogs: Floats) -> Forecast:
        """The coming weeks, given scaled exogs of (weeks, active currencies, factors)."""

    def next_week(self) -> Forecast:
        """The coming week, given the exogs that the history holds."""
        self._next = self._next or self.predict(self.held_exogs(self.weeks_ahead))
        return self._next

    def held_exogs(self, horizon: int) -> Floats:
        """This week's exogs, repeated."""
        now = self.history.exogs[self.week][self.history.active[self.week]]
        return np.repeat(now[None], horizon, axis=0)

    def advance(self, history: History) -> Floats:
        """Move on to a history a week longer, and give each draw's log density of that week."""
        densities = self._learn(history.last(2))
        self.history, self._next = history, None
        return densities

    def _active_block(self, covariance: Floats) -> Floats:
        active = self.history.active[self.week]
        return covariance[np.ix_(active, active)]


class Model(ABC):
    """A forecaster. It is never handed anything from after the week that it stands at."""

    version: int
    """Raise it whenever the same inputs would give other numbers. A golden test insists."""
    program: str | Source | None = None
    """The Stan program that it samples, if any."""
    fit_spacing: tuple[tuple[float, int], ...] = ((104, 26), (np.inf, 52))
    """Below so many training weeks, sample every so many: a week moves a long history less."""

    max_error = 0.002
    """The Monte Carlo error, in sds, past which weights must keep half the draws or be refitted."""
    reads_days = False
    """Whether its history has the daily returns."""
    code = ""
    """For a user's model, a digest of its code."""

    def __init__(self, settings: Settings, name: str) -> None:
        self.settings, self.name, self.options = settings, name, dict[str, Any]()

    @property
    def samples(self) -> bool:
        """Whether a fit runs Stan."""
        return False

    def identity(self) -> str:
        """Every setting that its answers depend on, besides those that shape the history."""
        if not self.code:
            return ""
        return f"{self.code} {sorted(self.settings.experiment(self.name).options.items())}"

    def get_timeout(self, history: History) -> float:
        """Return the seconds allowed for a fit, or one call of user code, at the last week."""
        training_weeks = len(history) - history.start(len(history) - 1)
        return self.settings.compute.fit_seconds or DEFAULT_TIMEOUT + training_weeks

    @property
    def covariance(self) -> str:
        """The table that gives its history's covariance."""
        return covariances.EWMA

    def require_usable(self, history: History, until: int) -> None:
        """Refuse a history whose covariance is missing or cannot be inverted, by that week."""
        for name in find_unresolved_variables(self.options):
            raise SettingsError(f"experiments.{self.name} needs the environment variable {name}.")
        file = self.settings.gp.covariance_file if self.covariance == covariances.GP else None
        history.require_positive_definite(
            f"Correct {file}, or change gp.covariance."
            if file
            else f"Look in {self.covariance}, and leave a pegged currency out of data.currencies.",
            until,
        )

    @abstractmethod
    def fit(self, history: History, seed: Sequence[int], cores: int) -> Posterior:
        """Fit at the history's last week."""

    @abstractmethod
    def track(self, posterior: Posterior, history: History) -> Tracker:
        """Stand at the history's last week, where the posterior was fitted, ready to advance."""

    def beta_paths(self, posterior: Posterior, history: History) -> tuple[Floats, Floats] | None:
        """In hindsight, the mean and sd of the betas, each (training weeks, factors)."""
        return None
