"""Opens the home that a command's options name."""

import contextlib
import datetime as dt
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click
import pandas as pd
import tomlkit

from fx_pipeline.cli import terminal
from fx_pipeline.errors import PipelineError, SettingsError
from fx_pipeline.home import notes
from fx_pipeline.home.folder import Home
from fx_pipeline.settings import parse

if TYPE_CHECKING:
    from fx_pipeline.defs.launch import Launcher

_RECONFIGURING_COMMANDS = ("init", "run")
"""The commands that may change the settings of a home that has published."""


@dataclass(frozen=True)
class HomeOptions:
    """`--home`, `--config` and `--data`."""

    home: Path | None
    config: Path | None
    data: str | None

    def __post_init__(self) -> None:
        if not self.config and (file := Home.at(self.home).changed_origin()):
            words = (
                f"{file} has changed since this home copied it. To use it, pass it as --config "
                "(to `init` or `run`, if the home has published)."
            )
            terminal.say([words], aside=True)

    def proposal(self, home: Home) -> str:
        """The config that the home would have with these options, checked."""
        document = home.proposed(self.config, self.data)
        settings = parse(document.unwrap())
        home.require_same_data(settings)
        is_protected = (
            (self.config or self.data)
            and click.get_current_context().command.name not in _RECONFIGURING_COMMANDS
            and home.has_published(settings)
        )
        if is_protected:
            document = home.proposed(None, None)
            if settings != parse(document.unwrap()):
                raise SettingsError(
                    f"The home {home.path} has published, so only `init` and `run` take a "
                    "different --config or --data. To try other settings, add an experiment under "
                    "[experiments] and select it with --model, or use another --home."
                )
        return tomlkit.dumps(document)

    def as_it_stands(self) -> Home | None:
        """The home, if these options change nothing in it."""
        home = Home.at(self.home)
        return home if home.config.exists() and self.proposal(home) == home.config_text else None

    @contextlib.contextmanager
    def held(self) -> Iterator[Home]:
        """The home, locked, with the new settings. It forgets them if its data will not load."""
        before = Home.at(self.home)
        with terminal.progress(), before.turn():
            old, new = before.config_text, self.proposal(before)
            home = before.adopt(new)
            if self.config:
                home.note_origin(self.config)
            try:
                yield home
            except PipelineError:
                if new != old and not home.is_loaded():
                    home.restore(old)
                    if self.config or self.data:
                        terminal.say(["The home has not kept --config or --data."], aside=True)
                raise

    @contextlib.contextmanager
    def launcher(self) -> Iterator[Launcher]:
        """What starts the held home's jobs."""
        with self.held() as home:
            from fx_pipeline.defs.launch import launcher_for

            with launcher_for(home) as launcher:
                yield launcher

    @contextlib.contextmanager
    def with_forecast(
        self,
        models: Sequence[str],
        week: dt.datetime | None,
        refresh: bool = False,
        accept_loss: bool = False,
    ) -> Iterator[tuple[Home, list[str], pd.Timestamp]]:
        """The home, models and week, once that forecast is stored and up to date.

        They default to the production model and the latest week. Dagster is loaded only if there
        is work to do.
        """

        def asked(home: Home) -> tuple[Home, list[str], pd.Timestamp]:
            chosen = home.settings.chosen(models or home.settings.models[:1])
            return home, chosen, pd.Timestamp(week or home.db.facts()["last_week"])

        def is_stored(home: Home, chosen: list[str], as_of: pd.Timestamp) -> bool:
            stored = home.forecasts()
            (fits,) = stored.current("fits", model=chosen, week=as_of, exact=False)
            return len(fits) == len(chosen) and stored.is_scored()

        if not refresh and (home := self.as_it_stands()):
            with home.db.reusing():
                if home.is_loaded() and is_stored(*asked(home)):
                    yield asked(home)
                    return
        with self.launcher() as jobs:
            jobs.load(refresh, accept_loss)
            home, chosen, as_of = asked(jobs.home)
            jobs.backtest(chosen, as_of, as_of)
            with home.db.reusing():
                for name in chosen:
                    home.forecasts().chosen(name, as_of)
                yield home, chosen, as_of

    @contextlib.contextmanager
    def with_scores(self) -> Iterator[Home]:
        """The home, once its stored forecasts are scored. It fits nothing."""
        home = self.as_it_stands()
        if not (home and home.is_loaded() and notes.is_judged(home.forecasts())):
            with self.launcher() as jobs:
                jobs.load()
                jobs.score()
                home = jobs.home
        with home.db.reusing():
            yield home
