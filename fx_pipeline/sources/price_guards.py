"""Refuses prices that cannot be right, beside the ECB's or beside their own past."""

import datetime as dt
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fx_pipeline import currencies
from fx_pipeline.arrays import Floats, Mask
from fx_pipeline.sources.reference import CLOSE, Match, Reference, comovement
from fx_pipeline.sources.tracks import IF_REAL, QuoteError, Track

STRAY = 0.06
"""How far a price may lie outside the ECB's range of that day and the weekdays beside it."""
SPIKE = {"spot": (0.05, 0.12), "equity": (0.2, 0.2)}
"""A move that is soon undone is a spike beyond 15 of its usual sizes: never below the first of
these, and always above the second."""
SPIKE_ROWS = 3
DEAREST = 2.5
"""Dollars. No currency is worth more, but for a few that have always been above a dollar."""
_MAP_IT = " Correct its mapping: `fx-pipeline init --data FILE` drafts one from the values."


@dataclass(frozen=True, eq=False)
class Prices:
    """A track of positive prices, the official rates, and the days that the user vouches for."""

    track: Track
    reference: Reference
    accepted: Mapping[str, Collection[dt.date]]

    @cached_property
    def _level(self) -> Floats:
        return np.log(self.track.value)

    @cached_property
    def _moves(self) -> Floats:
        return np.diff(self._level, prepend=self._level[0])

    def _official(self, shift: int = 0) -> Floats:
        days = self.track.day.astype("datetime64[D]")
        shifted = np.busday_offset(days, shift, "backward").astype(np.int64)
        return self.reference.logs(shifted, self.track.currency)

    @cached_property
    def match(self) -> Match | None:
        """With the ECB's rate for the currency, if these are spot prices and it has one."""
        own = self.track.currency if self.track.series == "spot" else ""
        return self.reference.match(self.track.day, self._level, own, "USD", power=0)

    @cached_property
    def follows(self) -> bool:
        """Whether the prices are the ECB's rate, at least for a part of the time."""
        if self.match is None or self.match.gap < CLOSE / 2 or self.match.correlation > 0.5:
            return self.match is not None
        official = self._official()
        near = np.abs(self._level - official) < 1.5 * CLOSE
        return comovement(self.track.day[near], self._level[near], official[near]) > 0.7

    @cached_property
    def _is_accepted(self) -> Mask:
        dates = self.accepted.get(self.track.currency, ())
        return np.isin(self.track.day, np.array(dates, "datetime64[D]").astype(np.int64))

    def _refuse(self, where: Mask, problem: str) -> None:
        """Refuse the rows that are not accepted, and say how to accept them."""
        track = self.track
        if not len(places := np.flatnonzero(where := where & ~self._is_accepted)):
            return
        dates = {code: {*map(str, days)} for code, days in self.accepted.items()}
        dates.setdefault(track.currency, set()).update(map(track.date, places[:10]))
        entries = (f"{code} = [{', '.join(sorted(days))}]" for code, days in dates.items())
        accept = f" If it is real, set accepted = {{{', '.join(entries)}}} under [data]."
        if len(places) > 10:
            accept = f" So do {len(places) - 1} more, up to {track.date(places[-1])}."
            if len(places) < (places[-1] - places[0]) / 2:
                accept += " Are their days and months swapped?"
            elif places[-1] + 1 < len(where):
                accept += f" To leave those years out, set {track.start_from(places[-1] + 1)}."
            accept += IF_REAL
        track.refuse(where, problem + accept)

    def _check_quote(self) -> None:
        """The whole series may be upside down, in another currency, or in another unit."""
        track, own, middle = self.track, self.match, np.median(self._level)
        inverted = "{value} looks inverted: spot must come to USD per unit." + _MAP_IT + IF_REAL
        if own and own.gap > CLOSE / 4:
            found = self.reference.search(track.day, self._level)
            # A short file cannot show how it moves, so there the likely mistakes go by level.
            usual = [(track.currency, other) for other in ("USD", "EUR", "GBP")]
            likely = self.reference.matches(
                track.day, self._level, usual + [p[::-1] for p in usual]
            )
            for match in [*found, *likely]:
                by_level = match in likely and match.gap < CLOSE / 4 and own.gap > 0.05
                by_level &= not match.power or (match.base, match.counter) == usual[0]
                if (match.is_sure or by_level) and match.gap < own.gap / 2:
                    track.refuse((match.counter, match.base) == usual[0], inverted, QuoteError)
                    track.refuse(
                        True,
                        f"{{value}} is not quoted as it is mapped. Read that way, these prices are "
                        f"the ECB's {match}, not its {track.currency}USD." + _MAP_IT + IF_REAL,
                        QuoteError,
                    )
            track.refuse(own.correlation < -0.7, inverted, QuoteError)
            track.refuse(
                own.correlation > 0.5 and own.gap > 2 * CLOSE and self._is_evenly_off(),
                f"{{value}} moves with the ECB's rate, but at {np.expm1(own.gap):.0%} from its "
                "level. Check its quote and scale." + IF_REAL,
            )
        if track.currency in currencies.ABOVE_A_DOLLAR:
            track.refuse(
                middle < 0 and track.currency not in self.reference.rates, inverted, QuoteError
            )
        elif track.currency in currencies.CODES:
            track.refuse(middle > np.log(DEAREST), inverted, QuoteError)

    def _is_evenly_off(self) -> bool:
        return bool(np.nanmin(np.abs(self._level - self._official())) > CLOSE)

    def _check_beside_reference(self) -> Mask:
        """Refuse a price far from the ECB's. Gives the rows that the ECB's rates vouch for."""
        if not self.follows:
            return np.zeros(len(self._level), bool)
        around = np.array([self._official(shift) for shift in (-1, 0, 1)])
        low, high = np.fmin.reduce(around), np.fmax.reduce(around)
        outside = np.maximum(low - self._level, self._level - high)
        self._refuse(
            (outside > STRAY + (high - low) / 2) & ~np.isnan(around[1]),
            "{value} lies far from the ECB's rate. Correct it, or leave it empty.",
        )
        return ~np.isnan(around[1])

    def _spikes(self) -> Mask:
        moves, spikes = self._moves, np.zeros(len(self._moves), bool)
        usual = pd.Series(np.abs(moves)).rolling(60, min_periods=10).mean().shift()
        limit = (15 * usual).fillna(1).clip(*SPIKE[self.track.series]).to_numpy()
        for i in np.flatnonzero(np.abs(moves) > limit):
            back = moves[i + 1 : i + 1 + SPIKE_ROWS]
            undone = (np.abs(back) > limit[i]) & (np.abs(back + moves[i]) < abs(moves[i]) / 3)
            spikes[i] = undone.any() and not spikes[max(i - SPIKE_ROWS, 0) : i].any()
        return spikes

    def check(self) -> None:
        """Raise the first fault."""
        is_spot, moves = self.track.series == "spot", self._moves
        if is_spot:
            self._check_quote()
        vouched = self._check_beside_reference()
        own = ~(vouched & np.roll(vouched, 1))
        self._refuse(
            own & self._spikes(),
            "{value} is a spike that the next prices undo. Correct it, or leave it empty.",
        )
        own &= ~np.roll(self._is_accepted, 1)  # The way back from a real spike is real too.
        mirrored = (np.abs(moves) > 0.12) & (np.abs(2 * self._level - moves) < 0.1 * np.abs(moves))
        self._refuse(
            own & mirrored & is_spot,
            "the quote is inverted from here on, to {value}. Quote all of it one way.",
        )
        if (leaps := own & (np.abs(moves) > np.log(5))).any():
            self._refuse(
                leaps,
                "a more than fivefold jump, to {value}, looks like a redenomination. Restate the "
                f"earlier prices in the new unit, or set {self.track.start_from(leaps.argmax())}.",
            )


