"""From frames, long or wide, to checked inputs."""

import logging
from collections.abc import Mapping
from typing import Any

import pandas as pd

from fx_pipeline import clock
from fx_pipeline.backtesting.inputs import Inputs
from fx_pipeline.errors import CodeError, DataError
from fx_pipeline.features.raw import Market
from fx_pipeline.settings import Settings, parse
from fx_pipeline.sources import folders, headers, load
from fx_pipeline.sources.tables import Document

type Frames = pd.DataFrame | Mapping[str, Any] | None
_LABELS = {"factors": "factor", "market": "series"}
log = logging.getLogger(__name__)


def _melted(wide: pd.DataFrame | pd.Series, currencies: list[str]) -> pd.DataFrame:
    """`date, currency, value`, from dates x currencies. A series holds for all currencies."""
    if isinstance(wide, pd.Series):
        wide = pd.DataFrame(dict.fromkeys(currencies, wide))
    dated = [name for name in wide if headers.key(name) in ("date", "week")]
    wide = wide.set_index(dated[0]) if dated else wide
    cells = wide.rename_axis(index="date", columns="currency").melt(ignore_index=False)
    return cells.dropna(subset="value").reset_index()


def _long(
    layout: str, given: pd.DataFrame | Mapping[str, Any], currencies: list[str]
) -> pd.DataFrame:
    """Long or wide frames, as one frame in the layout of a data folder's file."""
    if isinstance(given, pd.DataFrame):
        if given.columns.nlevels == 2:
            given = {name: given[name] for name in given.columns.unique(0)}
        elif "value" in map(headers.key, given.columns):
            return given
        elif layout == "returns":
            return _melted(given, currencies)
        elif layout == "market":
            given = {"spot": given}
        else:
            raise DataError('Name each wide frame of factors, as in factors={"carry": frame}.')
    if layout not in _LABELS:
        raise DataError("Give the returns as one frame, of dates x currencies.")
    return pd.concat(
        [
            _melted(wide, currencies).assign(**{_LABELS[layout]: name})
            for name, wide in given.items()
        ],
        ignore_index=True,
    )


def dataset(
    *,
    factors: Frames = None,
    returns: Frames = None,
    market: Frames = None,
    settings: Settings | Mapping[str, Any] | None = None,
) -> Inputs:
    """Checked inputs, from frames or else from `data.source`.

    A frame is laid out like a data folder's file of that name, or is wide: dates x currencies.

    Args:
        factors: wide ones come in a dict, by name. A function there is a factor as code.
        market: likewise by series. A lone wide frame is of spot prices, in USD per unit.
    """
    chosen = settings if isinstance(settings, Settings) else parse(settings or {})
    if isinstance(factors, Mapping):
        code = {name: each for name, each in factors.items() if callable(each)}
        chosen = parse({**dict(chosen), "factors": chosen.factors | code})
        factors = {name: each for name, each in factors.items() if name not in code} or None
    now, frames = clock.now(), {"returns": returns, "market": market, "factors": factors}
    if given := {name: frame for name, frame in frames.items() if frame is not None}:
        if returns is None and market is None:
            raise DataError("Factors alone cannot be forecast. Give returns or market as well.")
        data, parts = chosen.data.model_copy(update={"source": "files"}), list[pd.DataFrame]()
        chosen = chosen.model_copy(update={"data": data})
        for name, frame in given.items():
            known = sorted({c for part in parts for c in part["currency"].unique()}) or ["USD"]
            document = Document(name, _long(name, frame, known))
            parts.append(folders.read_layout(name, document, data, log.warning))
        observations = load.with_mapped_files(parts, chosen, now, log.warning)
    else:
        observations = load.observations(chosen, now, log.warning)
    inputs = Inputs(Market.of(observations, chosen.data, now), chosen)
    inputs.history  # noqa: B018  Any fault is raised here, not at the first fit.
    for problem in inputs.factor_problems.values():
        raise CodeError(problem)
    return inputs
