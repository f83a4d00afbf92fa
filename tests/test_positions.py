"""Position files: each is read as its author meant it, or refused with a cure that works."""

import json

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

import fx_pipeline as fx
from tests.position_files import find_offered_options, save_book, to_arguments, write_workbook


def read_exposure(results, source, **arguments):
    risk = results.risk(source, record_weeks=0, levels=0.99, **{"base": "DKK"} | arguments)
    return {
        row.currency: pytest.approx(row.amount) for row in risk.exposure.itertuples() if row.amount
    }


@pytest.fixture
def save_csv(tmp_path):
    def save(text):
        (path := tmp_path / "book.csv").write_text(text)
        return path

    return save


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "doc,party,kind,currency,amount,due\n7,Client,AR,USD,800000,2021-02-15\n"
            "8,Vendor,AP,USD,500000,2021-02-20\n9,Vendor,AP,GBP,40000,2021-03-01",
            {"USD": 3e5, "GBP": -4e4},
        ),
        ("ccy,notional,Buy/Sell\nUSD,5000,B\nEUR,700,S", {"USD": 5000, "EUR": -700}),
        ("currency,amount,S/H\nUSD,5000,S\nEUR,700,H", {"USD": 5000, "EUR": -700}),
        (
            "currency,amount,side\nUSD,-5000,sell\nEUR,700,\nGBP,9,buy",
            {"USD": -5e3, "EUR": 700, "GBP": 9},
        ),
        ("currency,Debit,Credit\nUSD,900,200\nEUR,,50", {"USD": 700, "EUR": -50}),
        ("ticker,currency,amount\nA.L,GBp,250000\nB.L,GBX,100\nC,gbp,7", {"GBP": 2508}),
        (
            "Firma;currency;amount\nNord;USD;600000\nSüd;USD;50000\nSumme USD;USD;650000",
            {"USD": 65e4},
        ),
        (
            "who,currency,amount\nNord,USD,60\nNord Total,USD,60\nSüd,USD,5\nTotal,USD,65",
            {"USD": 65},
        ),
        (
            "who,currency,amount\na,GBP,1e6\nb,CHF,2e6\nNet investment,EUR,3e6",
            {"GBP": 1e6, "CHF": 2e6, "EUR": 3e6},
        ),
        ("name,currency,amount\nA,USD,500\nDELTA TOTAL GAS LTD,USD,120", {"USD": 620}),
        ("who,currency,amount\nNet exposure,USD,5\nNet exposure,USD,5", {"USD": 10}),
        (
            "deal,currency,amount,counter currency,counter amount\n1,USD,1000,CHF,-880",
            {"USD": 1e3, "CHF": -880},
        ),
        ("pair,amount,side,counter amount\nEURUSD,1000,sell,1200", {"EUR": -1e3, "USD": 1200}),
        ("Buy ccy,Buy amount,Sell ccy,Sell amount\nEUR,1000,USD,1200", {"EUR": 1e3, "USD": -1200}),
        ('currency,amount\nUSD,"750,000"\nGBP,"-20,000"', {"USD": 75e4, "GBP": -2e4}),
        ("currency;amount\nUSD;7'654'321.50\nCHF;30'000.-", {"USD": 7654321.5, "CHF": 3e4}),
        ("Initials,Method,Sachkonto,currency,amount\nAP,Credit,140000,USD,9", {"USD": 9}),
        ("currency,amount\nSAR,375000\nUSD,1", {"USD": 100001}),
        ("instrument,currency,amount\nforward,USD,-5\nndf,EUR,7", {"USD": -5, "EUR": 7}),
    ],
)
def test_a_layout_that_settles_the_exposure_is_read(risk_results, save_csv, text, expected):
    assert read_exposure(risk_results, save_csv(text)) == expected


