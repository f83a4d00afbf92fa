"""Which factors and returns a data set's models use."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from fx_pipeline import observations as obs
from fx_pipeline.errors import DataError, SettingsError
from fx_pipeline.errors import unknown as no_such
from fx_pipeline.features import tables
from fx_pipeline.features.history import CONSTANT
from fx_pipeline.settings import Settings
from fx_pipeline.settings.research import SHIPPED_FACTORS
from fx_pipeline.user_code import running
from fx_pipeline.user_code.sources import Reach

MAX_FACTORS = 16
VERSION = 5
"""Raise it when the same observations would give other input tables, so that homes load again."""


def chosen_factors(
    held: Collection[str], usual: Collection[str], settings: Settings
) -> tuple[str, ...]:
    """The models' factors, the constant among them.

    Args:
        held: the factors for which the data has any values.
        usual: those to use unless `data.factors` says otherwise.
    """
    data, features = settings.data, settings.features
    known = {*held, *obs.MARKET_FACTORS, *SHIPPED_FACTORS, *settings.factors, CONSTANT}
    if unknown := {*(data.factors or ())} - known:
        raise SettingsError(
            f"data.factors names {unknown.pop()!r}, and the data has {', '.join(sorted(held))}."
        )
    names = {*(usual if data.factors is None else data.factors), CONSTANT}
    if data.factors is None and (unknown := {*features.scales, *features.z_scored} - known - names):
        raise SettingsError(
            f"[features] names {unknown.pop()!r}, and the factors are {', '.join(sorted(names))}."
        )
    if len(names) > MAX_FACTORS:
        raise DataError(
            f"{len(names)} factors is over the limit of {MAX_FACTORS}, the constant included. "
            "Choose some with data.factors."
        )
    return tuple(sorted(names))


def listed_factors(settings: Settings) -> list[str]:
    """The factors that `data.factors` or any experiment lists."""
    lists = [settings.data.factors, *(own.factors for own in settings.experiments.values())]
    return sorted({name for names in lists for name in names or ()})


def coded_factors(
    settings: Settings, held: Collection[str] = ()
) -> dict[str, str | Callable[..., Any]]:
    """The code of each listed factor that has some. One in the data comes before a shipped one."""
    shipped = {name: code for name, code in SHIPPED_FACTORS.items() if name not in held}
    codes = shipped | {name: factor.function for name, factor in settings.factors.items()}
    return {name: codes[name] for name in listed_factors(settings) if name in codes}


def code_stamp(settings: Settings) -> list[tuple[str, str]]:
    """Changes with the factors that are listed, and with their code."""
    codes, folder = coded_factors(settings), settings.research.code_folder
    return [
        (name, running.fingerprint(codes[name], folder) if name in settings.factors else "")
        for name in listed_factors(settings)
    ]


def read_files(settings: Settings) -> list[Path]:
    """The files that the listed factors' code names, and so may read."""
    codes = (code for name, code in coded_factors(settings).items() if name in settings.factors)
    return [
        file for code in codes for file in Reach(str(code), settings.research.code_folder).named
    ]


def scaled_exogs(
    raw_factors: pd.DataFrame,
    availability: pd.DataFrame,
    own: Collection[str],
    settings: Settings,
    problems: Mapping[str, str],
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The exogs of the home's own factors and the experiments', and why any of those has none.

    A fault in a factor that only experiments use stops only them.

    Args:
        problems: those that were met in working out `raw_factors`, by factor.
    """
    held, problems = {*raw_factors["factor"].unique()}, dict(problems)
    parts = [tables.scaled_exogs(raw_factors, availability, [*own], settings.features)]
    for name in sorted({*listed_factors(settings)} - {*own, *problems}):
        try:
            if name not in held:
                choices = sorted({*held, *SHIPPED_FACTORS, *settings.factors})
                raise DataError(no_such("factor", name, choices))
            parts.append(tables.scaled_exogs(raw_factors, availability, [name], settings.features))
        except DataError as error:
            problems[name] = str(error)
    return obs.stack(parts) if parts[1:] else parts[0], problems
