"""Charts and tables as HTML and SVG, with no script.

Places are in percent and text is in pixels, so a label is as large on a phone as on paper.
"""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup, escape

from fx_pipeline.report.scales import Scale, numbers

BLUE, ORANGE, GREY, RED, BLACK = "#1f5fa8", "#c9701a", "#6b7078", "#b5362f", "#1d2126"
PALETTE = (
    BLUE, ORANGE, "#2f8a5b", "#8a63b8", RED, GREY, "#1f97ab", "#94781c", "#c74f96", "#5b3a29",
    "#7fb13a", "#10305c", "#e8a0a0", "#8fb8e8", "#d8c22a", BLACK,
)  # fmt: skip
_MOST_TIPS, _MOST_COLUMNS, _PHONE_CHARACTERS = 120, 10, 48


def _prose(text: str) -> Markup:
    """The text, escaped, with any command between backticks set as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


@cache
def templates() -> jinja2.Environment:
    """The page's templates. They escape all text."""
    loader = jinja2.PackageLoader(__package__)
    found = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    found.filters["prose"] = _prose
    return found


class Figure:
    """Drawn by the macro of its class's name, in `templates/figures.html`."""

    def _drawn(self, macro: str) -> Markup:
        return Markup(getattr(templates().get_template("figures.html").module, macro)(self))

    def __html__(self) -> Markup:
        return self._drawn(type(self).__name__)

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        return self._drawn("alone")


@dataclass(frozen=True, eq=False)
class Series:
    """One entry of a legend, and its marks.

    Attributes:
        kind: a `band` runs from `y` up to `top`. A `rule` is level at `y`, and has no `x`.
    """

    kind: Literal["line", "band", "dots", "columns", "rule"]
    name: str
    x: Any
    y: Any
    colour: str = BLUE
    top: Any = None
    opacity: float = 1.0


