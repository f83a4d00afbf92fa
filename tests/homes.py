"""Homes for tests that run Dagster."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import pandas as pd
import tomlkit

import fx_pipeline as fx
from fx_pipeline import clock
from fx_pipeline.backtesting import workers
from fx_pipeline.defs.build import definitions
from fx_pipeline.defs.inputs import market_data
from fx_pipeline.defs.resources import HomeResource
from fx_pipeline.home.folder import Home
from fx_pipeline.store.schema import TABLES
from tests import samples

WEEKS = pd.date_range("2024-04-05", periods=7, freq="7D", unit="s")
MARKET = samples.market(days=470, end=WEEKS[-1]).query("series in ('spot', 'short_rate')")
SETTINGS = samples.SHORT | {
    "models": ["robust"],
    "recent_weeks": 3,
    "data": {"source": "data", "factors": ["carry"]},
    "portfolio": {"risk_aversion": 2, "holding_weeks": 500},
}
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def load_market_data(home, **config):
    """Run that one asset, and raise what stopped it."""
    try:
        run_config = QUIET | {"ops": {"market_data": {"config": config}}}
        resources = {"home": HomeResource(path=str(home.path))}
        dg.materialize([market_data], resources=resources, run_config=run_config)
    except dg.Failure as failure:
        raise failure.__cause__ from None


@contextlib.contextmanager
def in_threads(_):
    """Starting worker processes would take longer than these small fits do."""
    with ThreadPoolExecutor(1) as pool:
        yield pool, 2


def spot_of(currency, rows=MARKET):
    return (rows["currency"] == currency) & (rows["series"] == "spot")


def scaled(currency, day, factor, rows=MARKET):
    """The market, with one price changed."""
    where = spot_of(currency, rows) & (rows["date"] == day)
    return rows.assign(value=rows["value"].mask(where, factor * rows["value"]))


class LiveHome:
    """A home with daily prices of three currencies, and a clock that the test sets."""

    def __init__(self, path, cli, monkeypatch):
        self.path, self._cli, self._monkeypatch = path, cli, monkeypatch
        monkeypatch.setattr(workers, "_local", in_threads)
        self.table, self.settings = fx.open_home(path).table, SETTINGS

    def start(self):
        (self.path / "data").mkdir(parents=True)
        self.configure()
        for week in (0, 1):
            self.advance(week)
            self.cli("run")

    def configure(self, **changes):
        for name, new in changes.items():
            merged = self.settings.get(name, {}) | new if isinstance(new, dict) else new
            self.settings = self.settings | {name: merged}
        (self.path / "config.toml").write_text(tomlkit.dumps(self.settings))

    def set_clock(self, week, hours=18):
        """To so many hours after that Friday began in New York."""
        time = (WEEKS[week] + pd.Timedelta(hours=hours)).tz_localize("America/New_York")
        self._monkeypatch.setattr(clock, "now", lambda: time.tz_convert("UTC").to_pydatetime())

    def deliver(self, rows):
        rows.to_csv(self.path / "data/market.csv", index=False)

    def advance(self, week, rows=MARKET):
        """To that Friday evening, with its data."""
        self.set_clock(week)
        self.deliver(rows[rows["date"] <= WEEKS[week]])

    def cli(self, command, *options, fails=False):
        return self._cli(command, "--home", self.path, *options, fails=fails)

    def published(self):
        return list(WEEKS.get_indexer(self.table("publications")["week"]))

    @property
    def defs(self):
        return definitions(Home(self.path))

    def instance(self):
        return dg.DagsterInstance.from_config(str(self.path))

    def execute(self, job=None, assets=None, config=None, defs=None, **options):
        """As the UI does: a named job, or else some assets, or else all of them."""
        defs = defs or self.defs
        job = defs.resolve_job_def(job) if job else defs.resolve_implicit_global_asset_job_def()
        selection = assets and [dg.AssetKey(name) for name in assets]
        with self.instance() as instance:
            return job.execute_in_process(
                QUIET | (config or {}),
                instance,
                asset_selection=selection,
                raise_on_error=False,
                **options,
            )

    def sql(self, statement):
        with Home(self.path).db.writing() as session:
            session.connection.execute(statement)

    def checksums(self):
        return dict(zip(TABLES, Home(self.path).db.checksums(*TABLES), strict=True))
