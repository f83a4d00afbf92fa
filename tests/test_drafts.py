"""`init --data`: a draft gives the clean result or a refusal, never another number."""

import os
import tomllib

import numpy as np
import pandas as pd
import pytest

from fx_pipeline.currencies import market_pair
from fx_pipeline.errors import PipelineError
from fx_pipeline.home.folder import Home
from fx_pipeline.settings.data import File
from fx_pipeline.sources import mapping, quotes
from fx_pipeline.sources.tables import Document
from tests import samples
from tests.exports import confirmed, drafted, observed, pairs, per_euro, weekly
from tests.homes import load_market_data

POOL = ["AUD", "CAD", "CHF", "CZK", "EUR", "GBP", "HUF", "JPY", "KRW", "NOK", "NZD", "SEK", "ZAR"]
HEADERS = ["{0}{1}", "{0}/{1}", "{0}{1} Curncy", "{0}{1}=X", "{2}", "{1}{0}", "S{3}"]
SEEDS = range(int(os.environ.get("FX_PIPELINE_LAYOUTS", 30)))


def vendors_prices(rng):
    """Days x currencies in USD per unit, as closed some hours after the ECB's fix."""
    first = pd.Timestamp("2000-01-01") + pd.Timedelta(days=int(rng.integers(8000)))
    rates = per_euro()[first : first + pd.Timedelta(days=int(rng.choice([90, 400, 1500])))]
    chosen = list(rng.choice(POOL, rng.integers(2, 6), replace=False))
    logs = np.log(rates[chosen].rdiv(rates["USD"], axis=0))
    later = rng.choice([0, 0.2, 0.5])  # A bridge from one fix to the next.
    noise = (
        rng.normal(size=logs.shape) * logs.diff().std().to_numpy() * np.sqrt(later * (1 - later))
    )
    prices = np.exp(logs + later * logs.diff().shift(-1).fillna(0) + noise)
    return prices.resample("W-FRI").last() if rng.random() < 0.3 else prices


