"""Failures that a user can act on. Each message names the cause and the remedy."""

import difflib
from collections.abc import Iterable

OUT_OF_MEMORY = (
    "There is not enough memory. Lower compute.workers, or choose fewer currencies or a later "
    "data.start, then run again. Finished work is kept."
)


def unknown(kind: str, name: object, choices: Iterable[str]) -> str:
    """A message about a name that is not among the choices, with the likeliest of them."""
    names = [*choices]
    close = difflib.get_close_matches(str(name), names, 1)
    hint = f" Did you mean {close[0]}?" if close else ""
    return f"There is no {kind} {name!r}.{hint} The choices are: {', '.join(names) or 'none'}."


class PipelineError(Exception):
    """Shown to the user as a message, without a traceback."""

    run_id: str | None = None
    """The Dagster run that it ended, if any."""


class SettingsError(PipelineError):
    """A setting or an argument cannot be used."""


class NoSuchTableError(SettingsError, KeyError):
    """A table was asked for by a name that none has."""

    __str__ = Exception.__str__


class CodeError(PipelineError):
    """A user's own factor or model failed, or is not fit to use."""


class CodeTerminatedError(CodeError):
    """A user's code timed out, ran out of memory, or ended its process."""


class DataError(PipelineError):
    """The input data is missing, malformed or too short."""


class ToolchainError(PipelineError):
    """CmdStan could not be installed, or a model could not be compiled."""


class FitError(PipelineError):
    """A fit failed or did not converge, so it has no forecast."""


class StoreError(PipelineError):
    """The home or its database cannot be read or written."""


class UnfitDataError(DataError):
    """The data can be forecast, but is not fit to advise a trade on."""


class DownloadError(DataError):
    """A provider did not answer, so that trying again later may succeed."""


class TimeLimitError(FitError):
    """A fit was stopped because it took too long."""


class IncompleteRunError(PipelineError):
    """The production run reached its end, but a week was not published or not fitted."""
