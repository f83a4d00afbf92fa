"""Rate files as vendors and central banks write them, through `init` and `fx.dataset`."""

import time
import tomllib

import numpy as np
import openpyxl
import pandas as pd
import pytest

from fx_pipeline.errors import DataError
from tests import samples
from tests.exports import files_of, inputs, mapped, observed, pairs

EURO = pairs("EURUSD", first="2022-09-01")["EURUSD"]
ANNUAL_PIPS = EURO * 0.02 * 10_000
"""The points of a year's forward, with the dollar's rate 2% above the euro's."""


@pytest.fixture
def run_init(cli, tmp_path):
    """Write a file, run `init` on it in a new home, and return the config's [data]."""

    def run(content, name="export.csv", *, is_draft=False):
        if content is not None:
            text = content if isinstance(content, str) else content.to_csv()
            (tmp_path / name).write_text(text, encoding="utf-8")
        cli("init", "--home", tmp_path / "home", "--data", tmp_path / name)
        data = tomllib.loads((tmp_path / "home/config.toml").read_text(encoding="utf-8"))["data"]
        assert any([file.pop("draft", False) for file in data["files"]]) == is_draft  # noqa: C419
        return data

    return run


def get_annual_carry(data):
    return inputs(data).raw_returns["carry"].to_numpy() * 365 / 7


@pytest.mark.parametrize(("tenor", "weekday"), [("ON", 4), ("TN", 3)])
def test_one_day_points_that_span_a_weekend_or_a_holiday(run_init, tenor, weekday):
    days = np.where(EURO.index.day_of_week == weekday, 3, 1) + (EURO.index == "2023-05-26")
    table = {"EUR Curncy": EURO, f"EUR{tenor} Curncy": ANNUAL_PIPS * days / 365}
    data = run_init(pd.DataFrame(table | {"EUR3M Curncy": ANNUAL_PIPS * 91 / 365}))
    np.testing.assert_allclose(get_annual_carry(data), -0.02, rtol=0.05)


def test_fridays_overnight_points_alone(run_init):
    fridays = pd.DataFrame({"EURUSD": EURO, "EURUSD O/N points": ANNUAL_PIPS * 3 / 365})
    data = run_init(fridays.resample("W-FRI").last())
    np.testing.assert_allclose(get_annual_carry(data), -0.02, rtol=1e-3)


@pytest.mark.parametrize("fields", [("ASK", "BID", "LAST"), ("ASK", "BID")])
def test_points_are_the_last_or_the_mid(run_init, fields):
    mid, spreads = ANNUAL_PIPS * 30 / 365, {"ASK": 2, "BID": -2}
    table = {f"EUR1M Curncy PX_{field}": mid + spreads.get(field, 0) for field in fields}
    data = run_init(pd.DataFrame({"EUR Curncy PX_LAST": EURO} | table))
    np.testing.assert_allclose(get_annual_carry(data), -0.02, rtol=2e-3)


def test_a_changed_header_is_refused_and_splitting_cures_it(cli, run_init, tmp_path):
    table = pairs("USDJPY", "USDNOK", "USDSEK", first="2023-07-03")
    parts = table[:-30].to_csv(), table[-30:][["USDJPY", "USDSEK"]].to_csv()
    (path := tmp_path / "export.csv").write_text("".join(parts))
    output = cli("init", "--home", tmp_path / "home", "--data", path, fails=True).output
    assert f"row {len(table) - 28} is a second header" in output
    with pytest.raises(DataError, match="second header"):
        observed(files_of(mapped(path, "USDNOK")))
    (tmp_path / "parts").mkdir()
    for index, text in enumerate(parts):
        (tmp_path / f"parts/{index}.csv").write_text(text)
    np.testing.assert_allclose(1 / observed(run_init(None, "parts"))["SEK"], table["USDSEK"])


@pytest.mark.parametrize(
    ("heading", "marker", "footer"),
    [
        ('"";SER.D.USD.EUR\nEinheit;USD\nFormat der Zeitangabe;P1D\n', ".", ""),
        ("Symbol;FIX\nInterval;1d\n", "", ""),
        ("Date;FIX\n", "N/E", "Date;FIX\n"),
        ("Date;FIX\n", "feriado", "\n* Source; the bank; its archive; 2024\n(1) Notes;see above\n"),
    ],
)
def test_metadata_markers_and_footers(run_init, heading, marker, footer):
    body = EURO.asfreq("D").to_csv(sep=";", decimal=",", header=False, na_rep=marker)
    assert observed(run_init(heading + body + footer))["EUR"].to_dict() == EURO.to_dict()


