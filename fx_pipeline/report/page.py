"""One HTML file with nothing outside it. All text is escaped."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from fx_pipeline.report.figures import Figure, Table, templates

type Part = str | pd.DataFrame | Figure
"""A paragraph, a table of text, or a chart."""


@dataclass(frozen=True, eq=False)
class Section:
    """A heading, and its parts in order."""

    title: str
    parts: Sequence[Part]

    def drawn(self) -> list[str | Figure]:
        """The parts, with each frame as a table."""
        return [Table(part) if isinstance(part, pd.DataFrame) else part for part in self.parts]


@dataclass(frozen=True)
class Trust:
    """Whether to trust an answer, and why. `holds` is None where that is not known."""

    holds: bool | None
    verdict: str
    reason: str


@dataclass(frozen=True)
class Answer:
    """One of the questions that a reader comes with."""

    question: str
    text: str
    trust: Sequence[Trust]


@dataclass(frozen=True)
class Brief:
    """The first screen."""

    subtitle: str
    alerts: Sequence[str]
    answers: Sequence[Answer]


def render(title: str, sections: Sequence[Section], brief: Brief | None = None) -> str:
    """The page."""
    return templates().get_template("page.html").render(title=title, sections=sections, brief=brief)