def check_forwards(points: Track, spot: Track, days: int, rates: dict[str, Track]) -> None:
    """Refuse forward points whose implied interest rate, less USD's, cannot be true."""

    def latest(track: Track) -> Floats:
        place = np.searchsorted(track.day, points.day, side="right") - 1
        return np.where(
            (place >= 0) & (points.day - track.day[place] < 14), track.value[place], np.nan
        )

    ratio = np.maximum(1 + points.value / latest(spot), 1e-9)
    implied = -100 * np.log(ratio) * 365 / days
    if not len(size := np.abs(implied[~np.isnan(implied)])):
        return

    def refuse(where: Mask, problem: str) -> None:
        points.refuse(
            where,
            f"{{value}} implies a rate {implied[where.argmax()]:+,.2f}% a year from USD's, "
            f"{problem}. "
            'Check its quote and tenor. For points in pips, set unit = "pips" in place of any '
            'scale; for an outright price, series = "forward".' + IF_REAL,
        )

    usual, most = (15, 100) if points.currency in currencies.G10 else (100, 2000)
    refuse(np.abs(implied) > (usual if np.median(size) > usual else most), "which cannot be true")
    if np.ptp(points.day) >= 180 and 0 < np.quantile(size, 0.95) < 0.08:
        refuse(np.abs(implied) > 0, "and they never imply more, which is too little to be true")
    if {points.currency, "USD"} <= {*rates}:
        spread = latest(rates[points.currency]) - latest(rates["USD"])
        times = implied / np.where(np.abs(spread) > 1, spread, np.nan)
        off = (np.abs(times + 1) < 0.3) | (np.abs(times) < 1 / 8) | (np.abs(times) > 8)
        if points.currency in currencies.G10 and off.sum() > max(len(size) / 2, 10):
            refuse(off, f"where the short rates differ by {spread[off.argmax()]:+.3g}%")