@pytest.mark.parametrize(
    ("text", "message", "cure", "expected"),
    [
        (
            "date,account,currency,amount\n2020-10-30,Main,USD,90\n2020-11-30,Main,USD,70",
            "'date' holds several dates.*--column value_date=date",
            {"columns": {"value_date": "date"}},
            {"USD": 160},
        ),
        (
            "Company,Currency,Amount,Document currency,Amount in doc. curr.\nD1,EUR,819,USD,1000",
            "'Document currency' holds currency codes",
            {"columns": {"currency": "Document currency", "amount": "Amount in doc. curr."}},
            {"USD": 1000},
        ),
        (
            'Fund\nAs of,"Dec 18, 2020"\n\nTicker,Market Value,Currency,Market Currency,Accrual\n'
            'A,"1,000.00",USD,USD,-\nB,"2,000.00",USD,USD,"Jan 05, 2001"',
            "no amount column. Its columns are 'Ticker', 'Market Value'",
            {"columns": {"amount": "Market Value"}},
            {"USD": 3000},
        ),
        (
            "Net exposure\nAll amounts in thousands\n\ncurrency,amount\nUSD,40\nGBP,-7",
            "'All amounts in thousands' states a unit.*--column unit=1000",
            {"columns": {"unit": 1000}},
            {"USD": 4e4, "GBP": -7e3},
        ),
        (
            "currency,Amount (m)\nUSD,1.5",
            "unit=1000000",
            {"columns": {"unit": "1000000"}},
            {"USD": 15e5},
        ),
        (
            "currency,amount\nUSD,2\nFigures in '000",
            "unit=1000",
            {"columns": {"unit": 1000}},
            {"USD": 2e3},
        ),
        (
            "currency,amount,unit\nUSD,2,thousands\nJPY,3,millions",
            "--column unit=unit",
            {"columns": {"unit": "unit"}},
            {"USD": 2e3, "JPY": 3e6},
        ),
        (
            "currency,Amount (USD)\nEUR,5\nUSD,3",
            "--column amount_currency=currency",
            {"columns": {"amount_currency": "currency"}},
            {"EUR": 5, "USD": 3},
        ),
        (
            "Accounts payable\ncurrency,amount\nUSD,5",
            "row 3.*side=heading",
            {"columns": {"side": "heading"}},
            {"USD": -5},
        ),
        (
            "currency,amount,hedged\nUSD,900,400",
            "'hedged' holds a second amount",
            {"ignore_columns": "hedged"},
            {"USD": 900},
        ),
        (
            "currency,amount,rate\nUSD,900,1.21",
            "Contract rates.*--ignore-column rate",
            {"ignore_columns": "rate"},
            {"USD": 900},
        ),
        (
            "currency,amount,side\nUSD,-900,buy",
            "row 2.*contradicts.*--ignore-column side",
            {"ignore_columns": "side"},
            {"USD": -900},
        ),
        (
            "who,currency,amount\nReceivables,,\na,USD,9\nPayables,,\nb,USD,4",
            "row 5.*side=heading",
            {"columns": {"side": "heading"}},
            {"USD": 5},
        ),
        (
            "status,currency,amount\nOpen,USD,9\nCancelled,USD,4",
            "'status' holds statuses.*Delete those rows, or pass --ignore-column status",
            {"ignore_columns": "status"},
            {"USD": 13},
        ),
        ("currency;amount\nUSD;250,000", "row 2.*--decimal", {"decimal": "."}, {"USD": 25e4}),
        ("currency;amount\nUSD;250.000", "row 2.*--decimal", {"decimal": ","}, {"USD": 25e4}),
        (
            "currency,amount,spot\nGBP,100,1.17\nCHF,100,0.98",
            "'spot' seems to be in EUR",
            {"ignore_columns": "spot"},
            {"GBP": 100, "CHF": 100},
        ),
    ],
)
def test_an_ambiguous_layout_is_refused_and_its_cure_works(
    risk_results, save_csv, text, message, cure, expected
):
    path = save_csv(text)
    with pytest.raises(fx.PipelineError, match=message):
        risk_results.risk(path, base="DKK" if "spot" not in text else "EUR")
    assert read_exposure(risk_results, path, **cure) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "Type,Currency,Amount,Strike\nReceivable,USD,9,\nCollar,USD,-9,1.1/1.3",
            "row 3.*'Collar'",
        ),
        ("instrument,currency,amount\nput,EURUSD,9", "row 2.*'put'"),
        ("kind,currency,amount\nLoan,USD,9\nPayable,USD,4", "row 3.*'Payable'"),
        ("kind,currency,amount\nAP,USD,9\n,USD,4", "row 3.*is empty"),
        ("kind,currency,amount\nAP,USD,9\nAP,USD,-4", "row 3.*contradicts"),
        ("who,currency,amount\nReceivables,,\na,USD,9\nPayables,,\nb,USD,4", "row 5.*'Payables'"),
        ("who,currency,amount\na,CHF,400\nb,CHF,100\n,CHF,500", "row 4.*sum of other rows"),
        ("who,currency,amount\na,CHF,4321\nb,CHF,1234\nKokku,CHF,5555", "row 4.*sum of other rows"),
        ("currency,amount,counter currency,counter amount\nUSD,9,CHF,8", "row 2.*one sign"),
        ("type,currency,amount\nSale,USD,9\nPurchase,USD,7", "row 3.*'Sale' and 'Purchase'"),
        ("currency,amount,spot\nAED,9,3.6725", "not as AED per USD"),
        ("currency,Amount (€)\nUSD,9", "amounts are in EUR"),
        ("All amounts converted to EUR\ncurrency,amount\nUSD,9", "amounts are in EUR"),
        ("Angaben in T€\ncurrency,amount\nUSD,9", "unit=1000"),
        ("currency,Exposure (%)\nUSD,60", "percentages"),
        ("who,currency,amount\na,USD,5\nb,USD,4\nTotal receivables,USD,10", "row 4 says"),
        ("who,currency,amount\na,USD,5\nCarried forward,USD,5", "row 3.*repeat or offset"),
        ("text,currency,amount\nGBP Put 0.90 Mar21,GBP,5", "row 2.*Options"),
        ("currency,amount\nUSD,9\n,4", "row 3.*no currency"),
        ("currency,amount\nUSD,9\nXYZ,4", "row 3: 'XYZ' is not a currency"),
        ("currency,amount\nUSD,1.5m", "row 2: '1.5m' is not a number"),
        ("USD,9\nEUR,4", "no header"),
        ("code,value\nEUR,4\ncurrency,amount\nUSD,9", "row 2.*above the header"),
        ('currency,amount,note\nUSD,9,"open\nEUR,4,b', "row 2.*quotation mark"),
    ],
)
def test_a_row_that_cannot_be_valued_is_refused_by_number(risk_results, save_csv, text, message):
    with pytest.raises(fx.PipelineError, match=message):
        risk_results.risk(save_csv(text))