def write_somehow(prices, folder, rng):
    base = rng.choice(["USD", "USD", prices.columns[0]])
    full, header, series = prices.assign(USD=1.0), rng.choice(HEADERS), {}
    ways = rng.choice(["over", "under", "market"])
    for i, code in enumerate(full.columns.drop(base)):
        is_under = market_pair(code).startswith("USD") if ways == "market" else ways == "under"
        a, b = (base, code) if is_under else (code, base)
        close = full[a] / full[b] * rng.choice([1, 100], p=[0.9, 0.1])
        opens = close.shift().bfill()
        ends = {"High": np.maximum(opens, close) * 1.003, "Low": np.minimum(opens, close) * 0.997}
        series[header.format(a, b, code, i)] = pd.DataFrame({"Open": opens, **ends, "Close": close})
    if rng.random() < 0.6:
        series = {name: table[["Close"]] for name, table in series.items()}
    wide = pd.concat(series, axis=1)
    if len(prices) > 20 and prices.index.freq and rng.random() < 0.5:
        wide = wide.shift(-4, "D")
    wide = wide[:: rng.choice([1, -1])]
    options = {"date_format": rng.choice(["%F", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%Y%m%d"])}
    options |= rng.choice([{}, {"sep": ";", "decimal": ","}, {"sep": "\t"}])
    title = rng.choice(["", "Daily closes\n\n", "Exported,2024-05-06\nSource,Desk\n\n"])
    shape = rng.choice(["wide", "long", "folder"])
    if shape == "folder":
        tables = {name.replace("/", "_"): wide[name] for name in series}
    elif shape == "long":
        tables = {"export": wide.stack(level=0).rename_axis(["Date", "Ticker"]).reset_index(1)}
    else:
        tables = {"export": wide.droplevel(1, axis=1) if len(wide.columns) == len(series) else wide}
    for name, table in tables.items():
        (folder / f"{name}.csv").write_text(title + table.to_csv(**options))


def test_random_layouts_give_the_clean_prices_or_a_refusal(tmp_path):
    read = 0
    for seed in SEEDS:
        rng, folder = np.random.default_rng(seed), tmp_path / f"layout{seed}"
        folder.mkdir()
        write_somehow(prices := vendors_prices(rng), folder, rng)
        try:
            data, asks = drafted(folder)
            spot = observed(data)
        except PipelineError:
            continue
        assert list(spot.index) == list(prices.index), seed
        np.testing.assert_allclose(spot, prices.sort_index(axis=1), rtol=1e-12, err_msg=seed)
        read += not asks
    print(f"{read} of {len(SEEDS)} needed no edit")
    assert read >= 0.8 * len(SEEDS)


def test_init_says_what_it_made_of_each_column_and_a_guess_must_be_confirmed(cli, tmp_path):
    table = pairs("USDJPY").add_suffix(" Curncy").assign(**{"EUR 2Y": 2.5, "EUR 5Y": 2.7})
    table[:30].to_csv(tmp_path / "desk.csv", sep=";", decimal=",")
    where = ("--home", tmp_path / "home")
    said = cli("init", *where, "--data", tmp_path / "desk.csv").stdout
    for part in (
        "USDJPY spot, 0.00% from",
        "EUR rate_2y",
        "Skipped EUR 5Y",
        "Nothing needs editing",
    ):
        assert part in said
    pd.DataFrame({'Risk "on"\n#1': np.cos(range(30))}, table.index[:30]).to_excel(
        tmp_path / "a.xlsx"
    )
    assert "Question" in cli("init", *where, "--data", tmp_path / "a.xlsx").stdout
    assert "is a draft" in cli("forecast", *where, fails=True).output


def test_a_home_may_change_its_data_until_it_has_published(cli, tmp_path, request):
    home, short = tmp_path / "home", {"data": {"source": "simulated"}} | samples.QUICK
    options = samples.write(tmp_path, short)
    cli("forecast", "--home", home, *options[-2:])
    for name, table in (("a.csv", weekly()), ("b.csv", weekly().assign(EUR1M=12.0, JPY1M=-40.0))):
        table.to_csv(tmp_path / name)
        cli("init", "--home", home, "--data", tmp_path / name)
        output = cli("forecast", "--home", home).stdout
        assert "JPY" in output and "C01" not in output and "x01" not in output
        assert ("Spot only" in output) == (name == "a.csv")
    assert len(tomllib.loads(Home(home).config_text)["data"]["files"]) == 1
    (1.001 * weekly("EURUSD")).to_csv(tmp_path / "c.csv")
    cli("init", "--home", home, "--data", tmp_path / "c.csv")
    load_market_data(Home(home))
    assert Home(home).db.read("market_data", series="spot")["source"].nunique() == 2
    live = request.getfixturevalue("live")
    assert "has published" in live.cli("init", "--data", tmp_path / "c.csv", fails=True).output


def test_a_standard_file_that_is_misquoted_gets_a_draft(cli, tmp_path):
    rows = weekly("USDJPY", "EURUSD").set_axis(["JPY", "EUR"], axis=1).stack().reset_index()
    rows = rows.set_axis(["date", "currency", "value"], axis=1).assign(series="spot")
    rows.to_csv(path := tmp_path / "market.csv", index=False)
    assert "init --data" in cli("forecast", "--home", tmp_path, "--data", path, fails=True).output
    cli("init", "--home", tmp_path, "--data", path)
    load_market_data(Home(tmp_path))
    assert Home(tmp_path).db.read("market_data", currency="JPY")["value"].max() < 0.01


def test_what_only_looks_like_a_dollar_forward_or_a_close_is_skipped(tmp_path):
    table = weekly("EURUSD", "EURJPY")
    others = {"EURJPY1M Curncy": -30.0, "EURUSDV1M Curncy": 8.0, "EURUSD 1M ATM vol": 8.0}
    table.assign(**others, **{"EURSW=": 3.0}).to_csv(tmp_path / "desk.csv")
    (file,) = confirmed(tmp_path / "desk.csv")["files"]
    assert [column["column"] for column in file["columns"]] == ["EURUSD", "EURJPY", "EURSW="]
    euro = table[["EURUSD"]]
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        for sheet, rows in {"Open": euro.shift(), "3M": euro * 1.004, "Spot": euro}.items():
            rows.to_excel(book, sheet_name=sheet)
    data = confirmed(path)
    assert list(observed(data)["EUR"]) == list(euro["EURUSD"])
    np.testing.assert_allclose(observed(data, "forward_points:91"), euro * 0.004)


def test_a_workbook_with_a_sheet_for_each_pair(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["Closing prices"]}).to_excel(book, sheet_name="Notes")
        weekly("EURUSD").set_axis(["Last"], axis=1).to_excel(book, sheet_name="EURUSD", startrow=3)
        (30 * weekly("EURGBP")).set_axis(["Last"], axis=1).to_excel(book, sheet_name="USDTWD")
    assert list(observed(confirmed(path))) == ["EUR", "TWD"]


# For each download: the series that it holds, then one value and when that is known.
FORMATS = {
    "bis_bulk_flat.csv": ("short_rate", 3, "USD", "2026-05-06", 3.625),
    "bis_sdmx_api.csv": ("short_rate", 1, "CHF", "2024-10-03", 1),
    "boc_observations_only.csv": ("rate_10y", 2, "CAD", "2001-01-03", 5.28),
    "boe_iadb.csv": ("spot", 26, "EUR", "2026-03-17", 1.3343 / 1.1577),
    "ecb_eurofxref-hist.csv": ("spot", 30, "JPY", "2026-11-23", 1.0939 / 174.01),
    "ecb_portal_download.csv": ("rate_2y", 1, "EUR", "2004-09-07", 2.641262),
    "ecb_sdmx_csvdata.csv": ("rate_2y", 1, "EUR", "2026-10-09", 3.0331429854),
    "fred_new_observation_date.csv": ("rate_10y", 1, "USD", "1962-01-03", 4.06),
    "fred_old_DATE.csv": ("spot", 1, "EUR", "2018-04-30", 1.2074),
    "mof_jgbcme_all.csv": ("rate_2y", 1, "JPY", "1974-09-25", 9.362),
    "oecd_legacy_mei_fin.csv": ("rate_10y", 2, "AUD", "2018-03-02", 2.86),
    "oslo_exchange_osebx.xlsx": ("equity", 1, "NOK", "2017-09-01", 739.87),
    "prague_exchange_px.csv": ("equity", 1, "CZK", "2007-01-04", 1617.9),
    "riksbank_SEGVB2YC.json": ("rate_2y", 1, "SEK", "2026-10-02", 2.735),
    "snb_rendeiduebd.csv": ("rate_10y", 4, "CHF", "2026-09-26", 0.649),
}


@pytest.mark.parametrize("name", FORMATS)
def test_real_downloads(shared, name):
    assert {*FORMATS} == {path.name for path in (shared / "formats").iterdir()}
    series, count, currency, date, value = FORMATS[name]
    data, asks = drafted(shared / "formats" / name)
    (entry,) = data["files"]
    assert len(entry["columns"]) == count and asks == (series == "equity" or "boe" in name)
    if series == "equity":  # Nothing in an exchange's file says whose index it is.
        assert entry["columns"][0]["currency"] == "?"
        entry["columns"][0]["currency"] = currency
    # Nor does anything name the riyal or the Taiwan dollar, which the ECB lacks.
    entry["columns"] = [column for column in entry["columns"] if column.get("currency") != "?"]
    file = File.model_validate(entry)
    table = mapping.open_table(Document.open(shared / "formats" / name), file)
    rows = quotes.in_dollars(mapping.read(table, file, "17:00 America/New_York", print))
    found = rows.astype({"series": str, "currency": str}).set_index(["series", "currency", "date"])
    assert found["value"].to_dict()[series, currency, pd.Timestamp(date)] == pytest.approx(value)
