"""Files as people save them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fx_pipeline import clock
from fx_pipeline.errors import DataError
from fx_pipeline.settings import parse
from fx_pipeline.sources import cells, load, providers, tables
from tests import samples

CLEAN = samples.market(days=30).round({"value": 6})


def observed(**data):
    rows = load.observations(parse({"data": data}), clock.now(), print)
    return rows.drop(columns="source").astype({"currency": str, "series": str})


def csv(rows=CLEAN, **options):
    return rows.to_csv(index=False, **options)


VARIANTS = {
    "semicolons and decimal commas": csv(sep=";", decimal=",").encode(),
    "quoted decimal commas": csv(decimal=",").encode(),
    "tabs in UTF-16": csv(sep="\t").encode("utf-16"),
    "a byte-order mark and CRLF": csv(lineterminator="\r\n").encode("utf-8-sig"),
    "a title": ("Données de marché\nExported 2021-01-04\n\n" + csv()).encode("cp1252"),
    "a footer": (csv() + "\nSource: a terminal\n").encode(),
    "day first": csv(date_format="%d/%m/%Y").encode(),
    "month first": csv(date_format="%m/%d/%y").encode(),
    "named months": csv(date_format="%d-%b-%Y").encode(),
    "compact dates": csv(date_format="%Y%m%d").encode(),
    "timestamps": csv(date_format="%Y-%m-%dT17:00:00-05:00").encode(),
    "missing marks": (csv() + "2020-12-26,EUR,spot,#N/A N/A\n2020-12-27,EUR,spot,.\n").encode(),
    "lower case": csv().lower().encode(),
    "upper case": csv().upper().encode(),
    "reordered": csv(CLEAN.iloc[::-1, ::-1]).encode(),
    "empty rows": csv().replace("\n", "\n,,,\n\n").encode(),
    "a repeated row": csv(pd.concat([CLEAN, CLEAN[:1]])).encode(),
    "full-width digits": csv().translate(str.maketrans("12", "\uff11\uff12")).encode(),
    "thousands": csv(float_format="{:,.6f}".format).encode(),
}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "market.csv"
    path.write_text(csv())
    rows = observed(source=str(path))
    assert sorted(rows["value"]) == sorted(CLEAN["value"])
    return rows


@pytest.mark.parametrize("name", [*VARIANTS, "xlsx", "parquet"])
def test_a_variant_gives_the_clean_files_table(name, expected, tmp_path):
    if name == "xlsx":
        CLEAN.to_excel(tmp_path / "Market.xlsx", index=False, startrow=2, startcol=1)
    elif name == "parquet":
        CLEAN.set_index("date").to_parquet(tmp_path / "market.parquet")
    else:
        (tmp_path / "market.csv").write_bytes(VARIANTS[name])
    pd.testing.assert_frame_equal(observed(source=str(tmp_path)), expected, check_exact=True)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("01/02/2024,EUR,spot,1.1\n01/03/2024,EUR,spot,1.2", "day-first or month-first"),
        ('2024-01-02,EUR,equity,"1,234"', "is the comma in 1,234 a decimal mark"),
        ("2024-01-02,EUR,spot,1,1", "more cells than the header"),
        ("2024-01-02,EUR,spot,one", "EUR on 2024-01-02: 'one' is not a number"),
        ("2024-01-02,EUR,spot,1.1²", "'1.1²' is not a number"),
        ("2024-01-02,EUR,spot,\u0661.\u0662", r"is not a number.*\(row 2\)"),
        ("2024-01-02,EUR,spot,1.1\n\n1900-01-01,EUR,spot,1.2", r"1900-01-01 \(row 4\).*data.start"),
        ("2024-01-02,EUR,spot,1.1\n2024-01-02,Total,spot,1.2", "TOTAL.*not a currency's code"),
        ("2024-01-02,EUR1M Curncy,spot,1.1", "EUR1M CURNCY.*not a currency's code"),
        ("2024-02-31,EUR,spot,1.1", "EUR on 2024-02-31: that is not a date"),
        ("2024-01-02,EUR,spit,1.1", "EUR on 2024-01-02: the row must name"),
        ("", "no values"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(rows, message, tmp_path):
    (tmp_path / "market.csv").write_text(f"date,currency,series,value\n{rows}\n")
    with pytest.raises(DataError, match=rf"market\.csv.*{message}"):
        observed(source=str(tmp_path))


@given(st.lists(st.floats(-1e9, 1e9), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_numbers_survive_any_marks(values, marks):
    texts = [f"{value:,.4f}".translate(str.maketrans(",.", marks)) for value in values]
    assert list(cells.numbers(pd.Series(texts))) == [float(f"{value:.4f}") for value in values]


@given(
    st.lists(st.dates(pd.Timestamp("1970-01-01").date(), pd.Timestamp("2060-01-01").date())),
    st.sampled_from(
        ["%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y 4:30 PM", "%b %d, %Y", "%d %B %Y", "%d-%b-%y"]
    ),
)
def test_dates_survive_any_spelling(dates, spelling):
    dates = [*dates, pd.Timestamp("2020-01-31").date()]
    assert (
        list(cells.stamps(pd.Series([f"{date:{spelling}}" for date in dates]))["day"].dt.date)
        == dates
    )


def test_a_wide_file_with_quotes_units_points_and_a_late_snapshot(tmp_path):
    (path := tmp_path / "desk.csv").write_text(
        "Day,USDJPY,EURUSD,EURCHF,JPY pts,US 2y\n2024-01-04,150,1.1,0.95,-60,430\n"
    )
    columns = [
        *(
            {"column": pair, "series": "spot", "quote": pair}
            for pair in ("USDJPY", "EURUSD", "EURCHF")
        ),
        {"column": "JPY pts", "series": "forward_points", "quote": "USDJPY", "scale": 0.01},
    ]
    rate = {"column": "US 2y", "currency": "USD", "series": "rate_2y", "unit": "basis_points"}
    files = [
        {"path": str(path), "date": "Day", "columns": columns, "snapshot": "15:00 Asia/Tokyo"},
        {"path": str(path), "date": "Day", "columns": [rate], "snapshot": "17:00 America/New_York"},
    ]
    rows = observed(source="files", files=files, close="16:00 Europe/London").set_index(
        ["series", "currency"]
    )
    expected = [1 / 149.4 - 1 / 150, 4.3, 1.1 / 0.95, 1.1, 1 / 150]
    np.testing.assert_allclose(rows["value"], expected)
    assert list(rows["date"].dt.day) == [4, 5, 4, 4, 4]


@pytest.mark.parametrize(
    ("snapshot", "day"), [("16:00 America/New_York", 6), ("12:00 Europe/London", 5)]
)
def test_a_factor_taken_after_the_ecbs_fix_is_known_the_next_day(tmp_path, snapshot, day):
    (path := tmp_path / "news.csv").write_text("date,news\n2024-01-05,0.5\n")
    file = {
        "path": str(path),
        "snapshot": snapshot,
        "columns": [{"column": "news", "factor": "news"}],
    }
    rows = observed(source="ecb", files=[file])
    assert rows.query("series == 'factor:news'")["date"].item() == pd.Timestamp(2024, 1, day)


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\ufeff")))
def test_valid_utf8_is_read_as_utf8(text):
    assert tables.decoded(f"date,{text} 😀\n1,2".encode()) == f"date,{text} 😀\n1,2"


# For each saved download: its provider's feed, then a value in it and when that is known.
FEEDS = {
    "bis_sdmx_api.csv": ("bis WS_CBPOL", "CHF", "2024-10-03", 1),
    "boc_observations_only.csv": ("boc rate_10y", "CAD", "2001-01-03", 5.28),
    "ecb_sdmx_csvdata.csv": ("ecb rate_2y", "EUR", "2026-10-09", 3.0331429854),
    "fred_new_observation_date.csv": ("fred rate_10y", "USD", "1962-01-03", 4.06),
    "mof_jgbcme_all.csv": ("mof history", "JPY", "1974-09-25", 9.362),
    "riksbank_SEGVB2YC.json": ("riksbank rate_2y", "SEK", "2026-10-02", 2.735),
    "snb_rendeiduebd.csv": ("snb rendeiduebd", "CHF", "2026-10-01", 0.287),
}


@pytest.mark.parametrize("name", FEEDS)
def test_providers_read_their_real_downloads(shared, name):
    feed_name, currency, date, value = FEEDS[name]
    (feed,) = (feed for feed in providers.feeds("public", [currency]) if feed.name == feed_name)
    rows = feed.read((shared / "formats" / name).read_bytes(), "")
    assert rows["value"][(rows["currency"] == currency) & (rows["date"] == date)].iloc[0] == value