def test_amounts_may_be_in_another_currency_than_the_exposure(risk_results, save_csv):
    path = save_csv("Name,Market Value,Currency,Market Currency\nA,1000,USD,USD\nB,3000,USD,JPY")
    columns = {"amount": "Market Value"}
    for cure in ({"currency": "Market Currency"}, {"amount_currency": "Currency"}):
        field_name, header = next(iter(cure.items()))
        with pytest.raises(fx.PipelineError, match=f'--column {field_name}="?{header}'):
            risk_results.risk(path, columns=columns)
        columns |= cure
    assert risk_results.risk(path, columns=columns).exposure["value"].item() == pytest.approx(3000)


def test_workbooks(risk_results, tmp_path):
    path, header = tmp_path / "book.xlsx", ["who", "currency", "amount"]
    rows = [header, ["a", "CHF", 250.125], ["b", "CHF", 100]]
    write_workbook(path, {"Book": [*rows, ["", "CHF", ("=SUM(C2:C3)", 350.125)]]})
    assert read_exposure(risk_results, path, decimal=",") == {"CHF": 350.125}
    for sheets, formats, message in [
        ({"Book": rows}, {"C3": "0%"}, "row 3.*percentage"),
        ({"Book": rows}, {"C2": "[$€-407]#,##0"}, "row 2.*marked with €"),
        ({"Book": [*rows, ["c", "GBP", ("=4*500", 0)]]}, {}, "row 4.*without its result"),
        ({"Book": rows, "Notes": [["In thousands"]]}, {}, "states a unit"),
        ({"Book": rows}, {"C2": '#,##0"k"'}, "row 2.*adds a unit"),
        ({"Payables": rows}, {}, "side=heading"),
        ({"Book": rows, "Hedges": [["ccy", "notional"], ["CHF", -50]]}, {}, "2 sheets.*--sheet"),
    ]:
        write_workbook(path, sheets, **formats)
        with pytest.raises(fx.PipelineError, match=message):
            risk_results.risk(path)
    assert read_exposure(risk_results, path, sheets=["Book", "Hedges"]) == {"CHF": 300.125}
    assert "Sheets skipped: Hedges." in risk_results.risk(path, sheets="Book").notes


