"""Models by name. A built-in one is found by a reference to its code, just as a user's is."""

import contextlib
import inspect
from collections.abc import Iterable, Sequence
from pathlib import Path

from fx_pipeline.errors import CodeError, CodeTerminatedError, SettingsError
from fx_pipeline.models.baselines import BASELINES, Baseline
from fx_pipeline.models.interface import Model
from fx_pipeline.models.own import FunctionModel
from fx_pipeline.models.rivals import DAILY_EWMA, SPOT_WALK, Rival
from fx_pipeline.sampling.programs import Source
from fx_pipeline.settings import Settings
from fx_pipeline.settings.research import BASELINE_NAMES, BUILT_IN_MODELS, ZERO_MEAN
from fx_pipeline.user_code import isolation, running
from fx_pipeline.user_code.arguments import resolve_variables

_setup_failures: dict[tuple[str, ...], str | None] = {}
"""For each experiment whose setup has been tried in isolation, why it was terminated, if it was."""


def _folder_of(kind: type) -> Path:
    """The folder of the module that set a class's `program`, or else the current one."""
    owner = next(each for each in kind.__mro__ if "program" in vars(each))
    return Path(getattr(inspect.getmodule(owner), "__file__", "notebook")).parent


def _build_with_timeout(name: str, settings: Settings) -> None:
    running.forget()
    isolation.restart_timeout(settings.compute.fit_seconds or isolation.DEFAULT_TIMEOUT)
    with contextlib.suppress(CodeError, SettingsError):  # The caller's own setup will raise it.
        build(name, settings)


def _verify_setup_terminates(name: str, reference: str, settings: Settings) -> None:
    """Import and construct a user's model in a subprocess, before this process does so."""
    directory = settings.research.code_folder
    key = (name, reference, running.fingerprint(reference, directory), str(directory))
    if key not in _setup_failures:
        only_this = {"experiments": {name: settings.experiments[name]}, "factors": {}}
        try:
            arguments = name, settings.model_copy(update=only_this)
            isolation.call_isolated(f"Setting up {name}", _build_with_timeout, *arguments)
            _setup_failures[key] = None
        except CodeTerminatedError as error:
            _setup_failures[key] = str(error)
    if failure := _setup_failures[key]:
        raise CodeTerminatedError(failure)


def reset_user_code() -> None:
    """Make the next `build` import users' modules afresh, and so reread any files that they do."""
    _setup_failures.clear()
    running.forget()


def build(name: str, settings: Settings) -> Model:
    """A built-in model, an experiment or a baseline."""
    if name in BASELINE_NAMES:
        return (Baseline if name in BASELINES else Rival)(settings, name)
    experiment, own = settings.experiment(name), settings.of(name)
    folder = settings.research.code_folder
    code = BUILT_IN_MODELS[str(experiment.model)] if experiment.is_built_in else experiment.model
    if isinstance(code, str) and not (experiment.is_built_in or isolation.is_isolated()):
        _verify_setup_terminates(name, code, settings)
    found, arguments = running.load(code, folder), resolve_variables(experiment.options)
    if not (isinstance(found, type) and issubclass(found, Model)):
        model: Model = FunctionModel(own, name, found)
    else:
        with running.guarded(f"Setting up {name}", arguments), running.redirect_prints():
            model = found(own, name)
        if str(model.program).endswith(".stan"):
            model.program = Source.read(_folder_of(found) / str(model.program))
    if not experiment.is_built_in:
        model.code, model.options = running.fingerprint(code, folder), arguments
    if not callable(found):
        raise SettingsError(f"{code} is neither a function nor a model's class.")
    return model


def with_baselines(
    names: Iterable[str], factors: Sequence[str], has_carry: bool = True
) -> list[str]:
    """The models, then each baseline whose factors, or carry, the data has."""
    possible = [
        name for name, recipe in BASELINES.items() if {*(recipe.factors or ())} <= {*factors}
    ]
    return list(dict.fromkeys([*names, *possible, DAILY_EWMA, *[SPOT_WALK] * has_carry]))


def is_model(name: str) -> bool:
    """Whether a name is that of a built-in model or an experiment, and not of a baseline."""
    return name not in BASELINE_NAMES and not name.endswith(ZERO_MEAN)


def zero_mean(name: str) -> str:
    """The baseline that has this model's covariance and a mean of zero."""
    return name + ZERO_MEAN


def source_of(name: str) -> str:
    """The model whose fit gives this one's forecasts: itself, unless it is a zero-mean baseline."""
    return name.removesuffix(ZERO_MEAN)
