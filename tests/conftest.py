import json
import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings
from threadpoolctl import threadpool_limits

from fx_pipeline.cli import main
from tests import homes, risk_data
from tests.server import serving

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
os.environ.pop("FX_PIPELINE_HOME", None)
threadpool_limits(
    1
)  # As the command does. The matrices are small, and two workers share the cores.
settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("FX_PIPELINE_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip("the outside data is absent; set FX_PIPELINE_SHARED")
    return folder / "data"


@pytest.fixture(scope="session")
def cli():
    def invoke(*arguments, fails=False):
        result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        return result

    return invoke


@pytest.fixture(scope="session")
def risk_results():
    """Both models' forecasts of the twelve weeks to `risk_data.FRIDAY`."""
    return risk_data.backtest_rates(risk_data.RATES[: risk_data.FRIDAY], ("robust", "gp"))


@pytest.fixture(scope="session")
def _live_home(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    with pytest.MonkeyPatch.context() as patch:
        home = homes.LiveHome(folder / "working", cli, patch)
        home.start()
    return shutil.copytree(folder / "working", folder / "saved")


@pytest.fixture
def live(_live_home, cli, monkeypatch):
    """A home that published `WEEKS[0]` and `WEEKS[1]` on time. Its clock is at the second."""
    shutil.rmtree(working := _live_home.with_name("working"))
    shutil.copytree(_live_home, working)
    home = homes.LiveHome(working, cli, monkeypatch)
    home.advance(1)
    return home


@pytest.fixture
def posts(live):
    """The bodies that the live home's webhook receives."""
    bodies = []
    with serving(lambda _: "", lambda body: bodies.append(json.loads(body))) as (address, _):
        live.configure(schedule={"webhook": address})
        yield bodies