def test_a_distant_blank_cell_is_not_expanded_to_a_dense_grid(risk_results, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column("A1", ["currency", "EUR"]), sheet.write_column("B1", ["amount", 5])
        sheet.write("XFD1048576", " ")  # The sheet's bounding box has 17 billion cells.
    assert read_exposure(risk_results, path) == {"EUR": 5}


@pytest.mark.parametrize("seed", range(40))
def test_a_random_layout_gives_the_exposure_or_a_cure_that_does(risk_results, tmp_path, seed):
    book, options = save_book(seed, tmp_path), []
    while True:
        try:
            actual = read_exposure(risk_results, book.path, **to_arguments(options))
            break
        except fx.PipelineError as error:
            if any(flag == "edit" and cure in str(error) for flag, cure in book.true_options):
                return
            offered = [o for o in find_offered_options(book, str(error)) if o not in options]
            assert offered, str(error)
            options += offered
    assert actual == {name: amount for name, amount in book.exposure.items() if amount}


@pytest.mark.parametrize("seed", range(15))
def test_label_columns_are_never_refused(risk_results, tmp_path, seed):
    book = save_book(seed, tmp_path, labels_only=True)
    assert read_exposure(risk_results, book.path) == book.exposure


def test_the_command_and_the_config_take_a_mapping_and_list_what_was_used(live):
    (path := live.path / "book.csv").write_text(
        "Ccy,Market Value,Rate,Due\nJPY,5000,150,2024-06-28\nTotal,5000,,\n"
    )
    options = ["--holdings", path, "--column", "amount=Market Value", "--ignore-column", "rate"]
    from_options = json.loads(live.cli("risk", *options, "--format", "json").stdout)
    notes = " ".join(from_options["notes"])
    assert "Columns used: Ccy (currency), Market Value (amount), Due (value_date)." in notes
    assert "Ignored: Rate" in notes and "1 row (3)" in notes and "Value dates are ignored" in notes
    assert "JPY,0" in live.cli(
        "forecast", *options, "--nav", 1e6, "--format", "csv"
    ).stdout.replace("-", "")
    mapping = {"columns": {"amount": "Market Value", "unit": "1000"}, "ignore_columns": ["Rate"]}
    live.configure(risk={"holdings": "book.csv", **mapping})
    home = fx.open_home(live.path)
    assert home.risk().exposure["amount"].item() == pytest.approx(5e6)
    (other := live.path / "other.csv").write_text("currency,amount\nJPY,5000")
    assert home.risk(other).exposure.to_dict("records") == from_options["exposure"]


@pytest.mark.parametrize(
    "text",
    [
        "currency,amount\nEUR,2500000\nJPY,-300000000\nCHF,45000",
        "currency,amount\nEUR,2500000\nJPY,-400000000\nJPY,100000000\nCHF,45000",
        'Exposures\n\nAmount,Currency\n"2,500,000",eur\n"(300,000,000)",jpy\n\n"45,000",chf',
        "entity,currency,amount\na,EUR,2e6\nb,EUR,5e5\nTotal EUR,EUR,25e5\nTotal JPY,JPY,-3e8\n"
        "c,CHF,45000\nTotal,,123",
        "entity,currency,amount\nTotal return swap,EUR,2e6\nNet sales,EUR,5e5\nTotal,EUR,25e5\n"
        "a,JPY,-1e8\nb,JPY,-2e8\nNet exposure,JPY,-3e8\nc,CHF,45000",
        "entity,currency,amount\nTotal EUR,EUR,25e5\nTotal JPY,JPY,-3e8\nTotal CHF,CHF,45000",
        "who,currency,amount\nTotal,EUR,2e6\na,EUR,2e6\nTotal,EUR,5e5\nb,EUR,5e5\nc,JPY,-3e8\n"
        "d,CHF,45000",
        "currency,amount,spot\nEUR,€2500000,\nJPY,-¥300000000,\nCHF,45000,\nUSD,,1\nSource: bank",
        "Currency;Amount\nEUR;2.500.000\nJPY;-300.000.000\nCHF;45.000",
        "currency\tdue\tamount\nEUR\t\t2500000\nJPY\t2021-03-31\t-3e8\nCHF\t2021-06-30\t45000",
    ],
)
def test_holdings_as_people_save_them(risk_results, tmp_path, text):
    (file := tmp_path / "book.csv").write_text(text)
    amounts = risk_results.risk(file, record_weeks=0).exposure.set_index("currency")["amount"]
    assert amounts.to_dict() == pytest.approx({"CHF": 45e3, "EUR": 2.5e6, "JPY": -3e8})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("who,currency,amount\nShell,EUR,5e5\nTotal,EUR,-2e6\nBP,USD,70", "row 3 says 'Total'"),
        ("who,currency,amount\na,EUR,5e5\nb,GBP,1e5\nTotal in USD,USD,713000", "'Total in USD'"),
        ("currency,amount,note\nEUR,5e5,\nEUR,-2e6,total", "EUR -2,000,000 is not the sum"),
        ("currency,amount,spot\nJPY,1e8,\nUSD,1e6,0.75", "the spot of USD is 0.75"),
        ("currency,amount,note\nJPY,1e8,sales\nEUR,-250,500", "EUR is '-250'. The next cell"),
        ("currency,amount,note\nEUR,250,000", "EUR is '250'. The next cell"),
        ("currency,amount\nEUR,£3000000", "own units, without the £"),
        ("currency,amount\nEUR,30%", "not a share"),
    ],
)
def test_a_row_that_may_not_be_what_it_seems_is_refused(risk_results, tmp_path, text, message):
    (file := tmp_path / "book.csv").write_text(text)
    with pytest.raises(fx.PipelineError, match=message):
        risk_results.risk(file)


