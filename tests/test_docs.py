"""The manual's examples. The slow commands are run by tests/benchmarks/commands.py."""

import re
import shlex
import tomllib
from pathlib import Path

import dagster as dg
import numpy as np
import pandas as pd
import pytest

from fx_pipeline.cli import main
from fx_pipeline.settings import parse
from tests import reference, samples

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *(f"docs/{page.name}" for page in sorted((ROOT / "docs").glob("*.md")))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)


def commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("fx-pipeline")
    ]


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_configs_are_valid(page):
    for name, *arguments in commands(page):
        assert main.commands[name].make_context(name, arguments).params
    for block in blocks(page, "toml"):
        assert parse(tomllib.loads(block)) != parse({})
    links = re.findall(r"\]\((?!http)([^)#]+)", (ROOT / page).read_text(encoding="utf-8"))
    assert [link for link in links if not ((ROOT / page).parent / link).exists()] == []


def test_the_reference_is_current():
    assert reference.PATH.read_text(encoding="utf-8") == reference.text()


def test_the_python_examples_give_the_commands_numbers(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli(*commands("docs/python.md")[0])
    names = {}
    exec("\n".join(blocks("docs/python.md", "python")), names)
    np.testing.assert_allclose(
        samples.numbers(names["forecast"]), samples.numbers(names["stored"]), rtol=0, atol=1e-9
    )


def test_adding_a_factor_from_a_spreadsheet(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dates = pd.date_range("2022-01-06", "2026-11-19", freq="7D", name="Date")
    values = np.random.default_rng(0).normal(50, 10, (len(dates), 2))
    pd.DataFrame(values, dates, ["EUR", "JPY"]).to_excel("sentiment.xlsx")
    init, backtest = commands("docs/data.md")
    cli(*init)
    text = Path("trial/config.toml").read_text().replace("draft = true", "lag_days = 1")
    (drafted,), (shown,) = (
        tomllib.loads(t)["data"]["files"] for t in (text, blocks("docs/data.md", "toml")[0])
    )
    assert drafted | {"path": "sentiment.xlsx"} == shown
    text = text.replace("# z_scored = []", 'z_scored = ["sentiment"]')
    Path("trial/config.toml").write_text(text.replace('# method = "sample"', 'method = "mode"'))
    output = cli(*backtest).stdout
    assert (
        "Factors: constant, sentiment, spot_z" in output and "Do its means add anything?" in output
    )


def test_the_asset_graph_and_the_example_asset(live, monkeypatch):
    (graph,) = blocks("docs/architecture.md", "mermaid")
    assert {*re.findall(r"\w+", *blocks("README.md", "mermaid"))} <= {
        *re.findall(r"\w+", graph),
        "covariances",
    }
    graph = re.sub(r'\["[^"]*"\]', "", graph).replace("weekly", "forecasts")
    assets = live.defs.resolve_asset_graph()
    for left, right in re.findall(r"(.+) --> (.+)", graph):
        for child in right.split(" & "):
            parents = {key.path[0] for key in assets.get(dg.AssetKey(child)).parent_keys}
            assert {*left.strip().split(" & ")} <= parents
    assert {key.path[0] for key in assets.get_all_asset_keys()} - {*re.findall(r"\w+", graph)} == {
        "fits"
    }

    monkeypatch.setattr("fx_pipeline.definitions.defs", live.defs)
    exec(*blocks("docs/architecture.md", "python"), names := {})
    result = live.execute(assets=["widest_band"], defs=names["defs"])
    (made,) = result.asset_materializations_for_node("widest_band")
    assert made.metadata["sd"].value == live.table("forecasts", model="robust")["sd"].max()
