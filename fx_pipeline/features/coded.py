"""Factors that are code: what their functions are handed, and the test that they do not peek."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fx_pipeline.arrays import Floats
from fx_pipeline.currencies import CODES
from fx_pipeline.errors import CodeError
from fx_pipeline.features import tables
from fx_pipeline.features.raw import Market
from fx_pipeline.settings import Settings
from fx_pipeline.user_code import isolation, running
from fx_pipeline.user_code.running import guarded

_LATEST_CUTS, _SPREAD_CUTS, _GAP_CUTS, _WILD_CUTS = 6, 8, 6, 4


@dataclass(frozen=True, eq=False)
class MarketFrames:
    """Frames of Fridays x currencies. Each row was known at that Friday's close.

    Attributes:
        returns: the log return against USD of the week that ends there.
        carry: what the coming week will earn if spot stays still, where that is known.
        spot: USD per unit.
        short_rate: in percent a year. Like `rate_2y`, `rate_10y` and `equity`, it has a USD column.
        factors: the data's own factors before scaling, by name.
    """

    returns: pd.DataFrame
    carry: pd.DataFrame
    spot: pd.DataFrame
    short_rate: pd.DataFrame
    rate_2y: pd.DataFrame
    rate_10y: pd.DataFrame
    equity: pd.DataFrame
    factors: Mapping[str, pd.DataFrame]

    @classmethod
    def of(
        cls, market: Market, returns: pd.DataFrame, available: pd.DataFrame, factors: pd.DataFrame
    ) -> MarketFrames:
        """From the rows of `raw_returns`, `availability` and `raw_factors`."""
        weeks, names = market.weeks, market.currencies

        def wide(rows: pd.DataFrame, value: str, day: str) -> pd.DataFrame:
            values = tables.to_array(rows, value, **{day: weeks, "currency": names})
            return pd.DataFrame(values, weeks, names)

        return cls(
            returns=wide(returns, "value", "date"),
            carry=wide(available, "carry", "week"),
            spot=market.weekly["spot"][names],
            **{
                name: market.weekly[name]
                for name in ("short_rate", "rate_2y", "rate_10y", "equity")
            },
            factors={
                str(name): tables.weekly_values(rows, weeks, names)
                for name, rows in factors.groupby("factor")
            },
        )

    def first(self, count: int) -> MarketFrames:
        """Copies of the first so many weeks."""
        frames = {k: v[:count].copy() for k, v in vars(self).items() if k != "factors"}
        return MarketFrames(
            **frames, factors={k: v[:count].copy() for k, v in self.factors.items()}
        )

    def wild_from(self, count: int, sign: int) -> MarketFrames:
        """The first so many weeks, then a quarter of huge moves. The other sign mirrors them.

        A peek that matters only when the future is unusual shows here, where a cut would miss it.
        """
        found, rng = self.first(count + 13), np.random.default_rng(count)
        shocked = [(k, v) for k, v in vars(found).items() if k != "factors"]
        for name, frame in [*shocked, *(("factor", v) for v in found.factors.values())]:
            later = frame.iloc[count:]
            signs = sign * rng.choice([-1, 1], later.shape)
            is_level = name in ("spot", "equity")
            size = 3 * frame.abs().max().to_numpy()
            frame.iloc[count:] = later * 1.5**signs if is_level else later + signs * size
        return found


def _require_labels(name: str, found: pd.DataFrame, weeks: pd.Index, names: pd.Index) -> None:
    """Refuse labels under which values would be lost, and then count as zero."""
    strays = [str(label) for label in found.columns if label not in CODES and label not in names]
    if strays and (lacking := names.difference(found.columns)).size:
        raise CodeError(
            f"The factor {name!r} has the column {strays[0]!r}, and none for {lacking[0]}. Label "
            "them as market.returns does."
        )
    spanned = weeks[(weeks >= found.index.min()) & (weeks <= found.index.max())]
    if (found.index.day_of_week != 4).any() and 2 * spanned.isin(found.index).sum() < len(spanned):
        raise CodeError(
            f"The factor {name!r} is dated on other days than Fridays. Carry it forward to them, "
            'as with .reindex(market.returns.index, method="ffill").'
        )


def _values(name: str, function: Callable[[MarketFrames], object], market: MarketFrames) -> Floats:
    weeks, names = market.returns.index, market.returns.columns
    with guarded(f"The factor {name!r}"):
        found = function(market)
        if isinstance(found, pd.Series):
            found = pd.DataFrame(dict.fromkeys(names, found))
        if not (isinstance(found, pd.DataFrame) and isinstance(found.index, pd.DatetimeIndex)):
            raise CodeError(
                f"The factor {name!r} gave a {type(found).__name__} that is not by week. Return a "
                "frame like market.returns, or one column for all the currencies."
            )
        _require_labels(name, found, weeks, names)
        values = found.reindex(index=weeks, columns=names).to_numpy(float)
    return np.where(np.isfinite(values), values, np.nan)


def _cuts(market: MarketFrames) -> list[int]:
    """Numbers of weeks. A run of them spans a whole month, and gaps show any back-filling."""
    count = len(market.returns)
    frames = [market.returns, market.spot, market.short_rate, *market.factors.values()]
    missing = np.hstack([frame.isna() for frame in frames])
    gaps = 1 + np.flatnonzero((missing[:-1] & ~missing[1:]).any(axis=1))
    spread = np.linspace(0, count, _SPREAD_CUTS + 2).astype(int)
    cuts = {*range(count - _LATEST_CUTS, count), *spread, *gaps[:_GAP_CUTS], *gaps[-_GAP_CUTS:]}
    return sorted((int(cut) for cut in cuts if 0 < cut < count), reverse=True)


def _other_futures(market: MarketFrames) -> Iterator[tuple[int, MarketFrames, str]]:
    """A number of weeks, a history that shares only those, and what became of the rest."""
    for cut in _cuts(market):
        yield cut, market.first(cut), "no data"
    count = len(market.returns)
    for cut in range(count - 1, count // 2, -(count // (2 * _WILD_CUTS) + 1)):
        for sign in (1, -1):
            yield cut, market.wild_from(cut, sign), "other data"


def evaluate(
    name: str, function: Callable[[MarketFrames], object], market: MarketFrames
) -> pd.DataFrame:
    """The factor's weeks x currencies. It is refused if a change to later weeks moves any."""
    weeks, names = market.returns.index, market.returns.columns
    whole, tested = _values(name, function, market.first(len(weeks))), False
    if np.isnan(whole).all():
        raise CodeError(
            f"The factor {name!r} has no value for any of {', '.join(names)} on any Friday. Check "
            "its labels, and that the data has what it needs."
        )
    for cut, other, change in _other_futures(market):
        early = None
        # A history that is short or wild may be more than the function can cope with.
        with contextlib.suppress(*[CodeError] * tested), warnings.catch_warnings(action="ignore"):
            early, tested = _values(name, function, other)[:cut], True
        if early is None:
            continue
        rounding = 1e-9 * np.nanmean(np.abs(whole))
        if (moved := ~np.isclose(early, whole[:cut], 1e-7, rounding, equal_nan=True)).any():
            n, c = np.argwhere(moved)[-1]
            raise CodeError(
                f"The factor {name!r} looks ahead: it reads the future. Its value for "
                f"{names[c]} on {weeks[n]:%Y-%m-%d} is {whole[n, c]:.6g} with all the data, and "
                f"{early[n, c]:.6g} with {change} after {weeks[cut - 1]:%Y-%m-%d}. Use only "
                "trailing windows, and seed anything random."
            )
    return pd.DataFrame(whole, weeks, names)


def _import_and_evaluate(
    name: str, reference: str, market: MarketFrames, directory: str | None, timeout: float
) -> pd.DataFrame:
    running.forget()
    isolation.restart_timeout(timeout)
    function = running.load(reference, directory)

    def call_with_timeout(frames: MarketFrames) -> object:
        isolation.restart_timeout(timeout)
        return function(frames)

    return evaluate(name, call_with_timeout, market)


def compute_factor(
    name: str, code: str | Callable[..., object], market: MarketFrames, settings: Settings
) -> pd.DataFrame:
    """Return `evaluate` of `code`. A reference to a user's module runs in an isolated process."""
    directory = settings.research.code_folder
    if callable(code) or name not in settings.factors:
        return evaluate(name, running.load(code, directory), market)
    timeout = settings.compute.fit_seconds or isolation.DEFAULT_TIMEOUT
    return isolation.call_isolated(
        f"The factor {name!r}", _import_and_evaluate, name, code, market, directory, timeout
    )