@pytest.mark.parametrize("seed", range(5))
def test_subtotals_change_nothing_and_are_named(risk_results, seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "who": rng.choice(["a", "b", "c"], 30),
            "currency": rng.choice(["EUR", "JPY", "EURCHF"], 30),
            "amount": rng.normal(0, 1e6, 30).round(2),
        }
    )
    parts = [
        [own, own[:1].assign(who="Subtotal", amount=own["amount"].sum())][:: (-1) ** seed]
        for _, own in rows.groupby(["who", "currency"])
    ]
    plain = risk_results.risk(rows, record_weeks=0)
    found = risk_results.risk(pd.concat([own for pair in parts for own in pair]), record_weeks=0)
    pd.testing.assert_frame_equal(found.exposure, plain.exposure)
    assert f"totals were skipped: {len(parts)} rows" in found.notes[-1]


def test_holdings_that_could_be_read_two_ways_are_refused(risk_results, tmp_path):
    (file := tmp_path / "book.csv").write_text("Currency;Amount\nGBP;300.000\nEUR;-250.000")
    with pytest.raises(fx.PipelineError, match="mark thousands"):
        risk_results.risk(file)
    with pd.ExcelWriter(file := tmp_path / "book.xlsx") as sheets:
        for name in ("Sales", "Costs"):
            pd.DataFrame({"currency": ["EUR"], "amount": [1]}).to_excel(sheets, sheet_name=name)
    with pytest.raises(fx.PipelineError, match="2 sheets"):
        risk_results.risk(file)
