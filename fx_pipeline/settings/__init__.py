"""Typed, frozen settings."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self, get_args

from pydantic import Field, ValidationError, model_validator

from fx_pipeline.errors import SettingsError, unknown
from fx_pipeline.settings.base import MAX_HORIZON, Currency, Section
from fx_pipeline.settings.data import Data, Features
from fx_pipeline.settings.models import Fitting, Gp, Robust
from fx_pipeline.settings.operations import Compute, Portfolio, Risk, Schedule
from fx_pipeline.settings.research import (
    BASELINE_NAMES,
    BUILT_IN_MODELS,
    NAME,
    ZERO_MEAN,
    Experiment,
    Factor,
    Research,
)

_FORM = re.compile(r"constrained-\w+|.+\[.*\]")
"""How pydantic names each of the types that a key may have, in the place of a fault."""


class Settings(Section):
    """Settings that belong to no table. Put them at the top of the file."""

    PRIVATE: ClassVar[dict[str, Any]] = {"schedule": True, "compute": True, "data": {"mirrors"}}
    """What is never stored or reported: it shapes no result, and an address may hold a secret."""

    models: tuple[str, ...] = Field(default=(*BUILT_IN_MODELS,), min_length=1)
    """The models to backtest. The first is the production model. Any experiment may be one,
    and by default all follow these two."""
    base: Currency = "USD"
    """The currency of the book: of positions, limits, costs, P&L, risk and the report. Tables of
    returns and forecasts stay against USD."""
    horizon: int = Field(default=1, ge=1, le=MAX_HORIZON)
    """Weeks ahead to forecast, with the exogs held at their last values."""
    seed: int = Field(default=1, ge=0)
    """Seeds every fit and simulation."""
    recent_weeks: int = Field(default=104, ge=0)
    """How many weeks of backtest `run` keeps up to date."""
    data: Data = Data()
    features: Features = Features()
    gp: Gp = Gp()
    robust: Robust = Robust()
    factors: dict[str, Factor] = {}
    experiments: dict[str, Experiment] = {}
    research: Research = Research()
    fitting: Fitting = Fitting()
    portfolio: Portfolio = Portfolio()
    risk: Risk = Risk()
    schedule: Schedule = Schedule()
    compute: Compute = Compute()

    @model_validator(mode="before")
    @classmethod
    def _runs_experiments_by_default(cls, values: Any) -> Any:
        named = values.get("experiments") if isinstance(values, Mapping) else None
        if named and isinstance(named, Mapping):
            return {"models": [*BUILT_IN_MODELS, *named], **values}
        return values

    @model_validator(mode="after")
    def _names_are_usable(self) -> Self:
        for name in self.experiments:
            if name in (*BUILT_IN_MODELS, *BASELINE_NAMES) or name.endswith(ZERO_MEAN):
                raise ValueError(f"experiments.{name}: a built-in model or baseline has that name")
            if not re.fullmatch(NAME, name):
                raise ValueError(
                    f"experiments: name {name!r} with up to 40 letters, digits or _.+-"
                )
            self.of(name)
        if strays := [name for name in self.models if name not in self.all_models]:
            raise ValueError(f"models: {unknown('model', strays[0], self.all_models)}")
        return self

    @property
    def all_models(self) -> tuple[str, ...]:
        """The built-in models and the experiments."""
        return (*BUILT_IN_MODELS, *self.experiments)

    @property
    def known_names(self) -> tuple[str, ...]:
        """The names of the models, the experiments and the baselines."""
        return (*self.all_models, *BASELINE_NAMES)

    def chosen(self, names: Iterable[str]) -> list[str]:
        """These models' names, checked, or else `models`."""
        chosen = list(dict.fromkeys(names)) or list(dict.fromkeys(self.models))
        if strays := [name for name in chosen if name not in self.all_models]:
            raise SettingsError(unknown("model", strays[0], self.all_models))
        return chosen

    def experiment(self, name: str) -> Experiment:
        """What a model's name stands for. A built-in one is an experiment that changes nothing."""
        return self.experiments.get(name) or Experiment(model=self.chosen([name])[0])

    def of(self, name: str) -> Settings:
        """As a model sees them: with its experiment's keys in the built-in model's section."""
        own = self.experiments.get(name)
        if own is None or not (own.is_built_in and own.options):
            return self
        section = getattr(self, str(own.model))
        try:
            changed = section.model_validate(section.model_dump() | own.options)
        except ValidationError as error:
            faults = "; ".join(_faults(error, type(section), Experiment.model_fields))
            raise ValueError(f"experiments.{name}.{faults}") from None
        return self.model_copy(update={str(own.model): changed})

    def recorded(self, *, defaults: bool = True) -> dict[str, Any]:
        """The settings as plain values, without the private ones and, if asked, the defaults."""
        return self.model_dump(mode="json", exclude=self.PRIVATE, exclude_defaults=not defaults)

    @property
    def book(self) -> dict[str, Any]:
        """As plain values, all the settings that positions and their P&L depend on."""
        return self.portfolio.model_dump(mode="json") | {"base": self.base}


def section_in(annotation: Any) -> type[Section] | None:
    """The group of settings that a field holds, alone or as a list."""
    found = [t for t in (annotation, *get_args(annotation)) if isinstance(t, type)]
    return next((t for t in found if issubclass(t, Section)), None)


def _unknown(location: tuple[int | str, ...], section: type[Section], more: Iterable[str]) -> str:
    for key in location[:-1]:
        if key in section.model_fields:
            section = section_in(section.model_fields[str(key)].annotation) or section
    names = [*section.model_fields, *more]
    close = difflib.get_close_matches(str(location[-1]), names, 1)
    hint = f"Did you mean {close[0]}?" if close else f"Known here: {', '.join(names)}."
    return f"unknown setting. {hint}"


def _has_right_form(fault: Mapping[str, Any]) -> bool:
    """Whether a value is of one of the types that its key may have, and wrong in another way."""
    is_form = any(_FORM.fullmatch(str(part)) for part in fault["loc"])
    return is_form and not fault["type"].endswith("_type")


def _faults(error: ValidationError, section: type[Section], more: Iterable[str] = ()) -> list[str]:
    """Each bad key, and what is wrong with it. Its table may also have the keys in `more`."""
    faults, found = [], error.errors()
    for fault in found:
        is_form = fault["loc"] and _FORM.fullmatch(str(fault["loc"][-1]))
        if is_form and fault["type"].endswith("_type") and any(map(_has_right_form, found)):
            continue
        is_extra = fault["type"] == "extra_forbidden"
        problem = _unknown(fault["loc"], section, more) if is_extra else fault["msg"]
        key = ".".join(str(part) for part in fault["loc"] if not _FORM.fullmatch(str(part)))
        faults.append(f"{key}{': ' * bool(key)}{problem.removeprefix('Value error, ')}")
    return faults


def parse(values: Mapping[str, Any], origin: str = "the settings") -> Settings:
    """Settings from nested values, or an error that names each bad key."""
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        lines = [f"Correct {origin} (`fx-pipeline init` lists every setting):"]
        raise SettingsError("\n  ".join([*lines, *_faults(error, Settings)])) from None