def test_a_tenor_in_the_metadata_never_makes_a_rate_of_a_price(run_init):
    data = run_init("Unit,USD\nRange,2Y\n" + EURO.to_csv(header=False), is_draft=True)
    assert observed(data)["EUR"].to_dict() == EURO.to_dict()


def test_a_workbook_with_a_footer_and_a_distant_space(run_init, tmp_path):
    lira, workbook = pairs("USDTRY", first="2023-10-02")["USDTRY"], openpyxl.Workbook()
    rows = [(f"{day:%d-%m-%Y}", price) for day, price in lira.items()]
    footer = [(), ("Notlar",), ("SERI.USD", "Kaynak", "Banka"), (None, "Etiket", "Kur")]
    for row in [("Tarih", "USD satış"), *rows, *footer]:  # noqa: RUF001
        workbook.active.append(row)
    workbook.active["Z1048576"] = " "
    workbook.save(tmp_path / "kur.xlsx")
    start = time.process_time()
    np.testing.assert_allclose(1 / observed(run_init(None, "kur.xlsx"))["TRY"], lira)
    assert time.process_time() - start < 8  # Allocating the sheet's bounding box takes 19 s a read.


def test_a_decimal_comma_does_not_apply_to_numeric_cells(tmp_path):
    values = pd.DataFrame({"x": [250.125, "1.250,5", 3]}, EURO.index[:3])
    values.to_excel(path := tmp_path / "factor.xlsx")
    file = mapped(path, columns=[{"column": "x", "factor": "x"}], decimal=",")
    data = {"currencies": ["EUR"], "files": [file]}
    assert list(observed(data, "factor:x")["*"]) == [250.125, 1250.5, 3]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("rates.xls", "<table>\n<tr><td>Date</td></tr></table>", "is an HTML"),
        ("rates.csv", "<!DOCTYPE html><p>Log in", "is an HTML"),
        ("rates.xlsx", "Date\tEURUSD\n", "Cannot read"),
        ("rates.parquet", "", "Cannot read"),
        ("rates.rdata", "text", "is not the study's"),
        ("market.csv", "date,currency,series,value\n2024-01-02,EUR,spot,one\n", "not a number"),
        ("data/market.csv", "date,currency,series,value\n2024-01-02,EUR,spot,-1\n", "not positive"),
    ],
)
def test_init_fails_on_what_it_cannot_read(cli, tmp_path, name, content, message):
    (tmp_path / "data").mkdir()
    (tmp_path / name).write_text(content)
    path = tmp_path / name.partition("/")[0]
    assert message in cli("init", "--home", tmp_path / "home", "--data", path, fails=True).output
    assert not (tmp_path / "home/config.toml").exists()


@pytest.mark.parametrize(
    "headers",
    [
        {"Eröffnung": "open", "Schluss": "close"},
        {"Açılış": "open", "Yüksek": "high", "Düşük": "low", "Hacim": "size", "Son": "close"},  # noqa: RUF001
        {"始値": "open", "高値": "high", "終値": "close"},
    ],
)
def test_the_values_tell_the_close_of_bars_in_any_language(run_init, headers):
    opens = (0.9 * EURO.shift() + 0.1 * EURO).bfill()
    fields = {"open": opens, "close": EURO, "size": 0 * EURO}
    fields |= {"high": np.maximum(opens, EURO) + 0.002, "low": np.minimum(opens, EURO) - 0.002}
    data = run_init(pd.DataFrame({name: fields[field] for name, field in headers.items()}))
    assert observed(data)["EUR"].to_dict() == EURO.to_dict()


def test_ndf_tickers(run_init):
    spot = pairs("USDBRL", "USDIDR", "USDINR", "USDKRW", "USDPHP", first="2023-11-01")
    outrights = spot * (1 + 0.04 * 30 / 365)
    tickers = ["BCN+1M Curncy", "IHO1M Curncy", "IRN+1M BGN Curncy", "KWO1M Curncy", "PPN+1M"]
    data = run_init(spot.join(outrights.set_axis(tickers, axis=1)))
    points = observed(data, "forward_points")
    np.testing.assert_allclose(points, 1 / outrights - 1 / spot)


def test_ndf_points_of_currencies_that_the_ecb_lacks(run_init):
    walks = samples.market(days=60, currencies=["CLP", "COP", "PEN"]).query("series == 'spot'")
    spot = walks.pivot(index="date", columns="currency", values="value") * [800, 4000, 3.5]
    points = {"CHN1M Curncy": 2.0, "CLN1M Curncy": 15.0, "PSN1M Curncy": 60.0}
    data = run_init(spot.add_prefix("USD").assign(**points), is_draft=True)
    assert (observed(data, "forward_points") < 0).all().to_dict() == dict.fromkeys(spot, True)
