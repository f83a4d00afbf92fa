"""An axis: where a value falls along it, and its ticks."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fx_pipeline.arrays import Floats

_DATE_STEPS = (
    *((f"{n}W-FRI", 7 * n, "%d %b") for n in (1, 2, 4)),
    *((f"{n}MS", 30 * n, "%b %Y") for n in (2, 3, 6)),
    *((f"{n}YS", 1.5 * 365 * n, "%Y") for n in (1, 2, 5, 10, 50)),
)
"""Each step, the days of axis that it needs to be chosen, and its label. Years may stand closer."""


def numbers(values: object) -> Floats:
    """Numbers as they are, and dates as days."""
    array = np.asarray(values)
    return (
        array.astype("datetime64[D]").astype(float)
        if array.dtype.kind == "M"
        else array.astype(float)
    )


def label(value: float, step: float) -> str:
    """A number to the precision of a step. Millions and thousands are shortened."""
    for size, suffix in ((1e9, "bn"), (1e6, "m"), (1e3, "k")):
        if step >= size / 10 and abs(value) >= size:
            return f"{value / size:.12g}{suffix}"
    return f"{value:z,.{max(-int(np.floor(np.log10(step) + 1e-9)), 0)}f}"


@dataclass(frozen=True)
class Scale:
    """An axis from `low` to `high`, of numbers or of days."""

    low: float
    high: float
    is_dates: bool = False

    @classmethod
    def over(cls, values: Floats, is_dates: bool = False, margin: float = 0.04) -> Scale:
        """Wide enough for the values, even if they are all the same."""
        known = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        low, high = float(known.min()), float(known.max())
        room = margin * (high - low) if high > low else 7 if is_dates else abs(low) / 10 or 1
        return cls(low - room, high + room, is_dates)

    def __call__(self, values: object) -> Floats:
        """How far along each value is, in percent."""
        return 100 * (numbers(values) - self.low) / (self.high - self.low)

    def step(self, most: int = 5) -> float:
        """The least round step that gives about so many ticks at most, and never fewer than two."""
        span = self.high - self.low
        steps = 10 ** np.floor(np.log10(span / most)) * np.array([0.5, 1, 2, 5, 10])
        has_two = np.floor(self.high / steps) - np.ceil(self.low / steps) >= 1
        return float(min(steps[steps >= span / most].min(), steps[has_two].max()))

    def text(self, value: float) -> str:
        """A value, to well within what can be seen."""
        if self.is_dates:
            return str(np.datetime64(round(value), "D"))
        return "-" if np.isnan(value) else label(value, min(self.step() / 20, 1))

    def ticks(self, most: int = 5) -> list[tuple[float, str]]:
        """The place of each in percent, and its label."""
        if self.is_dates:
            span = self.high - self.low
            every, _, form = next((s for s in _DATE_STEPS if span / s[1] <= most), _DATE_STEPS[-1])
            ends = (np.datetime64(int(day), "D") for day in (np.ceil(self.low), self.high))
            days = pd.date_range(*ends, freq=every)
            return list(zip(self(days).tolist(), days.strftime(form), strict=True))
        step = self.step(most)
        values = step * np.arange(np.ceil(self.low / step), np.floor(self.high / step) + 1)
        return [(float(self(value)), label(value, step)) for value in values]
