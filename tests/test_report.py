"""What the report says, and how it lies on a screen, a phone and A4 in a real browser."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fx_pipeline as fx
from fx_pipeline.backtesting import workers
from fx_pipeline.report.scales import Scale
from tests import homes, samples
from tests.homes import WEEKS, scaled

LONG = ["a factor whose name runs on for a long while, " + ending for ending in ("first", "second")]
A4_WIDTH = 703
"""In pixels, inside the page's margins."""
FAULTS = Path(__file__).with_name("layout.js").read_text()


CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
in_a_browser = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on the path")


def read(file):
    """Checks a page's layout at each size, and gives its words."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.goto(file.as_uri())
        for media, width in (("print", A4_WIDTH), ("screen", 390), ("screen", 1280)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(FAULTS) == [], (media, width)
        assert page.locator("nav").bounding_box()["y"] < 800  # The answers fit on one screen.
        text = page.inner_text("body")
    assert not re.findall(r"\b1 (?:\w+ )?weeks|-0(?:\.0+)?%|\bnan\b|: 0\.00\b|`|</", text)
    assert str(file.parent.parent) not in text
    return text


@in_a_browser
def test_a_new_home_and_then_a_backtest_of_thirty_currencies(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "_local", homes.in_threads)
    names = [f"C{i:02}" for i in range(30)]
    factors, returns = samples.prepared(110, currencies=names, factors=LONG)
    place = samples.write(tmp_path, samples.QUICK, factors=factors, returns=returns)
    cli("forecast", *place)
    cli("report", *place)
    words = read(page := place[1] / "report.html")
    assert "not tested yet" in words and 'class="plot"' not in page.read_text()

    output = cli("backtest", *place).stdout
    assert output.startswith("robust, over 32 weeks") and output.index("net return") < output.index(
        "CRPS"
    )
    cli("report", *place)
    words, home = read(page), fx.open_home(place[1])
    first, book = words[: words.index("This week\n")], home.table("positions", model="robust")
    weights = book["weight"][book["week"] == book["week"].max()]
    assert f"{weights.abs().sum():.0%} gross and {weights.sum():+z.0%} net" in first
    assert f"{52 * home.table('portfolio_returns', model='robust')['net'].mean():+.1%} a" in first
    assert "Configurations tried here: 1." in words and "Models compared" in words
    earned = home.table("pnl_by_factor", model="robust").groupby("factor")["gross"].sum()
    assert all(f"{name}\n{100 * earned[name]:+z.2f}\n" in words for name in LONG)
    colours = re.findall(r'stroke="(#\w+)"[^<]*\s*</svg>gp<b>', page.read_text())
    assert len(colours) == 3 and len({*colours}) == 1


@in_a_browser
def test_a_live_record_with_a_revision(live):
    live.advance(1, scaled("EUR", WEEKS[0], 1.02))
    live.cli("run")
    words = read(live.path / "report.html")
    published = live.table("published_forecasts", week=WEEKS[1], currency="EUR").iloc[0]
    restated = live.table("forecasts", model="robust", week=WEEKS[1], currency="EUR").iloc[0]
    weight = live.table("published_positions", week=WEEKS[1], currency="EUR")["weight"].item()
    assert f"{published['sd']:.2%}" != f"{restated['sd']:.2%}" and "have been revised" in words
    assert f"EUR\t{weight:+z.1%}\t{published['mean']:+z.3%}\t{published['sd']:.2%}\n" in words
    assert "Last week's forecast and weights, as published" in words


def test_factors_get_no_credit_for_what_could_not_be_held_and_plain_books_use_no_model():
    factors, returns = samples.prepared(130, currencies=("CAD", "EUR", "JPY", "TRY"))
    returns["value"] -= 0.02 * (returns["currency"] == "TRY")
    free = {"spread_bp": {"DEFAULT": 0}, "roll_bp": {"DEFAULT": 0}, "max_turnover": 99}
    limits = free | {"risk_aversion": 200, "max_weight": {"TRY": 0, "DEFAULT": 99}}
    inputs = fx.dataset(
        factors=factors, returns=returns, settings=samples.QUICK | {"portfolio": limits}
    )
    results = samples.backtest(
        inputs, {"robust": "robust", "wide": {"sigma": {"family": "normal", "args": [0, 1]}}}
    )
    ours, wide = (results.portfolio(name) for name in ("robust", "wide"))
    parts = ours["pnl_by_factor"]
    assert not parts["gross"][parts["currency"] == "TRY"].any()
    # With no cost and no limit in the way, the factors' ideal portfolios are the whole book.
    by_factor = parts["gross"].abs().groupby(parts["factor"]).sum()
    assert by_factor["(limits and inertia)"] < 1e-3 * by_factor.sum()
    assert parts["gross"].sum() == pytest.approx(ours["portfolio_returns"]["gross"].sum())
    pd.testing.assert_frame_equal(ours["benchmark_returns"], wide["benchmark_returns"])
    even = ours["benchmark_returns"].query("benchmark == 'equal_weight'")["gross"]
    assert even.std() * 52**0.5 == pytest.approx(0.05, rel=0.25)


@given(st.floats(-1e9, 1e9), st.floats(1e-6, 1), st.integers(4, 7))
def test_an_axis_has_a_few_ticks_that_mean_what_they_say(low, share, most):
    scale = Scale.over(np.array([low, low + share * max(abs(low), 1e-3)]))
    ticks = scale.ticks(most)
    assert 2 <= len(ticks) <= most + 2
    for place, label in ticks:
        size = {"k": 1e3, "m": 1e6, "n": 1e9}.get(label[-1], 1)
        value = float(label.rstrip("kmbn").replace(",", "")) * size
        assert scale(value) == pytest.approx(place, abs=0.01) and -0.01 <= place <= 100.01
