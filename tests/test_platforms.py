"""What differs from one machine to another, as far as it can be tried on any of them."""

import os
import subprocess
import sys

import numpy as np
import pytest

from fx_pipeline.errors import PipelineError, ToolchainError
from fx_pipeline.models.mixture import Mixture
from fx_pipeline.portfolio.optimiser import Optimiser
from fx_pipeline.sampling import toolchain
from fx_pipeline.settings.operations import Portfolio
from tests.exports import pairs


def test_a_terminal_that_lacks_a_character(tmp_path):
    pairs("EURUSD")[:30].add_suffix(" ²€").to_csv(tmp_path / "a.csv")
    command = [sys.executable, "-m", "fx_pipeline", "init", "--home", tmp_path, "--data"]
    environment = os.environ | {"PYTHONIOENCODING": "ascii:strict"}
    done = subprocess.run([*command, tmp_path / "a.csv"], env=environment, capture_output=True)
    assert done.returncode == 0 and b"EURUSD ??: EURUSD spot" in done.stdout


@pytest.mark.parametrize("place", ["sources.load.observations", "home.folder.Home.at"])
def test_running_out_of_memory_is_a_message(cli, tmp_path, monkeypatch, place):
    monkeypatch.setattr(f"fx_pipeline.{place}", lambda *_: np.empty(2**59, np.uint8))
    assert "not enough memory" in cli("forecast", "--home", tmp_path, fails=True).stderr


@pytest.mark.parametrize("key", ["risk_aversion", "max_turnover", "max_volatility"])
@pytest.mark.parametrize("value", [1e-300, 1e300])
def test_a_solver_that_fails_gives_a_message_or_weights_within_the_limits(key, value):
    forecast = Mixture(
        np.ones(1), np.array([[1e-3, -1e-3]]), 1e-4 * np.eye(2)[None], None, ("A", "B")
    )
    try:
        weights = Optimiser(["A", "B"], Portfolio(**{key: value}), True).solve(
            forecast, np.zeros(2)
        )
    except PipelineError as error:
        assert "[portfolio]" in str(error)
    else:
        assert np.abs(weights).max() <= 0.5


def test_condas_tools_come_first_and_a_cache_behind_a_link_is_still_ours(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"PATH": "/bin", "FX_PIPELINE_CACHE": str(tmp_path / "a b")})
    (tmp_path / "private").mkdir()
    (tmp_path / "var").symlink_to(tmp_path / "private")
    os.environ["PROGRAMDATA"] = str(tmp_path / "var")
    tools = toolchain._managed()
    tools.activate()
    assert os.environ["MAKE"] == "make"
    assert str(tools.prefix / "Library/usr/bin") in os.environ["PATH"].split(os.pathsep)
    assert toolchain.find() is None  # Not yet installed, and not taken for a user's own.


def test_doctor_compiles_and_names_apples_tools(tmp_path, monkeypatch):
    tools = toolchain.ensure()
    tools.activate()
    tools.try_compiler()
    monkeypatch.setenv("CXX", f"{tools.compiler} -nostdinc")
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(ToolchainError, match="xcode-select --install"):
        toolchain.Toolchain(tmp_path).try_compiler()