@dataclass(frozen=True, eq=False)
class Plot(Figure):
    """Series on two axes. Pointing at it shows their values there.

    Attributes:
        unit: of the vertical axis.
        across: what the horizontal axis measures, unless that is dates.
        totals: whether the legend gives each line's last value.
    """

    title: str
    unit: str
    series: Sequence[Series]
    across: str = ""
    height: int = 200
    totals: bool = False

    @cached_property
    def x(self) -> Scale:
        """The horizontal axis."""
        own = [np.asarray(each.x) for each in self.series if each.kind != "rule"]
        return Scale.over(np.concatenate([*map(numbers, own)]), own[0].dtype.kind == "M", 0.03)

    @cached_property
    def y(self) -> Scale:
        """The vertical axis."""
        values = [v for each in self.series for v in (each.y, each.top) if v is not None]
        values += [0] * any(each.kind == "columns" for each in self.series)
        return Scale.over(np.concatenate([numbers(v).ravel() for v in values]))

    def points(self, series: Series) -> list[tuple[float, float]]:
        """A series' points, in percent from the top left. A band's trace its outline."""
        x, y = self.x(series.x), 100 - self.y(series.y)
        if series.kind == "band":
            x, y = np.r_[x, x[::-1]], np.r_[y, 100 - self.y(series.top)[::-1]]
        return [(a, b) for a, b in np.c_[x, y].round(1).tolist() if b == b]

    def path(self, series: Series) -> str:
        """A series' points as the text that SVG takes."""
        return " ".join(f"{x:g},{y:g}" for x, y in self.points(series))

    def last(self, series: Series) -> str:
        """A line's last value, if the legend is to give it."""
        values = numbers(series.y).ravel()
        known = values[~np.isnan(values)]
        return (
            f" {self.y.text(known[-1])} in all"
            if self.totals and series.kind == "line" and known.size
            else ""
        )

    def tips(self) -> list[tuple[float, float, str]]:
        """Strips across the plot: the left edge and the width of each, and the values in it."""
        lines: dict[float, list[str]] = {}
        own = [each for each in self.series if each.kind != "rule"]
        places = np.unique(np.concatenate([numbers(each.x) for each in own]))
        places = places[:: -(len(places) // _MOST_TIPS + 1)][::-1]
        for each in own:
            x, shown = numbers(each.x), [numbers(v) for v in (each.y, each.top) if v is not None]
            for i in np.flatnonzero(np.isin(x, places)):
                values = " to ".join(self.y.text(v[i]) for v in shown)
                lines.setdefault(x[i], []).append(f"{each.name}: {values}")
        middles = self.x(places)
        edges = np.r_[0, (middles[1:] + middles[:-1]) / 2, 100].round(1)
        return [
            (left, round(width, 1), "\n".join([self.x.text(x), *lines[x]]))
            for left, width, x in zip(edges, np.diff(edges), places, strict=False)
        ]

    def image(self) -> str:
        """The plot as the address of a picture, for where HTML cannot go."""
        return (
            "data:image/svg+xml;base64," + base64.b64encode(self._drawn("image").encode()).decode()
        )


@dataclass(frozen=True, eq=False)
class Panels(Figure):
    """Small plots of the same series, under one title and legend."""

    title: str
    plots: Sequence[Plot]


@dataclass(frozen=True, eq=False)
class Bars(Figure):
    """A row for each label, with bars from `low` to `high`, any marks, and its value in words.

    Attributes:
        series: each a `band`, or `dots`. Their `x` is not used.
    """

    title: str
    unit: str
    labels: Sequence[str]
    values: Sequence[str]
    series: Sequence[Series]

    @classmethod
    def of(cls, title: str, unit: str, values: pd.Series, spec: str, signs: Sequence[str]) -> Bars:
        """Bars from zero. `signs` are what to call the positive ones, and the negative."""
        series = [
            Series("band", name, None, np.minimum(own, 0), colour, np.maximum(own, 0))
            for name, colour, own in zip(
                signs, (BLUE, ORANGE), (values.clip(0), values.clip(upper=0)), strict=True
            )
        ]
        return cls(
            title, unit, [*map(str, values.index)], [format(v, spec) for v in values], series
        )

    @cached_property
    def x(self) -> Scale:
        """The axis, which includes zero."""
        values = [numbers(v) for each in self.series for v in (each.y, each.top) if v is not None]
        return Scale.over(np.r_[0, np.concatenate(values)])

    def places(self, series: Series) -> list[list[float]]:
        """In percent, where each row's mark begins and how long it is."""
        low = self.x(series.y)
        high = low if series.top is None else self.x(series.top)
        return np.c_[low, high - low].round(1).tolist()


@dataclass(frozen=True, eq=False)
class Row(Figure):
    """Figures side by side, where there is room."""

    figures: Sequence[Figure]


@dataclass(frozen=True, eq=False)
class Table(Figure):
    """Cells of text. A wide one is cut into blocks, and on a phone each row folds.

    Attributes:
        shades: for a matrix, how strongly to shade each cell after the first, from -1 to 1.
    """

    cells: pd.DataFrame
    shades: Any = None

    def is_wide(self, block: list[int]) -> bool:
        """Whether those columns might not fit on a phone, with each heading on three lines."""
        names = [str(self.cells.columns[c]) for c in block]
        columns = (
            [*name.split(), name[: len(name) // 3], *map(str, self.cells.iloc[:, c])]
            for name, c in zip(names, block, strict=True)
        )
        return sum(max(map(len, texts), default=0) + 2 for texts in columns) > _PHONE_CHARACTERS

    def wordy(self) -> list[int]:
        """The columns that hold phrases, which are set to the left and may wrap."""
        longest = (max(map(len, map(str, cells)), default=0) for _, cells in self.cells.items())
        return [c for c, length in enumerate(longest) if length > 20]

    def blocks(self) -> list[list[int]]:
        """The columns of each block. The first is in all of them."""
        rest, most = (
            np.arange(1, self.cells.shape[1]),
            _MOST_COLUMNS + (1 if self.shades is not None else -1),
        )
        return [[0, *some.tolist()] for some in np.array_split(rest, max(-(-len(rest) // most), 1))]
