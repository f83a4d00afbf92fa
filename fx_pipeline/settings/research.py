"""Settings of experiments, of factors that are code, and of the hold-out."""

import datetime as dt
import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import ConfigDict, Field, PlainSerializer, PlainValidator, model_validator

from fx_pipeline.settings.base import Currency, Section
from fx_pipeline.user_code.arguments import REDACTED

BUILT_IN_MODELS = {
    "robust": "fx_pipeline.models.robust:RobustModel",
    "gp": "fx_pipeline.models.gp:GaussianProcessModel",
}
SHIPPED_FACTORS = {
    name: f"fx_pipeline.features.shipped:{name}"
    for name in ("momentum", "reversal", "carry_to_vol")
}
BASELINE_NAMES = (
    "random_walk", "carry", "constant_betas", "kalman", "daily_ewma", "spot_random_walk",
)  # fmt: skip
ZERO_MEAN = "_zero_mean"
NAME = r"\w[\w.+-]{0,39}"


def _code(value: Any) -> Any:
    if callable(value) or (isinstance(value, str) and re.fullmatch(r"[\w.]+:[\w.]+", value)):
        return value
    raise ValueError(f'{value!r} names no code. Write a module and a name, as in "ideas:momentum"')


def _model(value: Any) -> Any:
    if isinstance(value, str) and ":" not in value and value not in BUILT_IN_MODELS:
        raise ValueError(f'{value!r} is not "robust", "gp", or code such as "ideas:my_model"')
    return value if isinstance(value, str) and value in BUILT_IN_MODELS else _code(value)


_BY_NAME = PlainSerializer(lambda code: getattr(code, "__name__", str(code)), when_used="json")


class Factor(Section):
    """A factor that is worked out by code. See [experiments](experiments.md)."""

    function: Annotated[str | Callable[..., Any], PlainValidator(_code), _BY_NAME]
    """A module and a function, such as `ideas:momentum`."""

    @model_validator(mode="before")
    @classmethod
    def _may_be_the_function_alone(cls, value: Any) -> Any:
        return {"function": value} if callable(value) or isinstance(value, str) else value


class Experiment(Section):
    """A model under a name of its own.

    Any other key replaces that of `[robust]` or `[gp]`, or is passed to your own model's code.
    There, `{env = "NAME"}` passes an environment variable, whose value is never stored.
    """

    model_config = ConfigDict(extra="allow")

    model: Annotated[str | Callable[..., Any], PlainValidator(_model), _BY_NAME] = "robust"
    """`robust`, `gp`, or a function or class of your own, such as `ideas:my_model`."""
    factors: tuple[str, ...] | None = None
    """Default: the home's. The constant is always added."""
    currencies: tuple[Currency, ...] | None = Field(default=None, min_length=1)
    """Some of the home's. Default: all."""

    @property
    def options(self) -> dict[str, Any]:
        """The keys that are for the model: its section's, or its code's arguments."""
        return dict(self.model_extra or {})

    @property
    def is_built_in(self) -> bool:
        """Whether it runs `robust` or `gp`, and no code of the user's."""
        return isinstance(self.model, str) and self.model in BUILT_IN_MODELS


def redact_arguments(recorded: Any) -> Any:
    """Return recorded settings, or any JSON value, without the arguments of users' models."""
    if not isinstance(recorded, dict):
        return recorded

    def redact_experiment(experiment: dict[str, Any] | None) -> dict[str, Any] | None:
        if experiment is None or experiment.get("model", "robust") in BUILT_IN_MODELS:
            return experiment
        return {k: v if k in Experiment.model_fields else REDACTED for k, v in experiment.items()}

    redacted = dict(recorded)
    if "experiment" in recorded:
        redacted["experiment"] = redact_experiment(recorded["experiment"])
    if experiments := recorded.get("experiments"):
        redacted["experiments"] = {k: redact_experiment(v) for k, v in experiments.items()}
    return redacted


class Research(Section):
    """What keeps experiments honest."""

    holdout_from: dt.date | None = None
    """No verdict, report or comparison shows the weeks from this date until they are opened."""
    trusted_factors: tuple[str, ...] = ()
    """Factors that you have checked, although they predict implausibly well."""
    code_folder: str | None = None
    """Where your own modules are, unless they are installed. Default: beside the config."""
